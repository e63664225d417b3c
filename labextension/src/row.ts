import { HERE, type Process, type Sandbox } from "./api";
import type { Context } from "./context";
import { attempt, button, make, setText, type View } from "./dom";

export interface Entry {
  process: Process;
  sandbox: Sandbox;
}

const TONES: Record<string, string> = { running: "running", asking: "asking", done: "done", stopped: "ended" };
// Frames come about once a second, but more often when commands start and end.
const REFRESH_MS = 700;

function details({ api }: Context, first: Process, commandFits: () => boolean) {
  const [script, tree, output] = ["Command", "Processes", "Output"].map((title) => {
    const text = make("pre", { tabindex: "0", role: "group", "aria-label": title });
    return { text, element: make("div", { hidden: "" }, make("div", { class: "skl-quiet" }, title), text) };
  });
  const note = make("div", { class: "skl-quiet" });
  const element = make("div", { class: "skp-details" }, script.element, tree.element, output.element, note);
  let nextRefresh = 0;

  function fill(section: typeof script, text: string) {
    setText(section.text, text);
    section.element.hidden = !text;
  }

  async function refresh() {
    if (performance.now() < nextRefresh) return;
    nextRefresh = Infinity;
    try {
      // In this order, the output of a command that is seen to have ended is its last.
      const found = await api.details(first);
      const { text } = await api.output(first);
      const box = output.text;
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 8;
      fill(script, found.script === first.command && commandFits() ? "" : found.script);
      fill(tree, found.tree);
      fill(output, text);
      if (atEnd) box.scrollTop = box.scrollHeight;
      setText(note, `${text ? "" : "No output. "}Folder: ${found.folder}`);
      if (!found.running) return;
    } catch (error) {
      setText(note, (error as Error).message);
    }
    nextRefresh = performance.now() + REFRESH_MS;
  }
  return { element, refresh };
}

export function processRow(context: Context, { process: first, sandbox }: Entry): View<Entry> {
  let unfolded: ReturnType<typeof details> | null = null;
  let shown: Process | null = null;

  const fold = button("", toggle, "skl-fold");
  fold.ariaLabel = `Output of ${first.command}`;
  fold.title = "Output and processes";
  fold.ariaExpanded = "false";
  const command = button("", () => context.notebooks.reveal(sandbox.kernel, first.cell), "skp-command");
  command.append(make("code", {}, first.command));
  command.title = `${first.command}\nClick to go to its cell`;
  command.ariaLabel = `Go to the cell of ${first.command}`;
  const stop = button("Stop", askToStop, "skl-button skl-stop");
  stop.ariaLabel = `Stop ${first.command}`;
  const dot = make("span", { class: "skl-dot" });
  const figures = make("span", { class: "skl-quiet" });
  const tags = make("span", { class: "skl-tags" });
  const facts = make("div", { class: "skp-figures" }, figures, tags);
  const line = make("div", { class: "skp-line" }, fold, command, stop, dot, facts);
  const element = make("div", { role: "listitem", class: "skp-row" }, line);

  async function askToStop() {
    setText(stop, "Stopping");
    if (!(await attempt("The command was not stopped", context.api.stop(first)))) setText(stop, "Stop");
  }

  function toggle() {
    unfolded?.element.remove();
    unfolded = unfolded ? null : details(context, first, () => command.scrollWidth <= command.clientWidth);
    fold.ariaExpanded = String(unfolded !== null);
    if (unfolded) element.append(unfolded.element);
    unfolded?.refresh();
  }

  function draw({ process }: Entry) {
    unfolded?.refresh();
    if (process === shown) return;
    shown = process;
    const cpu = process.cpuText && `${process.cpuText} CPU`;
    const parts = [process.status, process.timeText, cpu, process.memoryText].filter(Boolean);
    setText(figures, parts.map((part) => part.replace(" ", "\u00a0")).join(" · "));
    dot.dataset.tone = TONES[process.status] ?? "failed";
    line.classList.toggle("skl-ended", !process.running);
    if (!process.running && stop === document.activeElement) fold.focus();
    stop.hidden = !process.running;
    const labels = [
      ...(process.confined ? [] : ["unconfined"]),
      ...(sandbox.name === "notebook" ? [] : [`in ${sandbox.name}`]),
      ...(sandbox.where === HERE ? [] : [`on ${sandbox.where}`]),
      ...process.ports.map((port) => `port ${port}`),
      ...process.limits,
    ];
    if (tags.textContent === labels.join("")) return;
    const tag = (label: string) => make("span", label === "unconfined" ? { class: "skl-unconfined" } : {}, label);
    tags.replaceChildren(...labels.map(tag));
  }
  return { element, draw };
}
