// @ts-check
import { button, make, setText, stopButton } from "./live.js";

/** @typedef {import("./live.js").Row} Row */
/** @typedef {{command: string, facts: [string, string][], tree: string, tail: string}} Details */

/** @type {Record<string, string>} */
const TONES = { running: "running", asking: "asking", done: "done", stopped: "ended" };

function detailsRow() {
  const sections = ["Command", "Processes", "Output"].map((title) => {
    const text = make("pre");
    return { text, element: make("section", { "aria-label": title }, make("div", {}, title), text) };
  });
  const facts = make("div", { class: "skl-quiet skl-facts" });
  const cell = make("div", { role: "cell" }, ...sections.map(({ element }) => element), facts);
  const element = make("div", { role: "row", class: "skl-details" }, cell);
  element.hidden = true;

  /**
   * @param {Details} details
   * @param {boolean} commandFits
   */
  function draw(details, commandFits) {
    [commandFits ? "" : details.command, details.tree, details.tail].forEach((text, index) => {
      setText(sections[index].text, text);
      sections[index].element.hidden = !text;
    });
    details.facts.forEach(([name, text], index) => {
      setText(facts.children[index] ?? facts.appendChild(make("span")), `${name}: ${text}`);
    });
    element.hidden = false;
  }
  return { element, draw };
}

/**
 * One command: its line in the table, and what unfolds below it.
 * @param {Row} first
 * @param {() => void} onStop
 * @param {() => void} onFold
 */
export function commandRow(first, onStop, onFold) {
  const cell = (name = "", /** @type {(Node | string)[]} */ ...children) =>
    make("div", { role: "cell", class: `skl-${name}` }, ...children);
  const command = make("code", {}, first.command);
  const fold = button("", toggle, "skl-fold");
  fold.append(command);
  fold.setAttribute("aria-expanded", "false");
  const tags = make("span", { class: "skl-tags" });
  const dot = make("span", { class: "skl-dot" });
  const status = make("span");
  const [time, cpu, memory] = [cell("time"), cell("cpu"), cell("memory")];
  const stop = stopButton(onStop);
  stop.setAttribute("aria-label", `Stop ${first.command}`);
  const line = make(
    "div",
    { role: "row", class: "skl-row" },
    cell("id", first.id),
    cell("command", fold, tags),
    cell("status", dot, status),
    time,
    cpu,
    memory,
    cell("action", stop),
  );
  let shownTags = "";

  const entry = {
    row: first,
    element: make("div", { role: "rowgroup", class: "skl-entry" }, line),
    /** @type {ReturnType<typeof detailsRow> | null} */
    unfolded: null,

    /** @param {Row} row */
    draw(row) {
      entry.row = row;
      setText(status, row.status);
      setText(time, row.timeText);
      setText(cpu, row.cpuText);
      setText(memory, row.memoryText);
      dot.dataset.tone = TONES[row.status] ?? "failed";
      line.classList.toggle("skl-ended", !row.running);
      if (!row.running && stop.matches(":focus")) fold.focus();
      stop.hidden = !row.running;
      const labels = [
        ...(row.confined ? [] : [["skl-unconfined", "unconfined"]]),
        ...(row.sandbox === "notebook" ? [] : [["", `in ${row.sandbox}`]]),
        ...row.ports.map((port) => ["", `port ${port}`]),
        ...row.limits.map((limit) => ["", limit]),
      ];
      if (shownTags !== String(labels)) {
        shownTags = String(labels);
        tags.replaceChildren(...labels.map(([kind, text]) => make("span", { class: kind }, text)));
      }
    },

    /** @param {Details} details */
    drawDetails(details) {
      const fits = details.command === first.command && command.scrollWidth <= command.clientWidth;
      entry.unfolded?.draw(details, fits);
    },
  };

  function toggle() {
    entry.unfolded?.element.remove();
    entry.unfolded = entry.unfolded ? null : detailsRow();
    if (entry.unfolded) entry.element.append(entry.unfolded.element);
    fold.setAttribute("aria-expanded", String(entry.unfolded !== null));
    onFold();
  }
  return entry;
}
