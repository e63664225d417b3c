"""A tool's one definition, its function, gives its schema, its checks and its Python signature."""

import inspect
import re
from collections.abc import Callable, Coroutine, Mapping
from functools import cached_property
from typing import Annotated, Any, get_type_hints

import msgspec

from ..policy.errors import suggestion
from .calls import Reply

Body = Callable[..., Coroutine[None, None, Reply]]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Pause = Annotated[float, msgspec.Meta(ge=0, le=86_400)]
Offset = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]

# The arguments that several tools share. A docstring's `Args` describes the rest.
_SHARED = {
    "request_access": "More access to ask the user for, after a block: write:PATH, read:PATH or host:NAME.",
    "reason": "Why request_access is needed, in one sentence for the user.",
    "cwd": "The folder to run in, relative to the workspace.",
    "background": "Return at once with a process_id, and run with no timeout.",
    "process_id": "From a command's result, or from list_processes.",
    "shell_id": "From open_shell.",
    "encoding": "Only for a file that is not UTF-8 and has no byte-order mark.",
}


class Definition:
    def __init__(self, body: Body) -> None:
        self.name, self.body = body.__name__, body
        summary, _, listed = (inspect.getdoc(body) or "").partition("\n\nArgs:\n")
        self.description = " ".join(summary.split())
        self._parameters = list(inspect.signature(body).parameters.values())[1:]
        described = _SHARED | dict(re.findall(r"^ +(\w+): (.*)", listed, re.MULTILINE))
        self._help = {parameter.name: described[parameter.name] for parameter in self._parameters}

    @cached_property
    def _struct(self) -> type[msgspec.Struct]:
        fields = [
            (p.name, p.annotation, msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in self._parameters
        ]
        return msgspec.defstruct(self.name, fields, forbid_unknown_fields=True)

    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = msgspec.json.schema(self._struct)["$defs"][self.name]
        del schema["title"]
        for name, field in schema["properties"].items():
            field["description"] = self._help[name]
            if "enum" in field:
                field["type"] = "string"
        return schema

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Takes the slips that models make and that have one meaning: null, "30" for 30, and 3 for "3"."""
        given = {
            name: str(value) if name in ("process_id", "shell_id") and type(value) is int else value
            for name, value in arguments.items()
            if value is not None
        }
        valid = f"{self.name} takes: {', '.join(self._help) or 'nothing'}."
        for name in given.keys() - self._help.keys():
            raise ValueError(f"There is no argument {name!r:.80}.{suggestion(name, self._help)} {valid}")
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self._struct, strict=False))
        except msgspec.ValidationError as error:
            raise ValueError(f"{str(error).replace('`$.', '`')[:200]}. {valid}") from None

    def function(self, call: Callable[[str, dict[str, Any]], Reply]) -> Callable[..., Reply]:
        """Agent frameworks read its signature, its annotations and its docstring."""
        hints = get_type_hints(self.body)
        signature = inspect.Signature(
            [p.replace(annotation=hints[p.name]) for p in self._parameters], return_annotation=Reply
        )

        def tool(*positional: object, **named: object) -> Reply:
            return call(self.name, dict(signature.bind(*positional, **named).arguments))

        listed = "".join(f"\n    {name}: {text}" for name, text in self._help.items())
        tool.__name__ = tool.__qualname__ = self.name
        tool.__doc__ = self.description + (f"\n\nArgs:{listed}" if listed else "")
        tool.__annotations__ = {name: hints[name] for name in self._help} | {"return": Reply}
        tool.__signature__ = signature  # type: ignore[attr-defined]
        return tool
