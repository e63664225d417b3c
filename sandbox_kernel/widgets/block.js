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
  const result = make("div", "sk-block-result");
  result.setAttribute("role", "status");
  const notice = make("section", "sk-card sk-block", make("div", "sk-block-what", ...lines), button, result);
  notice.setAttribute("aria-label", "Sandbox block");
  // Keeps JupyterLab from reading Enter as a notebook shortcut.
  notice.onkeydown = (event) => event.stopPropagation();
  const update = () => {
    result.textContent = model.get("result");
    button.hidden = model.get("allowed");
    notice.classList.toggle("sk-block-allowed", model.get("allowed"));
  };
  model.on("change:result", update);
  model.on("change:allowed", update);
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
