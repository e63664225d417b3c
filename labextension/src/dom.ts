import { Notification } from "@jupyterlab/apputils";
import { LabIcon } from "@jupyterlab/ui-components";

export { button, make, setText } from "../../sandbox_kernel/widgets/static/live.js";

export const shieldIcon = new LabIcon({
  name: "sandbox-kernel:shield",
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M12 1.5 3 5v6.5c0 5.3 3.7 9.5 9 11 5.3-1.5 9-5.7 9-11V5z' +
    'M8.1 7.7 12 11.5l-3.9 3.8-1.3-1.3 2.5-2.5L6.8 9zM12.5 13.5H17v1.8h-4.5z"/></svg>',
});

export interface View<Item> {
  element: HTMLElement;
  draw?(item: Item): void;
}

/** Keeps one view for each key, and moves none that is in place, so that focus and selection last. */
export class List<Item, V extends View<Item> = View<Item>> {
  views = new Map<string, V>();

  constructor(
    readonly element: HTMLElement,
    private key: (item: Item) => string,
    private create: (item: Item) => V,
  ) {}

  /** With `holdStill`, no view comes, goes or moves. */
  draw(items: Item[], holdStill = false): void {
    if (holdStill) {
      for (const item of items) this.views.get(this.key(item))?.draw?.(item);
      return;
    }
    const views = new Map<string, V>();
    for (const item of items) {
      const view = this.views.get(this.key(item)) ?? this.create(item);
      views.set(this.key(item), view);
      view.draw?.(item);
    }
    const focused = document.activeElement;
    const hadFocus = this.element.contains(focused);
    const landing = this.element.closest<HTMLElement>("[tabindex]");
    for (const [key, view] of this.views) if (!views.has(key)) view.element.remove();
    this.views = views;
    let next = this.element.firstElementChild;
    for (const { element } of views.values()) {
      if (element === next) next = next.nextElementSibling;
      else this.element.insertBefore(element, next);
    }
    if (hadFocus && document.activeElement !== focused) {
      (focused?.isConnected ? (focused as HTMLElement) : landing)?.focus({ preventScroll: true });
    }
  }
}

/** Tells the user if the work fails. Resolves to whether it was done. */
export async function attempt(failure: string, work: Promise<unknown>): Promise<boolean> {
  try {
    await work;
    return true;
  } catch (error) {
    Notification.error(`${failure}: ${error instanceof Error ? error.message : error}`, { autoClose: 10_000 });
    return false;
  }
}
