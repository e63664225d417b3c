// @ts-check
// What the live views share. Text only ever reaches the page as text nodes.

/**
 * @typedef {object} Model
 * @property {(content: object) => void} send
 * @property {(event: string, listener: (content: any) => void) => void} on
 * @property {(event: string, listener: (content: any) => void) => void} off
 */

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {string} sandbox
 * @property {string} command
 * @property {boolean} running
 * @property {string} status
 * @property {boolean} confined
 * @property {number} started
 * @property {number[]} ports
 * @property {number} time
 * @property {string} timeText
 * @property {number} cpu
 * @property {string} cpuText
 * @property {number} memory
 * @property {string} memoryText
 * @property {string} metric
 * @property {string[]} limits
 */

const RENEW_MS = 10_000;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Leaves equal text alone, which keeps a selection in it and spares the layout.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 */
export function button(label, onClick, className = "skl-button") {
  const element = make("button", { type: "button", class: className }, label);
  element.addEventListener("click", onClick);
  return element;
}

/** @param {() => void} onStop */
export function stopButton(onStop) {
  const element = button(
    "Stop",
    () => {
      setText(element, "Stopping");
      onStop();
    },
    "skl-button skl-stop",
  );
  return element;
}

/**
 * Asks the kernel for frames while `root` is in sight, and tells it when that is over.
 * @param {Model} model
 * @param {HTMLElement} root
 * @param {(frame: any) => void} onFrame
 * @param {() => string[]} unfolded
 */
export function watch(model, root, onFrame, unfolded = () => []) {
  const view = Math.random().toString(36).slice(2);
  let onScreen = false;
  let watching = false;
  let heard = false;
  let timer = 0;

  /** @param {object} content */
  function send(content) {
    try {
      model.send({ view, ...content });
    } catch {
      // The kernel is gone, which the next renewal shows.
    }
  }
  const ask = (fresh = false) => send({ type: "watch", open: unfolded(), fresh });

  function renew() {
    root.classList.toggle("skl-stale", !heard);
    ask(!heard);
    heard = false;
  }

  function update() {
    if (watching === (onScreen && !document.hidden)) return;
    watching = !watching;
    window.clearInterval(timer);
    if (watching) {
      timer = window.setInterval(renew, RENEW_MS);
      ask(true);
    } else {
      send({ type: "away" });
    }
  }

  /** @param {any} frame */
  function receive(frame) {
    if (!watching) return;
    heard = true;
    root.classList.remove("skl-stale");
    onFrame(frame);
  }

  const observer = new IntersectionObserver((entries) => {
    onScreen = entries[entries.length - 1].isIntersecting;
    update();
  });
  observer.observe(root);
  document.addEventListener("visibilitychange", update);
  model.on("msg:custom", receive);

  // JupyterLab would otherwise take Enter on a button to mean "edit this cell".
  root.dataset.lmSuppressShortcuts = "true";

  return {
    ask,
    close() {
      observer.disconnect();
      document.removeEventListener("visibilitychange", update);
      model.off("msg:custom", receive);
      onScreen = false;
      update();
    },
  };
}
