import { Notification } from "@jupyterlab/apputils";

import type { Context } from "./context";
import { attempt, button, List, make, setText, type View } from "./dom";
import type { Pending } from "./feed";

// A click that was meant for one request must not land on another that has moved into its place.
const SETTLE_MS = 700;
const BRIEF_NOTICE_MS = 4000;
const WIDENING = ["once", "session", "always"];

function card(context: Context, { sandbox, request }: Pending): View<Pending> {
  const { api, feed, notebooks } = context;
  const source = button("", () => notebooks.reveal(sandbox.kernel, request.cell), "skp-link");
  source.title = "Go to the cell";
  const countdown = make("span", { class: "skl-quiet", role: "timer" });
  const targets = request.needs.map((need) => make("code", {}, need.target));
  const covers = make("span", {}, request.covers);

  const picker = make("select", { "aria-label": "Folder to allow" }, new Option("Only what it asks for"));
  picker.append(...request.folders.map((folder) => new Option(`All of ${folder}`)));
  picker.onchange = () => {
    const folder = request.folders[picker.selectedIndex - 1];
    request.needs.forEach((need, index) => need.kind === "write" && setText(targets[index], folder ?? need.target));
    setText(covers, folder ? `writing to ${folder}, for any command` : request.covers);
  };

  let sent = false;
  const answers = request.answers.map(({ word, label, meaning }) => {
    const element = button(label, async () => {
      if (sent || element.ariaDisabled === "true") return;
      const folder = WIDENING.includes(word) && picker.selectedIndex > 0 ? picker.selectedIndex - 1 : null;
      sent = true;
      sent = await attempt("The answer did not count", api.answer(sandbox, request, word, folder));
    });
    element.title = meaning;
    return element;
  });

  const fact = (name: string, ...value: (Node | string)[]) => [make("dt", {}, name), make("dd", {}, ...value)];
  const element = make(
    "div",
    { class: "skl-request", role: "group", "aria-label": "Approval request", tabindex: "-1" },
    make("b", {}, "A command needs your approval"),
    make("div", { class: "skp-spread" }, source, countdown),
    make("pre", {}, request.command),
    make(
      "dl",
      {},
      ...request.needs.flatMap((need, index) => fact("Wants to", `${need.verb} `, targets[index])),
      ...(request.reason ? fact("Why", request.reason) : []),
      ...(request.folders.length ? fact("Folder", picker) : []),
    ),
    request.warning && make("div", { class: "skp-warning" }, make("b", {}, "Warning: "), request.warning),
    make("div", { class: "skl-answers" }, ...answers),
    request.covers && make("div", { class: "skl-quiet" }, `${request.lasting} will cover: `, covers),
  );

  function draw() {
    setText(source, notebooks.name(sandbox.kernel) + (sandbox.name === "notebook" ? "" : `, in ${sandbox.name}`));
    if (request.expires === null) return;
    const seconds = Math.max(0, Math.ceil(request.expires - feed.now));
    setText(countdown, `Denied in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`);
  }
  return { element, draw };
}

export function approvalList(context: Context) {
  const element = make("div", { class: "skp-requests" });
  const list = new List<Pending>(element, (one) => one.request.digest, (one) => card(context, one));
  let shown = "";
  let timer = 0;

  function lock(locked: boolean) {
    for (const answer of element.querySelectorAll(".skl-answers button")) answer.ariaDisabled = String(locked);
  }

  function draw() {
    list.draw(context.feed.pending);
    const keys = [...list.views.keys()].join();
    if (keys === shown) return;
    shown = keys;
    lock(true);
    window.clearTimeout(timer);
    timer = window.setTimeout(() => lock(false), SETTLE_MS);
  }
  return { element, draw };
}

/** One notification for each notebook that is asking. It has no answers, since it cannot show the whole request. */
export function notifyOfApprovals(context: Context, review: () => void): void {
  const raised = new Map<string, { id: string; message: string; requests: string[] }>();
  let wasConnected = false;

  function update() {
    const pending = context.settings.notify ? context.feed.pending : [];
    for (const [kernel, { id, requests }] of raised) {
      if (pending.some(({ request }) => requests.includes(request.id))) continue;
      Notification.dismiss(id);
      raised.delete(kernel);
    }
    for (const kernel of new Set(pending.map(({ sandbox }) => sandbox.kernel))) {
      const message = `A command in ${context.notebooks.name(kernel)} needs your approval.`;
      const earlier = raised.get(kernel);
      if (!earlier) {
        const requests = pending.filter(({ sandbox }) => sandbox.kernel === kernel).map(({ request }) => request.id);
        const actions = [{ label: "Review", callback: review }];
        // A request that has just come in the notebook at hand has a card there, which this could cover.
        const atHand = wasConnected && !document.hidden && kernel === context.notebooks.currentKernel?.id;
        const hasCard = atHand && !context.feed.kernels.some((one) => one.id === kernel && one.locked);
        const id = Notification.warning(message, { autoClose: hasCard && BRIEF_NOTICE_MS, actions });
        raised.set(kernel, { id, message, requests });
      } else if (earlier.message !== message) {
        earlier.message = message;
        Notification.update({ id: earlier.id, message });
      }
    }
    wasConnected = context.feed.state === "connected";
  }
  context.feed.changed.connect(update);
  context.notebooks.changed.connect(update);
  update();
}
