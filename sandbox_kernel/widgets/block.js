// @ts-check

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * A widget cannot reach the notebook's commands, so it presses their keys, unless the user has moved on.
 * @param {HTMLElement} inside
 */
function runCell(inside) {
  const cell = inside.closest(".jp-CodeCell.jp-mod-active:not(.jp-mod-multiSelected)");
  if (!(cell instanceof HTMLElement)) return;
  cell.focus();
  const keys = { key: "Enter", keyCode: 13, ctrlKey: true, bubbles: true, cancelable: true };
  cell.dispatchEvent(new KeyboardEvent("keydown", keys));
}

/** @param {any} model */
function noticeView(model) {
  /** @type {[string, string][]} */
  const needs = model.get("needs");
  const lines = needs.map(([verb, target]) =>
    make("div", "", make("b", "", "Blocked: "), `${verb} `, make("code", "", target)),
  );
  const button = make("button", "sk-card-button", "Allow for next time");
  button.title = "Allows this for later commands, until the kernel restarts";
  button.onclick = () => model.send({ allow: true });
  const again = make("button", "sk-card-button", "Allow and run again");
  again.title = "Allows this until the kernel restarts, and runs the whole cell again";
  let wantsRun = false;
  again.onclick = () => {
    wantsRun = true;
    model.send({ allow: true });
  };
  const result = make("div", "sk-block-result");
  result.setAttribute("role", "status");
  const what = make("div", "sk-block-what", ...lines);
  const notice = make("section", "sk-card sk-block", what, again, button, result);
  notice.setAttribute("aria-label", "Sandbox block");
  // Keeps JupyterLab from reading Enter as a notebook shortcut.
  notice.onkeydown = (event) => event.stopPropagation();
  const update = () => {
    result.textContent = model.get("result");
    button.hidden = again.hidden = model.get("allowed");
    notice.classList.toggle("sk-block-allowed", model.get("allowed"));
  };
  model.on("change:result", update);
  model.on("change:allowed", () => {
    update();
    if (wantsRun) runCell(notice);
  });
  update();
  return notice;
}

/** @param {{model: any}} widget */
function initialize({ model }) {
  const notice = noticeView(model);
  // The slot's output follows this model. After a reload it may be gone for good.
  const deadline = performance.now() + 30_000;
  const timer = setInterval(() => {
    const slot = document.getElementsByClassName(model.get("slot"))[0];
    slot?.append(notice);
    if (slot || performance.now() > deadline) clearInterval(timer);
  }, 50);
  return () => {
    clearInterval(timer);
    notice.remove();
  };
}

export default { initialize };
