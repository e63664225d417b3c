import type { Block, Grant, KernelState, Sandbox } from "./api";
import type { Context } from "./context";
import { attempt, button, List, make, setText, type View } from "./dom";
import { keyOf } from "./feed";
import { type Entry, processRow } from "./row";

/** One notebook's part of the panel, after the filter. */
export interface Group {
  kernel: KernelState;
  entries: Entry[];
  omitted: number;
  grants: { sandbox: Sandbox; grant: Grant }[];
  blocks: { sandbox: Sandbox; block: Block }[];
}

export function groups({ feed, notebooks, settings }: Context, filter: string): Group[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const processes = [...feed.processes.values()].sort(
    (a, b) => Number(b.running) - Number(a.running) || b.started - a.started,
  );
  return feed.kernels.flatMap((kernel) => {
    const sandboxes = new Map(feed.sandboxes.filter((one) => one.kernel === kernel.id).map((one) => [one.id, one]));
    const name = notebooks.name(kernel.id);
    const matches = (...texts: string[]) =>
      words.every((word) => [name, ...texts].some((text) => text.toLowerCase().includes(word)));
    const all = processes.flatMap((process) => {
      const sandbox = sandboxes.get(process.sandbox);
      return sandbox && matches(process.command, process.status) ? [{ process, sandbox }] : [];
    });
    const running = all.filter(({ process }) => process.running).length;
    const entries = words.length ? all : all.slice(0, running + settings.finishedCommands);
    const grants = [...sandboxes.values()]
      .flatMap((sandbox) => sandbox.grants.map((grant) => ({ sandbox, grant })))
      .filter(({ grant }) => matches(grant.text));
    const blocks = [...sandboxes.values()]
      .flatMap((sandbox) => sandbox.blocks.map((block) => ({ sandbox, block })))
      .filter(({ block }) => matches(block.text, block.command))
      .sort((a, b) => b.block.time - a.block.time);
    const relevant = words.length
      ? entries.length + grants.length + blocks.length > 0
      : kernel.sandboxed || kernel.problem || sandboxes.size > 0;
    return relevant ? [{ kernel, entries, omitted: all.length - entries.length, grants, blocks }] : [];
  });
}

function grantRow({ api }: Context, { sandbox, grant }: Group["grants"][number]) {
  const revoke = button("Revoke", () => attempt("The grant was not revoked", api.revoke(sandbox, grant)));
  revoke.ariaLabel = `Revoke: ${grant.text}`;
  const lasts = grant.lasts + (sandbox.name === "notebook" ? "" : `, in ${sandbox.name}`);
  const text = make("div", {}, grant.text, make("div", { class: "skl-quiet" }, lasts));
  return { element: make("div", { role: "listitem", class: "skp-item skp-spread" }, text, revoke) };
}

function blockRow({ notebooks }: Context, { sandbox, block }: Group["blocks"][number]) {
  const command = button("", () => notebooks.reveal(sandbox.kernel, block.cell), "skp-command");
  command.append(make("code", {}, block.command));
  command.title = `${block.command}\nClick to go to its cell`;
  command.ariaLabel = `Go to the cell of ${block.command}`;
  const when = new Date(block.time * 1000).toLocaleTimeString([], { timeStyle: "short" });
  const why = make("div", { class: "skl-quiet" }, `${when} · ${block.reason}`);
  return { element: make("div", { role: "listitem", class: "skp-item" }, make("div", {}, block.text), why, command) };
}

function drawer<Item>(title: string, key: (item: Item) => string, create: (item: Item) => View<Item>) {
  const summary = make("summary");
  const list = new List(make("div", { role: "list", "aria-label": title }), key, create);
  const element = make("details", { class: "skp-drawer" }, summary, list.element);
  function draw(items: Item[]) {
    list.draw(items);
    setText(summary, `${title} (${items.length})`);
    element.hidden = items.length === 0;
  }
  return { element, draw };
}

export function groupView(context: Context, isAiming: () => boolean): View<Group> {
  const name = make("span", { class: "skp-name" });
  const mode = make("span", { class: "skl-quiet" });
  const problem = make("div", { class: "skl-problem", role: "status" });
  const where = make("div", { class: "skl-quiet skp-note skp-where" });
  const note = make("div", { class: "skl-quiet skp-note" });
  const rows = new List<Entry>(
    make("div", { role: "list", "aria-label": "Commands" }),
    (entry) => keyOf(entry.process),
    (entry) => processRow(context, entry),
  );
  const grants = drawer<Group["grants"][number]>(
    "Grants",
    ({ sandbox, grant }) => `${sandbox.id}/${grant.id}`,
    (item) => grantRow(context, item),
  );
  const blocks = drawer<Group["blocks"][number]>(
    "Recent blocks",
    ({ sandbox, block }) => `${sandbox.id}/${block.time}/${block.text}`,
    (item) => blockRow(context, item),
  );
  const summary = make("summary", {}, name, mode);
  const parts = [summary, where, problem, rows.element, note, grants.element, blocks.element];
  const element = make("details", { class: "skp-group", open: "" }, ...parts);

  function draw(group: Group) {
    const { kernel, entries, omitted } = group;
    element.ariaLabel = context.notebooks.name(kernel.id);
    setText(name, element.ariaLabel);
    name.title = context.notebooks.path(kernel.id);
    setText(mode, kernel.sandboxed ? (kernel.mode ?? "") : "cells not sandboxed");
    setText(where, kernel.where ? `Commands run on ${kernel.where}` : "");
    setText(problem, kernel.problem?.message ?? "");
    if (!element.open) return;
    rows.draw(entries, isAiming());
    const isEmpty = entries.length + group.grants.length + group.blocks.length === 0 && !kernel.problem;
    setText(note, omitted ? `${omitted} older, which the filter finds` : isEmpty ? "No commands have run yet." : "");
    grants.draw(group.grants);
    blocks.draw(group.blocks);
  }
  return { element, draw };
}
