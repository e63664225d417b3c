// @ts-check

/** @param {{model: any, el: HTMLElement}} view */
function render({ model, el }) {
  // The view is put in the page some time after it is rendered.
  const timer = setInterval(() => {
    if (!el.isConnected) return;
    clearInterval(timer);
    const boxes = el.closest(".jp-Cell")?.querySelectorAll(".jp-Stdin-input") ?? [];
    const box = [...boxes].findLast((box) => box.parentElement?.textContent === model.get("prompt"));
    if (box instanceof HTMLInputElement) {
      box.value = "";
      box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    } else {
      model.send({ box: null });
    }
  }, 20);
  return () => clearInterval(timer);
}

export default { render };
