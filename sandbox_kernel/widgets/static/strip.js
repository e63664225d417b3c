// @ts-check
import { make, setText, stopButton, watch } from "./live.js";

/** @param {string} label */
function figure(label) {
  const value = make("span", { class: "skl-value" });
  return { value, element: make("span", {}, make("span", { class: "skl-quiet" }, `${label} `), value) };
}

/** @param {{model: import("./live.js").Model, el: HTMLElement}} context */
function render({ model, el }) {
  const [time, cpu, memory] = ["Running", "CPU", "Memory"].map(figure);
  const stop = stopButton(() => model.send({ type: "stop" }));
  const root = make(
    "div",
    { class: "skl skl-strip", role: "group", "aria-label": "Running command" },
    make("span", { class: "skl-dot", "data-tone": "running" }),
    time.element,
    cpu.element,
    memory.element,
    stop,
  );
  el.append(root);

  /** @param {{row: import("./live.js").Row | null}} frame */
  function draw({ row }) {
    if (!row?.running) return;
    setText(time.value, row.timeText);
    setText(cpu.value, row.cpuText);
    setText(memory.value, row.memoryText);
    memory.element.title = row.metric && `Measured as: ${row.metric}`;
    stop.setAttribute("aria-label", `Stop ${row.command}`);
  }
  return watch(model, root, draw).close;
}

export default { render };
