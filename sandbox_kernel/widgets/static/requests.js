// @ts-check
import { button, make, setText } from "./live.js";

/**
 * @typedef {object} Request
 * @property {string} id
 * @property {string} sandbox
 * @property {string} command
 * @property {string[]} needs
 * @property {string} reason
 * @property {string} covers
 * @property {string} warning
 * @property {[string, string][]} answers
 * @property {number} count
 */

// A click that was meant for one request must not land on the next.
const SETTLE_MS = 700;

/** @param {(request: string, answer: string) => void} onAnswer */
export function requestPanel(onAnswer) {
  const element = make("div", { "aria-live": "polite" });
  const count = make("span", { class: "skl-quiet" });
  let shownId = "";

  /** @param {Request} request */
  function card(request) {
    const answers = make("fieldset", { class: "skl-answers", disabled: "" });
    for (const [answer, label] of request.answers) {
      answers.append(button(label, () => onAnswer(request.id, answer)));
    }
    window.setTimeout(() => (answers.disabled = false), SETTLE_MS);
    const facts = [
      ...request.needs.map((need) => ["Wants to", need]),
      ["Why", request.reason],
      ["Covers", request.covers],
      ["Warning", request.warning],
    ].filter(([, text]) => text);
    return make(
      "div",
      { class: "skl-request", role: "group", "aria-label": "Approval request" },
      make("div", {}, make("b", {}, "A command needs your approval "), count),
      make("pre", {}, request.command),
      make("dl", {}, ...facts.flatMap(([name, text]) => [make("dt", {}, name), make("dd", {}, text)])),
      answers,
    );
  }

  /** @param {Request | null} request */
  function draw(request) {
    if ((request?.id ?? "") !== shownId) element.replaceChildren(...(request ? [card(request)] : []));
    shownId = request?.id ?? "";
    if (request) setText(count, `in ${request.sandbox}${request.count > 1 ? `, 1 of ${request.count}` : ""}`);
  }
  return { element, draw };
}
