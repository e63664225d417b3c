// @ts-check
import { gaugePanel } from "./gauges.js";
import { button, make, setText, watch } from "./live.js";
import { requestPanel } from "./requests.js";
import { commandRow } from "./rows.js";

/**
 * @typedef {object} Frame
 * @property {number} time
 * @property {boolean} whole
 * @property {Record<string, import("./live.js").Row>} rows
 * @property {string[]} gone
 * @property {Record<string, import("./rows.js").Details>} details
 * @property {import("./gauges.js").Reading[]} gauges
 * @property {import("./requests.js").Request | null} request
 * @property {string} problem
 */

/**
 * `first` is the direction of the first click: text goes up, amounts go down.
 * @type {{name: string, title: string, first: number, value: (row: import("./live.js").Row) => any}[]}
 */
const COLUMNS = [
  { name: "id", title: "ID", first: -1, value: (row) => row.started },
  { name: "command", title: "Command", first: 1, value: (row) => row.command.toLowerCase() },
  { name: "status", title: "Status", first: 1, value: (row) => (row.running ? "" : row.status) },
  { name: "time", title: "Time", first: -1, value: (row) => row.time },
  { name: "cpu", title: "CPU", first: -1, value: (row) => row.cpu },
  { name: "memory", title: "Memory", first: -1, value: (row) => row.memory },
];

// Rows join the page this many at a time, as the table is scrolled, so a long list costs little to redraw.
const PAGE = 50;
const AIM_MS = 3000;

/** @param {{model: import("./live.js").Model, el: HTMLElement}} context */
function render({ model, el }) {
  /** @type {Map<string, ReturnType<typeof commandRow>>} */
  const entries = new Map();
  /** @type {(typeof COLUMNS)[number] | null} */
  let sortedBy = null;
  let direction = 1;
  let room = PAGE;
  let pointerMoved = -AIM_MS;

  const headers = COLUMNS.map((column) => {
    const sort = () => {
      direction = column === sortedBy ? -direction : column.first;
      sortedBy = column;
      arrange();
    };
    const attributes = { role: "columnheader", class: `skl-${column.name}` };
    return make("div", attributes, button(column.title, sort, "skl-sort"));
  });
  const actions = make("div", { role: "columnheader", class: "skl-action", "aria-label": "Actions" });
  const head = make("div", { role: "row", class: "skl-row skl-head" }, ...headers, actions);
  const table = make("div", { role: "table", class: "skl-table", "aria-label": "Commands" }, head);
  const gauges = gaugePanel();
  const requests = requestPanel((request, answer) => model.send({ type: "answer", request, answer }));
  const problem = make("div", { class: "skl-problem", role: "status" });
  const summary = make("div", { class: "skl-quiet skl-summary" }, "Waiting for the kernel…");
  const root = make(
    "div",
    { class: "skl skl-top", role: "group", "aria-label": "Sandboxed commands" },
    gauges.element,
    requests.element,
    problem,
    table,
    summary,
  );
  el.append(root);

  function arrange() {
    COLUMNS.forEach((column, index) => {
      const order = direction > 0 ? "ascending" : "descending";
      headers[index].setAttribute("aria-sort", column === sortedBy ? order : "none");
    });
    const sorted = [...entries.values()].sort(({ row: one }, { row: other }) => {
      const [a, b] = [sortedBy?.value(one), sortedBy?.value(other)];
      const byColumn = direction * (Number(a > b) - Number(a < b));
      return byColumn || Number(other.running) - Number(one.running) || other.started - one.started;
    });
    const focused = table.querySelector(":focus");
    /** @type {Element} */
    let previous = head;
    for (const { element } of sorted.slice(room)) element.remove();
    for (const { element } of sorted.slice(0, room)) {
      if (previous.nextElementSibling !== element) previous.after(element);
      previous = element;
    }
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }

  table.addEventListener("pointermove", () => (pointerMoved = performance.now()));
  table.addEventListener("scroll", () => {
    const nearEnd = table.scrollTop + 2 * table.clientHeight > table.scrollHeight;
    if (table.scrollTop === 0) room = PAGE;
    else if (nearEnd && room < entries.size) room += PAGE;
    else return;
    arrange();
  });

  /** @param {string} key */
  function forget(key) {
    entries.get(key)?.element.remove();
    entries.delete(key);
  }

  /** @param {Frame} frame */
  function draw(frame) {
    gauges.draw(frame.gauges, frame.time);
    requests.draw(frame.request);
    setText(problem, frame.problem);
    (frame.whole ? [...entries.keys()].filter((key) => !(key in frame.rows)) : frame.gone).forEach(forget);
    for (const [key, row] of Object.entries(frame.rows)) {
      const stop = () => model.send({ type: "stop", row: key });
      const entry = entries.get(key) ?? commandRow(row, stop, () => feed.ask());
      entries.set(key, entry);
      entry.draw(row);
    }
    // Rows hold still while someone aims at a Stop button, so that the click ends the right command.
    const aiming = performance.now() - pointerMoved < AIM_MS && table.querySelector(".skl-action:hover");
    if (!aiming) arrange();
    for (const [key, details] of Object.entries(frame.details)) entries.get(key)?.drawDetails(details);

    const running = [...entries.values()].map(({ row }) => row).filter((row) => row.running);
    const metrics = [...new Set(running.map((row) => row.metric).filter(Boolean))].join(", ");
    const counts = `${running.length} running, ${entries.size - running.length} ended.`;
    const measure = metrics && ` 100% CPU is one core. Memory is measured as: ${metrics}.`;
    setText(summary, entries.size ? counts + measure : "No commands have run yet.");
  }

  const unfolded = () => [...entries].filter(([, entry]) => entry.unfolded).map(([key]) => key);
  const feed = watch(model, root, draw, unfolded);
  return feed.close;
}

export default { render };
