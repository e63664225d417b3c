"""The magics for running commands and their open requests."""

import signal
import sys
from collections.abc import Sequence

from ..._imports import trusted_imports
from ..._posix import SIGKILL
from ...api import approvals
from ...api.process import Process, signal_number
from ...policy.results import Result
from ...policy.units import format_duration
from ...supervisor import messages as m
from ...widgets import phrases
from ..notebook import Notebook
from ..prompts import ask_here, read_answer, settle
from ..stdin import can_ask
from .words import mistake


def records(notebook: Notebook) -> list[m.ProcessInfo]:
    return notebook.sandbox()._handle.ask(m.ListProcesses(), list[m.ProcessInfo])


def _process(notebook: Notebook, id: str) -> Process:
    try:
        return notebook.sandbox().process(id)
    except KeyError:
        owners = [record.id for record in records(notebook) if str(record.pid) == id]
        advice = f"That is the pid of command {owners[0]}." if owners else "%sandbox ps lists them."
        raise mistake(f"No command has the id {id!r}. {advice}") from None


def _ending(process: Process, result: Result) -> str:
    code = result.exit_code
    how = f"exit code {code}" if code >= 0 else f"signal {_signal_name(-code)}"
    took = format_duration(result.usage.wall_time)
    return f"Command {process.id} ended after {took}: {result.outcome}, {how}."


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), str(number))


def ps(notebook: Notebook, words: Sequence[str]) -> None:
    with trusted_imports():
        from ...widgets.table import process_table

    print(process_table(records(notebook)))


def top(notebook: Notebook, words: Sequence[str]) -> None:
    with trusted_imports():
        from ..live import show_top

    show_top(notebook)


def logs(notebook: Notebook, words: Sequence[str]) -> None:
    process = _process(notebook, words[0])
    result = process._job.snapshot()
    if not (result.stdout or result.stderr):
        print(f"Command {process.id} has no output{' yet' * (process.status == 'running')}.")
    for text, stream in ((result.stdout, sys.stdout), (result.stderr, sys.stderr)):
        if text:
            print(text, end="" if text.endswith("\n") else "\n", file=stream, flush=True)
    if result.truncated and result.output_path and result.output_path not in result.stderr:
        print(f"[sandbox] The whole output is in {result.output_path}", file=sys.stderr)


def wait(notebook: Notebook, words: Sequence[str]) -> None:
    process = _process(notebook, words[0])
    try:
        while not process._job.ended.wait(0.1):
            # While this cell waits, `%sandbox answer` cannot run.
            for waiting in list(approvals.pending.values()):
                if waiting.request.process_id == process.id and can_ask(notebook.shell):
                    ask_here(notebook.shell, waiting)
    except KeyboardInterrupt:
        print(f"Stopped waiting. To end the command: %sandbox kill {process.id}", file=sys.stderr)
        raise KeyboardInterrupt from None
    print(_ending(process, process.wait()))


def kill(notebook: Notebook, words: Sequence[str]) -> None:
    id, name = words[0], words[1] if words[1:] else "KILL"
    if id.startswith("-") and words[1:]:
        id, name = name, id
    number, process = signal_number(name.removeprefix("-")), _process(notebook, id)
    if process.status != "running":
        print(f"Command {process.id} had already ended.")
        return
    process.kill(number)
    if number == SIGKILL:
        print(_ending(process, process.wait()))
    else:
        print(f"Sent {_signal_name(number)} to command {process.id} and all that it started.")


def requests(notebook: Notebook, words: Sequence[str]) -> None:
    texts = [
        f"{phrases.request_text(waiting.request)}\nAnswer with: %sandbox answer {id} ANSWER"
        for id, waiting in list(approvals.pending.items())
    ]
    print("\n\n".join(texts) or "No request is waiting for an answer.")


def answer(notebook: Notebook, words: Sequence[str]) -> None:
    if (waiting := approvals.pending.get(words[0])) is None:
        raise mistake(f"No open request has the id {words[0]!r}. %sandbox requests lists them.")
    word, folder = read_answer(waiting.request, " ".join(words[1:]))
    outcome = settle(waiting, word, folder)
    print(phrases.record_text(waiting.request, outcome, folder if outcome == word else None))
