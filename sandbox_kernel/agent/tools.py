"""`sandbox.tools()`."""

import asyncio
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..api.arguments import check_callable, names
from ..api.mailbox import log_failure
from ..api.sandbox import Sandbox
from ..policy.errors import SandboxError, one_of, suggestion
from . import commands, files, shells, wording
from .calls import Call, Reply
from .definitions import Body, Definition
from .records import Record

Arguments = Mapping[str, Any] | str | None
Before = Callable[[str, dict[str, Any]], Mapping[str, Any] | None]
After = Callable[[str, dict[str, Any], Reply], Reply | None]

_BODIES: tuple[Body, ...] = (
    *(commands.run_command, commands.run_python, commands.list_processes, commands.process_stats),
    *(commands.wait_for_process, commands.read_process_output, commands.kill_process),
    *(files.read_file, files.write_file, files.edit_file, files.list_files, files.search_files),
    *(shells.open_shell, shells.shell_write, shells.shell_read, shells.shell_expect, shells.shell_signal),
)
_DEFINITIONS = {body.__name__: Definition(body) for body in _BODIES}
_SHOWN_TO_APPROVER = 2000


def _read(arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The arguments are not valid JSON ({error}). Send one JSON object.") from None
    if not isinstance(arguments, Mapping | None):
        raise ValueError(f"The arguments must be a JSON object; got {type(arguments).__name__}.")
    given = dict(arguments or {})
    return {str(key): os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in given.items()}


def _failure(error: Exception) -> Reply:
    if isinstance(error, files.Blocked):
        return {"error": wording.both_ends(error.args[0], 1000), "next": error.args[1]}
    text = (
        f"{error.filename}: {error.strerror}."
        if isinstance(error, OSError) and error.filename
        else str(error)
    )
    return {"error": wording.both_ends(text or type(error).__name__, 1000)}


def _hooked(hook: Callable[..., object], which: str, *given: object) -> dict[str, Any] | None:
    answer = hook(*given)
    if not isinstance(answer, Mapping | None):
        raise ValueError(f"The {which} hook returned {answer!r:.80}. It must return a dict or None.")
    return None if answer is None else dict(answer)


class Tools:
    """Iterating gives each tool as a typed function, and each is also an attribute."""

    def __init__(
        self, sandbox: Sandbox, only: Iterable[str] | None, before: Before | None, after: After | None
    ) -> None:
        check_callable(before=before, after=after)
        chosen = _DEFINITIONS if only is None else names("only", only)
        self._definitions = {name: _DEFINITIONS[one_of("only", name, _DEFINITIONS)] for name in chosen}
        self._sandbox, self._before, self._after = sandbox, before, after
        self._shells: dict[str, shells.Shell] = {}

    def __repr__(self) -> str:
        return f"<Tools of {self._sandbox.id}: {', '.join(self._definitions)}>"

    def __iter__(self) -> Iterator[Callable[..., Reply]]:
        return (definition.function(self.call) for definition in self._definitions.values())

    def __len__(self) -> int:
        return len(self._definitions)

    def __getattr__(self, name: str) -> Callable[..., Reply]:
        if name.startswith("_") or name not in self._definitions:
            raise AttributeError(f"There is no tool {name!r} here.")
        return self._definitions[name].function(self.call)

    def __dir__(self) -> list[str]:
        return ["acall", "call", "schemas", *self._definitions]

    def schemas(self, format: str = "openai") -> list[dict[str, Any]]:
        """The `tools` argument of OpenAI's Chat Completions API or of Anthropic's Messages API."""
        is_openai = one_of("format", format, ("openai", "anthropic")) == "openai"
        key = "parameters" if is_openai else "input_schema"
        tools = [
            {"name": tool.name, "description": tool.description, key: json.loads(json.dumps(tool.schema()))}
            for tool in self._definitions.values()
        ]
        return [{"type": "function", "function": tool} for tool in tools] if is_openai else tools

    def call(self, name: str, arguments: Arguments = None) -> Reply:
        """`arguments` may be JSON text. A call that is bad or refused returns a dict with `error`."""
        try:
            self._call(name, arguments, None).send(None)
        except StopIteration as returned:
            result: Reply = returned.value
            return result
        raise RuntimeError("A blocking tool call was suspended.")

    async def acall(self, name: str, arguments: Arguments = None) -> Reply:
        """Cancelling it ends the command that it waits for, or takes it out of a file's queue."""
        return await self._call(name, arguments, asyncio.get_running_loop())

    async def _call(self, name: object, raw: Arguments, loop: asyncio.AbstractEventLoop | None) -> Reply:
        name, arguments, problem = str(name)[:100], dict[str, Any](), None
        try:
            arguments = _read(raw)
            if name not in self._definitions:
                near, known = suggestion(name, self._definitions), ", ".join(self._definitions)
                raise ValueError(f"There is no tool {name!r}.{near} Tools: {known}.")
            self._definitions[name].checked(arguments)
            if self._before and (changed := _hooked(self._before, "before", name, arguments)) is not None:
                arguments = _read(changed)
        except Exception as error:
            problem = error
        call = Call(self._sandbox, self._shells, wording.call_text(name, arguments, _SHOWN_TO_APPROVER), loop)
        record = Record(self._sandbox, name, arguments)
        result: Reply = {"error": "The call was cancelled."}
        try:
            result = wording.json_ready(await self._perform(call, record, problem))
            if self._after:
                result = self._reviewed(self._after, name, arguments, result)
            return result
        finally:
            call.mailbox.release()
            record.close(result)

    async def _perform(self, call: Call, record: Record, problem: Exception | None) -> Reply:
        try:
            await record.open(call)
            if problem:
                return _failure(problem)
            definition = self._definitions[record.name]
            return await definition.body(call, **definition.checked(record.arguments))
        except (SandboxError, OSError, ValueError, files.Blocked) as error:
            return _failure(error)

    @staticmethod
    def _reviewed(after: After, name: str, arguments: dict[str, Any], result: Reply) -> Reply:
        try:
            return (
                result if (changed := _hooked(after, "after", name, arguments, result)) is None else changed
            )
        except Exception:
            # The hook may be there to censor, so neither the result nor the error's text goes out.
            log_failure("The after hook failed")
            return {"error": "The call was made, but its result is withheld because the after hook failed."}
