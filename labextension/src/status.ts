import type { Kernel } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { HERE } from "./api";
import type { Context } from "./context";
import { attempt, button, make, setText, shieldIcon } from "./dom";

export interface Status {
  tone: "on" | "off" | "warn" | "unknown";
  text: string;
  explanation: string;
}

export const DISCONNECTED =
  "Not connected to the server extension, and trying again. If sandbox-kernel was just installed, restart the server.";
const SERVER_NOTICES_MS = 2000;
const PROBLEMS: Record<string, string> = {
  "invalid-settings": "bad settings",
  unreachable: "not answering",
  "version-mismatch": "version mismatch",
};

/** Whether the current notebook is sandboxed, and the way to make it so. */
export class Protection {
  readonly changed = new Signal<this, void>(this);
  private loading = new Set<string>();

  constructor(private context: Context) {
    context.feed.changed.connect(() => this.changed.emit());
    context.notebooks.changed.connect(() => this.changed.emit());
  }

  get status(): Status | null {
    const { feed, notebooks } = this.context;
    const id = notebooks.currentKernel?.id;
    if (!id || feed.state === "connecting") return null;
    if (feed.state === "lost") return { tone: "unknown", text: "unknown", explanation: DISCONNECTED };
    const kernel = feed.kernels.find((one) => one.id === id);
    if (kernel?.sandboxed && kernel.problem) {
      return { tone: "warn", text: PROBLEMS[kernel.problem.code] ?? "failing", explanation: kernel.problem.message };
    }
    if (kernel?.locked) {
      const explanation = `Python cells and shell commands are confined: files ${kernel.mode}, network ${kernel.network}.`;
      return { tone: "on", text: `locked, ${kernel.mode}`, explanation };
    }
    if (kernel?.sandboxed) {
      const where = kernel.where ?? HERE;
      return {
        tone: kernel.mode === "danger-full-access" ? "warn" : "on",
        text: (kernel.mode ?? "on") + (where === HERE ? "" : `, on ${where}`),
        explanation: `Shell commands run on ${where}, and are confined: files ${kernel.mode}, network ${kernel.network}. Python cells are not.`,
      };
    }
    if (this.loading.has(id)) {
      return { tone: "unknown", text: "off, waiting for the kernel", explanation: "It turns on when the kernel is free." };
    }
    const explanation = "This notebook's shell commands are not confined. Click to turn the sandbox on.";
    return { tone: "off", text: "off", explanation };
  }

  async turnOn(): Promise<void> {
    const kernel = this.context.notebooks.currentKernel;
    if (!kernel || this.loading.has(kernel.id)) return;
    this.loading.add(kernel.id);
    this.changed.emit();
    if (await attempt("The sandbox was not turned on", load(kernel))) {
      await new Promise((resolve) => window.setTimeout(resolve, SERVER_NOTICES_MS));
    }
    this.loading.delete(kernel.id);
    this.changed.emit();
  }
}

async function load(kernel: Kernel.IKernelConnection): Promise<void> {
  if ((await kernel.info).language_info.name !== "python") throw new Error("it needs a Python kernel.");
  const request = { code: "%load_ext sandbox_kernel", silent: true, stop_on_error: false };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status === "ok") return;
  if (content.status !== "error") throw new Error("the kernel skipped the request after an error. Try again.");
  const missing = content.ename === "ModuleNotFoundError";
  throw new Error(missing ? "install sandbox-kernel in this kernel's environment." : content.evalue);
}

/** A click turns the sandbox on if it is off, and otherwise calls `onClick`. */
export function statusButton(protection: Protection, prefix: string, onClick: () => void): HTMLElement {
  const text = make("span");
  const element = button("", () => (protection.status?.tone === "off" ? protection.turnOn() : onClick()), "skp-status");
  element.append(shieldIcon.element({ tag: "span" }), text);
  function draw() {
    const status = protection.status;
    element.hidden = !status;
    if (!status) return;
    setText(text, prefix + status.text);
    element.ariaLabel = `Sandbox: ${status.text}`;
    element.title = status.explanation;
    element.dataset.tone = status.tone;
  }
  protection.changed.connect(draw);
  draw();
  return element;
}
