import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker } from "@jupyterlab/notebook";
import { ISettingRegistry } from "@jupyterlab/settingregistry";
import { IStatusBar } from "@jupyterlab/statusbar";
import { Widget } from "@lumino/widgets";

import { Api } from "./api";
import { notifyOfApprovals } from "./approvals";
import type { Context } from "./context";
import { attempt } from "./dom";
import { Feed } from "./feed";
import { Notebooks } from "./notebooks";
import { SandboxPanel } from "./panel";
import { Protection, statusButton } from "./status";

const PLUGIN = "sandbox-kernel:plugin";
// A locked kernel has a row among its own commands.
const LOCKED_KERNEL = "0";

function addCommands(app: JupyterFrontEnd, context: Context, protection: Protection, show: () => void): string[] {
  const { api, feed, notebooks } = context;
  const busy = () => feed.sandboxes.filter((one) => one.kernel === notebooks.currentKernel?.id && one.running > 0);

  async function stopAll() {
    const processes = (await Promise.all(busy().map((sandbox) => api.processes(sandbox)))).flat();
    for (const process of processes) if (process.running && process.id !== LOCKED_KERNEL) await api.stop(process);
  }

  const commands = {
    "sandbox-kernel:show-panel": { label: "Show Sandbox Panel", execute: show },
    "sandbox-kernel:turn-on": {
      label: "Turn Sandbox On for This Notebook",
      isEnabled: () => protection.status?.tone === "off",
      execute: () => protection.turnOn(),
    },
    "sandbox-kernel:review": {
      label: "Review Sandbox Approval Request",
      isEnabled: () => feed.pending.length > 0,
      execute: show,
    },
    "sandbox-kernel:stop-all": {
      label: "Stop This Notebook's Sandboxed Commands",
      isEnabled: () => busy().length > 0,
      execute: () => attempt("Not all commands were stopped", stopAll()),
    },
  };
  for (const [id, options] of Object.entries(commands)) app.commands.addCommand(id, options);
  return Object.keys(commands);
}

async function activate(
  app: JupyterFrontEnd,
  tracker: INotebookTracker,
  registry: ISettingRegistry,
  palette: ICommandPalette | null,
  statusBar: IStatusBar | null,
  restorer: ILayoutRestorer | null,
): Promise<void> {
  const api = new Api(app.serviceManager.serverSettings);
  const settings = { notify: true, showStatus: true, finishedCommands: 10 };
  const context: Context = { api, feed: new Feed(api), notebooks: new Notebooks(app, tracker), settings };
  const protection = new Protection(context);
  const panel = new SandboxPanel(context, protection);
  app.shell.add(panel, "left", { rank: 250 });
  restorer?.add(panel, panel.id);

  function show() {
    app.shell.activateById(panel.id);
    panel.activate();
  }
  for (const command of addCommands(app, context, protection, show)) palette?.addItem({ command, category: "Sandbox" });
  // A notification that is raised while the page is still being restored is never shown.
  app.restored.then(() => notifyOfApprovals(context, show));

  const item = new Widget();
  item.node.append(statusButton(protection, "Sandbox: ", show));
  statusBar?.registerStatusItem(PLUGIN, {
    item,
    align: "left",
    rank: 2,
    isActive: () => settings.showStatus && protection.status !== null,
    activeStateChanged: protection.changed,
  });

  const stored = await registry.load(PLUGIN);
  function applySettings() {
    Object.assign(settings, stored.composite);
    context.feed.changed.emit();
  }
  stored.changed.connect(applySettings);
  applySettings();
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: PLUGIN,
  description: "Shows, stops and approves the sandboxed commands of all notebooks.",
  autoStart: true,
  requires: [INotebookTracker, ISettingRegistry],
  optional: [ICommandPalette, IStatusBar, ILayoutRestorer],
  activate,
};

export default plugin;
