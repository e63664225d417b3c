"""The notebook's approver: a card and the input box in a kernel, a plain prompt in a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .._imports import trusted_imports
from ..api import ambient, approvals
from ..api.approvals import Pending
from ..policy.errors import PolicyError, suggestion
from ..supervisor.messages import ApprovalRequest
from ..widgets import phrases
from .cell_display import CellDisplay, Origin, current_origin, is_attended, kernel_of
from .stdin import ask_line, can_ask, cell_is_running, has_terminal

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_REMEMBERED_CELLS = 500
_WIDENING = ("once", "session", "always")

# A job's callbacks run in a copy of the context that started it.
_origin: ContextVar[Origin] = ContextVar("origin")


def read_answer(request: ApprovalRequest, line: str) -> tuple[str, str | None]:
    """An answer on offer, and the wider folder whose number follows it, if any."""
    typed = " ".join(line.lower().split())
    valid = phrases.offered(request)
    for answer in valid:
        typed = typed.replace(phrases.ANSWER_LABELS[answer].lower(), answer)
    word, _, number = typed.partition(" ")
    if word not in valid:
        message = f"{phrases.clip(word, 40)!r} is not an answer here.{suggestion(word, valid)}"
        raise PolicyError(f"{message} Type one of: {', '.join(valid)}.", field="answer", valid=valid)
    folders = {str(n): folder for n, folder in enumerate(request.folders, start=1) if word in _WIDENING}
    if number and number not in folders:
        advice = (
            f"A folder's number, 1 to {len(folders)}, may follow it" if folders else "Nothing may follow it"
        )
        raise PolicyError(f"{advice}: type {word} alone to answer as asked.", field="answer")
    return word, folders.get(number)


def settle(waiting: Pending, answer: str, folder: str | None = None) -> str:
    """Answers, and returns what counted: another answer, or the expiry, may have come first."""
    waiting.answer(answer, folder)
    waiting.closed.settled.wait(10)
    return waiting.closed.result() if waiting.closed.done() else "deny"


class _Question:
    """One request, from when it is shown until its record is left."""

    def __init__(self, shell: "InteractiveShell", waiting: Pending) -> None:
        self._shell, self._waiting, self._request = shell, waiting, waiting.request
        self._chosen: tuple[str, str | None] = ("deny", None)
        self.prompt = f"Allow? [{'/'.join(phrases.offered(self._request))}]"

    def answer(self, line: str) -> None:
        self._chosen = read_answer(self._request, line)
        settle(self._waiting, *self._chosen)

    def read(self, until: Callable[[], bool] = lambda: False) -> None:
        """Asks until the request closes."""
        while not (self._waiting.closed.done() or until()):
            try:
                line = ask_line(
                    self._shell, f"{self.prompt} ", until=lambda: self._waiting.closed.done() or until()
                )
                if line is not None:
                    self.answer(line)
                    return
            except EOFError:
                self.answer("deny")
                return
            except PolicyError as mistake:
                print(mistake, file=sys.stderr)

    def text(self, *, boxed: bool) -> str:
        way = "" if boxed else f"\nAnswer with: %sandbox answer {self._request.id} ANSWER"
        return phrases.request_text(self._request) + way

    def record(self) -> str:
        """Denies the request if it is still open."""
        outcome = settle(self._waiting, "deny")
        answer, folder = self._chosen
        return phrases.record_text(self._request, outcome, folder if answer == outcome else None)

    @contextmanager
    def card(self, origin: Origin, *, boxed: bool) -> Iterator[None]:
        with trusted_imports():
            from ..widgets.approval import ApprovalCard
            from ..widgets.clicks import on_message

        def clicked(content: Any) -> None:
            with suppress(PolicyError):
                self.answer(str(content.get("line")))

        card = ApprovalCard(self._request, f"{self.prompt} " if boxed else None)
        on_message(card, clicked)
        shown = CellDisplay(self._shell, origin, card.bundle(self.text(boxed=boxed)))
        try:
            yield
        finally:
            shown.update({"text/plain": self.record()})
            card.close()


class _Turn:
    def __init__(self) -> None:
        self.lock = threading.Lock()


class Prompter:
    inline = True

    def __init__(self, shell: "InteractiveShell") -> None:
        self._shell = shell
        self._origins: dict[str | None, Origin] = {}
        self._turns: WeakValueDictionary[str | None, _Turn] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._open: set[Pending] = set()

    def remember_cell(self, info: object = None) -> None:
        """Notes the running cell, since its jobs may ask long after it has ended."""
        if origin := current_origin(self._shell):
            kept = {"header": origin["header"], "content": {"allow_stdin": is_attended(origin)}}
            _origin.set(kept)
            for cell in (ambient.current_cell() if ambient.current_cell else None, None):
                self._origins.pop(cell, None)
                self._origins[cell] = kept
            if len(self._origins) > _REMEMBERED_CELLS:
                del self._origins[next(iter(self._origins))]

    def close(self) -> None:
        for waiting in list(self._open):
            waiting.answer("deny")

    def __call__(self, request: ApprovalRequest) -> str:
        if waiting := approvals.pending.get(request.id):
            self._open.add(waiting)
            try:
                if can_ask(self._shell):
                    ask_here(self._shell, waiting)
                else:
                    self._ask_elsewhere(waiting)
            finally:
                self._open.discard(waiting)
        # An answer, if there was one, has been sent already, with its folder.
        return "deny"

    def _ask_elsewhere(self, waiting: Pending) -> None:
        question, cell = _Question(self._shell, waiting), waiting.request.cell
        if kernel_of(self._shell) is None:
            if has_terminal():
                with self._turn(None, waiting):
                    self._ask_behind_terminal(question, waiting)
            return
        # Where the front end gives its cells no ids, the job's context may still know which one it was.
        origin = (cell and self._origins.get(cell)) or _origin.get(None) or self._origins.get(None)
        if origin is None or not is_attended(origin):
            return
        with self._turn(origin["header"]["msg_id"], waiting):
            if not waiting.closed.done():
                with question.card(origin, boxed=False):
                    waiting.closed.result()

    def _ask_behind_terminal(self, question: _Question, waiting: Pending) -> None:
        if waiting.closed.done():
            return
        print(question.text(boxed=False), flush=True)
        # A running cell may be waiting for this very command, and then no magic can be typed.
        if cell_is_running(self._shell):
            question.read(until=lambda: not cell_is_running(self._shell))
        waiting.closed.result()
        print(question.record(), flush=True)

    @contextmanager
    def _turn(self, cell: str | None, waiting: Pending) -> Iterator[None]:
        """Waits until the cell has no other question open, or until this one has closed."""
        with self._lock:
            turn = self._turns.setdefault(cell, _Turn())
        held = False
        try:
            while not (held or waiting.closed.done()):
                held = turn.lock.acquire(timeout=0.1)
            yield
        finally:
            if held:
                turn.lock.release()


def ask_here(shell: "InteractiveShell", waiting: Pending) -> None:
    """Asks in the running cell, where `can_ask` holds. An interrupt denies the request."""
    question = _Question(shell, waiting)
    if origin := current_origin(shell):
        with question.card(origin, boxed=True):
            question.read()
        return
    print(question.text(boxed=True))
    try:
        question.read()
    finally:
        print(question.record())
