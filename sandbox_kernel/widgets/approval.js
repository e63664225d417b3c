// @ts-check

/**
 * @typedef {{kind: string, verb: string, target: string}} Need
 * @typedef {{word: string, label: string, meaning: string}} Answer
 * @typedef {{prompt: string | null, command: string, needs: Need[], reason: string, warning: string,
 *   lasting: string, covers: string, folders: string[], answers: Answer[]}} Content
 */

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
 * A click cannot reach a kernel that is busy, but a reply from the input box can.
 * @param {HTMLElement} card
 * @param {string | null} prompt
 */
function findBox(card, prompt) {
  const boxes = card.closest(".jp-Cell")?.querySelectorAll(".jp-Stdin-input") ?? [];
  const box = [...boxes].findLast(
    (box) => box.parentElement?.textContent === prompt && !box.closest(".jp-OutputArea-stdin-hiding"),
  );
  return box instanceof HTMLInputElement ? box : null;
}

/** @param {string} command */
function commandView(command) {
  const text = make("pre", "sk-card-command", command);
  text.tabIndex = 0;
  text.setAttribute("role", "group");
  text.setAttribute("aria-label", "Command");
  const size = `${command.split("\n").length} lines, ${command.length} characters`.replace(/^1 lines, /, "");
  const more = make("button", "sk-card-more", `Part of the command is out of view. Show all ${size}`);
  more.hidden = true;
  more.onclick = () => {
    text.classList.add("sk-card-whole");
    text.focus({ preventScroll: true });
  };
  const observer = new ResizeObserver(() => (more.hidden = text.scrollHeight <= text.clientHeight + 1));
  observer.observe(text);
  return { nodes: [text, more], stop: () => observer.disconnect() };
}

/** @param {Content} content */
function factsView(content) {
  const list = make("dl", "sk-card-facts");
  /** @type {(label: string, ...value: (Node | string)[]) => void} */
  const row = (label, ...value) => list.append(make("dt", "", label), make("dd", "", ...value));
  const targets = content.needs.map((need) => make("code", "", need.target));
  row("Wants to", ...content.needs.map((need, i) => make("div", "sk-card-need", `${need.verb} `, targets[i])));
  if (content.reason) row("Why", content.reason);

  const covers = make("span", "", content.covers);

  const picker = make("select", "sk-card-folders", new Option("Only what it asks for", ""));
  picker.setAttribute("aria-label", "Folder to allow");
  picker.append(...content.folders.map((folder, i) => new Option(`All of ${folder}`, String(i + 1))));
  picker.onchange = () => {
    const folder = content.folders[picker.selectedIndex - 1];
    content.needs.forEach((need, i) => {
      if (need.kind === "write") targets[i].textContent = folder ?? need.target;
    });
    covers.textContent = folder ? `writing to ${folder}, for any command` : content.covers;
  };
  if (content.folders.length) row("Folder", picker);
  return { list, picker, covers };
}

/** @param {number} deadline */
function countdownView(deadline) {
  const label = make("span", "sk-card-countdown");
  label.setAttribute("role", "timer");
  const tick = () => {
    const seconds = Math.max(0, Math.ceil((deadline - performance.now()) / 1000));
    label.textContent = `Denied in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  };
  tick();
  const timer = setInterval(tick, 250);
  return { label, stop: () => clearInterval(timer) };
}

export default () => {
  const created = performance.now();

  /** @param {{model: any, el: HTMLElement}} view */
  function render({ model, el }) {
    /** @type {Content} */
    const content = model.get("content");
    const left = model.get("seconds_left");
    const countdown = left === null ? null : countdownView(created + left * 1000);
    const command = commandView(content.command);
    const { list, picker, covers } = factsView(content);

    const title = make("span", "sk-card-title", "A command needs your approval");
    const header = make("div", "sk-card-header", title, countdown?.label ?? "");
    const card = make("section", "sk-card sk-approval", header, ...command.nodes, list);
    card.setAttribute("aria-label", "Sandbox approval");
    title.setAttribute("role", "alert");
    if (content.warning) card.append(make("div", "sk-card-warning", make("b", "", "Warning: "), content.warning));

    const buttons = content.answers.map(({ word, label, meaning }) => {
      const button = make("button", `sk-card-button sk-card-${word}`, label);
      button.title = `${word}: ${meaning}`;
      button.onclick = () => {
        const widens = picker.value && ["once", "session", "always"].includes(word);
        const line = widens ? `${word} ${picker.value}` : word;
        const box = findBox(card, content.prompt);
        if (box) {
          box.value = line;
          box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
        } else {
          model.send({ line });
        }
        // A second click could land in the box of the next question.
        for (const control of [...buttons, picker]) control.disabled = true;
      };
      return button;
    });
    card.append(make("div", "sk-card-buttons", ...buttons));
    if (content.covers) card.append(make("div", "sk-card-covers", `${content.lasting} will cover: `, covers));
    // Keeps JupyterLab from reading Enter, Space and the arrows as notebook shortcuts.
    card.onkeydown = (event) => event.stopPropagation();
    el.append(card);
    return () => {
      command.stop();
      countdown?.stop();
    };
  }

  return { render };
};
