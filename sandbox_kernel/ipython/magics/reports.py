"""`%sandbox explain`, `audit` and `doctor`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from ..._imports import trusted_imports
from ...policy.display import visible
from ...policy.units import parse_count
from ...supervisor import messages as m
from ...widgets.phrases import clip
from ..notebook import Notebook

_AUDIT_RECORDS = 20
_UNSHOWN = ("version", "time", "user", "event", "workspace", "sandbox")


def explain(notebook: Notebook, words: Sequence[str]) -> None:
    with trusted_imports():
        from ...api.explain import render

    request = m.Explain(notebook.command(words[0]))
    print(render(notebook.sandbox()._handle.ask(request, m.Explanation)).rstrip())


def doctor(notebook: Notebook, words: Sequence[str]) -> None:
    with trusted_imports():
        from ...api.doctor import examine, render

        print(render(examine()).rstrip())


def _fact(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(map(_fact, value.values()))
    if isinstance(value, list):
        return ", ".join(map(_fact, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _audit_line(record: dict[str, Any]) -> str:
    when = str(record.get("time"))
    with suppress(ValueError):
        when = f"{datetime.fromisoformat(when).astimezone():%Y-%m-%d %H:%M:%S}"
    facts = (
        f"{name}={clip(_fact(value), 200)}"
        for name, value in record.items()
        if name not in _UNSHOWN and value not in (None, "", [], {})
    )
    return visible(f"{when}  {record.get('event')!s:<9}  {'  '.join(facts)}", one_line=True)


def audit(notebook: Notebook, words: Sequence[str]) -> None:
    last = parse_count("N", words[0]) if words else _AUDIT_RECORDS
    records = notebook.sandbox()._handle.ask(m.ReadAudit(last), list[dict[str, Any]])
    print("\n".join(map(_audit_line, records)) or "The audit log has no record for this workspace.")
