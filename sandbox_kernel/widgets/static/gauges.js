// @ts-check
import { make, setText } from "./live.js";

/** @typedef {{name: string, scope: string, fraction: number | null, text: string}} Reading */

const HISTORY_SECONDS = 60;
// Readings further apart than this were taken either side of a time out of sight.
const GAP_SECONDS = 3;
const SVG = "http://www.w3.org/2000/svg";

/** @param {string} name */
function gauge(name) {
  const scope = make("span", { class: "skl-quiet skl-scope" });
  const percent = make("span", { class: "skl-percent" });
  const amount = make("div", { class: "skl-quiet skl-amount" });
  const chart = document.createElementNS(SVG, "svg");
  const [area, line] = ["skl-area", "skl-line"].map((className) => {
    const path = chart.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(className);
    return path;
  });
  chart.setAttribute("viewBox", `0 -2 ${HISTORY_SECONDS} 104`);
  chart.setAttribute("preserveAspectRatio", "none");
  const fill = make("div");
  const element = make(
    "div",
    { class: "skl-gauge", role: "meter", "aria-label": name, "aria-valuemin": "0", "aria-valuemax": "100" },
    make("div", { class: "skl-name" }, make("b", {}, name), scope),
    percent,
    amount,
    make("div", { class: "skl-chart", title: "The last minute" }, chart),
    make("div", { class: "skl-bar" }, fill),
  );
  /** @type {{time: number, value: number}[]} */
  let history = [];

  /** @param {number} now */
  function plot(now) {
    /** @type {number[][][]} */
    const runs = [];
    history.forEach(({ time, value }, index) => {
      if (index === 0 || time - history[index - 1].time > GAP_SECONDS) runs.push([]);
      runs[runs.length - 1].push([HISTORY_SECONDS - (now - time), 100 - value]);
    });
    line.setAttribute("d", runs.map((run) => `M${run.join("L")}`).join(""));
    area.setAttribute("d", runs.map((run) => `M${run[0][0]},102L${run.join("L")}V102Z`).join(""));
  }

  /**
   * @param {Reading} reading
   * @param {number} now
   */
  function draw(reading, now) {
    const value = Math.round(100 * (reading.fraction ?? 0));
    const share = reading.fraction === null ? "" : `${value}%`;
    setText(scope, reading.scope);
    setText(percent, share);
    setText(amount, reading.text === share ? "" : reading.text);
    element.setAttribute("aria-valuenow", String(value));
    element.setAttribute("aria-valuetext", `${reading.text}, ${reading.scope}`);
    element.classList.toggle("skl-high", value >= 90);
    fill.style.width = `${value}%`;
    history = history.filter(({ time }) => now - time <= HISTORY_SECONDS + 1);
    if (reading.fraction !== null) history.push({ time: now, value: 100 * reading.fraction });
    plot(now);
  }
  return { element, draw };
}

export function gaugePanel() {
  const element = make("div", { class: "skl-gauges" });
  /** @type {Map<string, ReturnType<typeof gauge>>} */
  const gauges = new Map();

  /**
   * @param {Reading[]} readings
   * @param {number} now
   */
  function draw(readings, now) {
    for (const reading of readings) {
      const shown = gauges.get(reading.name) ?? gauge(reading.name);
      if (!gauges.has(reading.name)) element.append(shown.element);
      gauges.set(reading.name, shown);
      shown.draw(reading, now);
    }
    for (const [name, shown] of gauges) shown.element.hidden = !readings.some((one) => one.name === name);
  }
  return { element, draw };
}
