import { Widget } from "@lumino/widgets";

import { gaugePanel } from "../../sandbox_kernel/widgets/static/gauges.js";
import { approvalList } from "./approvals";
import type { Context } from "./context";
import { List, make, setText, shieldIcon } from "./dom";
import { type Group, groups, groupView } from "./group";
import { DISCONNECTED, type Protection, statusButton } from "./status";

export class SandboxPanel extends Widget {
  private gauges = gaugePanel();
  private gaugesTime = 0;
  private approvals: ReturnType<typeof approvalList>;
  private groups: List<Group>;
  private filter = make("input", { type: "search", placeholder: "Filter", "aria-label": "Filter commands" });
  private note = make("div", { class: "skl-quiet skp-note", role: "status" });

  constructor(
    private context: Context,
    protection: Protection,
  ) {
    super({ node: make("div", { role: "region", "aria-label": "Sandbox", tabindex: "-1" }) });
    this.id = "sandbox-kernel-panel";
    this.title.icon = shieldIcon;
    this.title.caption = "Sandbox";
    for (const name of ["skl", "skl-top", "skp-panel"]) this.addClass(name);

    this.approvals = approvalList(context);
    const isAiming = () => this.isAiming;
    this.groups = new List<Group>(make("div"), (group) => group.kernel.id, () => groupView(context, isAiming));
    const status = statusButton(protection, "", () => this.activate());
    this.node.append(
      make("div", { class: "skp-header" }, make("h2", {}, "Sandbox"), status),
      this.approvals.element,
      this.gauges.element,
      make("div", { class: "skp-filter" }, this.filter),
      this.groups.element,
      this.note,
    );

    const update = () => this.update();
    this.filter.addEventListener("input", update);
    this.node.addEventListener("toggle", update, true);
    context.feed.changed.connect(update);
    context.notebooks.changed.connect(update);
    document.addEventListener("visibilitychange", () => this.followSight());
    // Unlike the show and hide messages, this also sees a whole side area collapse.
    new ResizeObserver(() => this.followSight()).observe(this.node);
  }

  /** Rows hold still while the pointer is on a Stop button, or the click could land on another command's. */
  private get isAiming(): boolean {
    return this.node.querySelector(".skl-stop:hover") !== null;
  }

  private get inSight(): boolean {
    return this.node.offsetWidth > 0 && !document.hidden;
  }

  private followSight(): void {
    this.context.feed.watch(this.inSight);
    this.update();
  }

  protected onActivateRequest(): void {
    this.onUpdateRequest();
    (this.node.querySelector<HTMLElement>(".skl-request") ?? this.filter).focus();
  }

  protected onUpdateRequest(): void {
    if (!this.inSight) return;
    const { feed } = this.context;
    this.approvals.draw();
    this.gauges.element.hidden = !feed.gauges;
    if (feed.gauges && feed.gauges.time !== this.gaugesTime) {
      this.gaugesTime = feed.gauges.time;
      this.gauges.draw(feed.gauges.readings, feed.gauges.time);
    }
    const shown = groups(this.context, this.filter.value);
    this.groups.draw(shown.sort((a, b) => this.name(a).localeCompare(this.name(b))), this.isAiming);
    const nothing = this.filter.value.trim()
      ? "Nothing matches the filter."
      : "No notebook is sandboxed. Run %load_ext sandbox_kernel in one to confine its shell commands.";
    const notes = { connecting: "Connecting…", lost: DISCONNECTED, connected: shown.length ? "" : nothing };
    setText(this.note, notes[feed.state]);
  }

  private name(group: Group): string {
    return this.context.notebooks.name(group.kernel.id);
  }
}
