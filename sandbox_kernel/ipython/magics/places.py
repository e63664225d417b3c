"""`%sandbox use` and `list`, and IPython's own magics that would mislead while another sandbox is in use."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

from ...api import controller as controllers
from ...api.controller import Controller
from ...drivers.records import Record
from ...policy.display import visible
from ...policy.errors import SandboxError, suggestion
from ...supervisor.place import HERE
from ...widgets.phrases import clip, short_path
from ..hooks import _replace
from ..notebook import Notebook
from ..visit import Visit
from .words import mistake, split_words

_INSTALLERS = ("pip", "uv", "conda", "mamba", "micromamba")

# What must be undone when the notebook comes back: the magics, and sandboxes not yet left for good.
_away: WeakKeyDictionary[Notebook, tuple[ExitStack, list[Visit]]] = WeakKeyDictionary()


def _records() -> list[tuple[Controller, Record]]:
    """The user's own, and those of each other `state_dir` that this kernel has made a `Controller` for."""
    own = Controller()
    others = [Controller(folder) for folder in list(controllers.state_dirs) if os.path.isdir(folder)]
    distinct = {controller.state_dir: controller for controller in (own, *others)}
    return [(controller, record) for controller in distinct.values() for record in controller.list()]


def ids() -> list[str]:
    with suppress(SandboxError):
        return ["local", *dict.fromkeys(record.id for _, record in _records())]
    return ["local"]


def _find(notebook: Notebook, id: str) -> Visit:
    records = _records()
    found = [(controller, record) for controller, record in records if record.id == id]
    stay = f"Commands still run on {notebook.where}."
    if not found:
        near = suggestion(id, ["local", *(record.id for _, record in records)])
        raise mistake(f"No sandbox has the id {id!r}.{near} %sandbox list shows them. {stay}")
    if len(found) > 1:
        folders = " and ".join(short_path(str(controller.state_dir)) for controller, _ in found)
        raise mistake(f"{folders} each have a sandbox {id}. Give one of them another id. {stay}")
    return Visit(*found[0])


def use(notebook: Notebook, words: Sequence[str]) -> None:
    # No id has a brace or a dollar sign, and most are made by Python code.
    id = str(notebook.shell.var_expand(words[0]))  # type: ignore[no-untyped-call]
    if id == "local":
        _come_back(notebook)
        print(f"Commands run on {HERE}.")
        return
    visit = _find(notebook, id)
    if notebook not in _away:
        _away[notebook] = _redirect_magics(notebook), []
    visits = _away[notebook][1]
    visit = next((one for one in visits if one.is_of(visit.record)), visit)
    visits += [visit] * (visit not in visits)
    # Before it is opened: the cells that follow were written for it, and must not run here if that fails.
    notebook.go(visit)
    try:
        notebook.change()
    except SandboxError:
        advice = f"No shell command runs until {id} can be used. To come back: %sandbox use local"
        print(f"[sandbox] {advice}", file=sys.stderr)
        raise
    _leave(visits, but=visit)
    print(f"Commands run on {visit.where}.\nPython cells stay here. To come back: %sandbox use local")


def _leave(visits: list[Visit], but: Visit | None = None) -> None:
    for visit in [one for one in visits if one is not but]:
        running = visit.running()
        visit.close()
        visits.remove(visit)
        if running:
            print(f"Ended {running} command{'s' * (running > 1)} still running in {visit.record.id}.")


def _come_back(notebook: Notebook) -> None:
    if away := _away.pop(notebook, None):
        notebook.go(None)
        away[0].close()
        _leave(away[1])


def _redirect_magics(notebook: Notebook) -> ExitStack:
    shell: Any = notebook.shell
    undo = ExitStack()

    def redirect(name: str, stand_in: Callable[[Visit, str, Callable[[str], object]], object]) -> None:
        if (stock := shell.find_line_magic(name)) is None:
            return

        @wraps(stock)
        def magic(line: str = "") -> object:
            __tracebackhide__ = True
            return stand_in(notebook.visit, line, stock) if notebook.visit else stock(line)

        _replace(shell.magics_manager.magics["line"], name, magic, undo)

    def cd(visit: Visit, line: str, stock: object) -> None:
        words = split_words(line)
        visit.move(notebook.sandbox(), " ".join(word for word in words if word != "-q"))
        if "-q" not in words:
            print(visible(visit.folder, one_line=True))

    def refuse(visit: Visit, line: str, stock: object) -> None:
        raise mistake(f"This would move only the kernel, and commands run in {visit.record.id}. Use %cd.")

    def install(visit: Visit, line: str, stock: Callable[[str], object]) -> object:
        note = f"This magic acts on the kernel, so it runs on {HERE}. With ! it runs in {visit.record.id}."
        print(f"[sandbox] {note}", file=sys.stderr)
        with notebook.at_home():
            return stock(line)

    def env(visit: Visit, line: str, stock: Callable[[str], object]) -> object:
        shown = stock(line)
        name, is_set, _ = line.partition("=" if "=" in line else " ")
        if is_set:
            visit.pass_on(name.strip())
        return shown

    for name in ("env", "set_env"):
        redirect(name, env)
    redirect("cd", cd)
    redirect("pwd", lambda visit, line, stock: visit.folder)
    for name in ("pushd", "popd"):
        redirect(name, refuse)
    for name in _INSTALLERS:
        redirect(name, install)
    return undo


def _row(record: Record, is_used: bool) -> list[str]:
    status = f"{record.status}, open in {record.holder}" if record.holder and not is_used else record.status
    workspace = record.workspace or ""
    return [
        f"{'*' if is_used else ' '} {record.id}",
        record.driver + " (registered)" * bool(record.driver and not record.owned),
        status,
        record.where or "",
        workspace if record.kind == "remote" else short_path(workspace),
    ]


def show_list(notebook: Notebook, words: Sequence[str]) -> None:
    records, visit = [record for _, record in _records()], notebook.visit
    rows = [
        ["  ID", "DRIVER", "STATUS", "WHERE", "WORKSPACE"],
        [f"{' ' if visit else '*'} local", "", "", HERE, short_path(notebook.workspace)],
        *(_row(record, bool(visit and visit.is_of(record))) for record in records),
    ]
    rows = [[visible(text, one_line=True) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
    for record in records:
        if record.error:
            print(f"{record.id}: {clip(visible(record.error, one_line=True), 600)}")
    if not records:
        print('To make another: sandbox_kernel.Controller().create("local", id="NAME")')
