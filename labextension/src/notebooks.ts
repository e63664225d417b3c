import type { JupyterFrontEnd } from "@jupyterlab/application";
import { PathExt } from "@jupyterlab/coreutils";
import { type INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

/** Relates kernels to the notebooks that use them. */
export class Notebooks {
  readonly changed = new Signal<this, void>(this);

  constructor(
    private app: JupyterFrontEnd,
    private tracker: INotebookTracker,
  ) {
    const emit = () => this.changed.emit();
    const follow = (panel: NotebookPanel) => panel.sessionContext.kernelChanged.connect(emit);
    tracker.forEach(follow);
    tracker.widgetAdded.connect((_, panel) => follow(panel));
    tracker.currentChanged.connect(emit);
    app.shell.currentChanged?.connect(emit);
    app.serviceManager.sessions.runningChanged.connect(emit);
  }

  /** The kernel of the notebook that has the user's attention, if one has. */
  get currentKernel(): Kernel.IKernelConnection | null {
    const panel = this.tracker.currentWidget;
    return (panel === this.app.shell.currentWidget && panel?.sessionContext.session?.kernel) || null;
  }

  path(kernel: string): string {
    return this.session(kernel)?.path ?? "";
  }

  name(kernel: string): string {
    const session = this.session(kernel);
    if (!session) return `Kernel ${kernel.slice(0, 8)}`;
    return session.type === "notebook" ? PathExt.basename(session.path) : session.name;
  }

  /** Shows the kernel's notebook, opening it if need be, and selects the cell if it is still there. */
  async reveal(kernel: string, cell: string | null): Promise<void> {
    const session = this.session(kernel);
    let panel: unknown = this.tracker.find((one) => one.sessionContext.session?.kernel?.id === kernel);
    if (!panel && session?.type === "notebook") {
      panel = await this.app.commands.execute("docmanager:open", { path: session.path });
    }
    if (!(panel instanceof NotebookPanel)) return;
    this.app.shell.activateById(panel.id);
    await panel.context.ready;
    await panel.revealed;
    const index = panel.content.widgets.findIndex((widget) => widget.model.id === cell);
    if (index < 0) return;
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    await panel.content.scrollToItem(index, "smart");
  }

  private session(kernel: string) {
    const sessions = [...this.app.serviceManager.sessions.running()].filter((one) => one.kernel?.id === kernel);
    return sessions.find((one) => one.type === "notebook") ?? sessions.at(0);
  }
}
