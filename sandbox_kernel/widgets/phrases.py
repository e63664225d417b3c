"""The words of the cards, in both their forms. All that is untrusted goes through `visible`."""

import os
import re
import time

from ..policy.display import visible
from ..policy.grants import Need
from ..policy.hosts import ANY_PUBLIC_HOST
from ..policy.paths import within
from ..policy.units import format_duration
from ..supervisor.messages import ApprovalRequest

# In the order of the buttons.
ANSWER_LABELS = {
    "once": "Once",
    "session": "Until restart",
    "always": "Always",
    "any-host": "Any public host",
    "confined": "Run confined anyway",
    "deny": "Deny",
}
ANSWER_MEANINGS = {
    "once": "for this command only",
    "session": "until the kernel restarts",
    "always": "in this workspace, from now on",
    "any-host": "any public host, for this command",
    "confined": "run it inside the sandbox anyway",
    "deny": "refuse",
}
_VERBS = {
    "run": "run",
    "read": "read",
    "write": "write to",
    "host": "connect to",
    "socket": "connect to the socket",
    "secret": "read the secret",
    "unconfined": "run outside the sandbox",
}
_OUTCOMES = {
    "once": "Allowed once",
    "session": "Allowed until restart",
    "always": "Always allowed",
    "any-host": "Allowed any public host, once",
    "confined": "Kept in the sandbox",
    "deny": "Denied",
    "expired": "Denied, as nobody answered in time",
    "withdrawn": "No longer asked",
    "covered": "Allowed by another answer",
}


def _home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def short_path(path: str) -> str:
    if (home := _home()) != "/" and within(path, home):
        path = "~" + path[len(home) :]
    return visible(path, one_line=True)


def prose(text: str) -> str:
    """The supervisor's sentence, with its paths as short as the card's own."""
    return visible(re.sub(rf"(?<!\S){re.escape(_home())}/", "~/", text), one_line=True)


def clip(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room - 1]}…"


def need_parts(need: Need, command: str = "") -> tuple[str, str]:
    """A verb and its object. The object is empty if it would only repeat the command."""
    verb = _VERBS.get(need.kind, visible(need.kind, one_line=True))
    if need.kind in ("run", "unconfined") and need.target in (command, ""):
        return ("run this command" if need.kind == "run" else verb), ""
    if need == Need("host", ANY_PUBLIC_HOST):
        return "connect to any public host", ""
    return verb, short_path(need.target)


def need_text(need: Need, command: str = "") -> str:
    return " ".join(filter(None, need_parts(need, command)))


def offered(request: ApprovalRequest) -> list[str]:
    return [answer for answer in ANSWER_LABELS if answer in request.answers]


def lasting_labels(request: ApprovalRequest) -> str:
    return " and ".join(
        ANSWER_LABELS[answer] for answer in ("session", "always") if answer in request.answers
    )


def request_text(request: ApprovalRequest) -> str:
    # Every line of the command is marked, so that none can pass for one of ours.
    lines = ["[sandbox] A command needs your approval"]
    lines += (f"  | {line}" for line in visible(request.command).rstrip("\n").split("\n"))
    rows = [("Wants to", need_text(need, request.command)) for need in request.needs]
    rows += [("Why", prose(request.reason))]
    rows += [("Warning", prose(request.warning))]
    if request.expires is not None:
        rows.append(("Expires", f"in {format_duration(max(0, round(request.expires - time.time())))}"))
    rows += [(answer, ANSWER_MEANINGS[answer]) for answer in offered(request)]
    if lasting := " and ".join(answer for answer in ("session", "always") if answer in request.answers):
        rows.append(("Covers", request.covers and f"{prose(request.covers)} ({lasting})"))
    rows += [
        (f"Folder {number}", f"{short_path(folder)} (to allow all of it, add {number}: once {number})")
        for number, folder in enumerate(request.folders, start=1)
    ]
    return "\n".join(lines + [f"  {label + ':':<10}{text}" for label, text in rows if text])


def record_text(request: ApprovalRequest, outcome: str, folder: str | None = None) -> str:
    """The one line that a closed request leaves behind."""
    needs = [Need("write", folder) if folder and need.kind == "write" else need for need in request.needs]
    wants = ", ".join(need_text(need, request.command) for need in needs)
    command = clip(visible(request.command.strip(), one_line=True), 60)
    return f"[sandbox] {_OUTCOMES.get(outcome, outcome)}: {clip(wants, 200)} ({command})"


def request_fields(request: ApprovalRequest) -> dict[str, object]:
    """What the card and the panel both draw."""
    lasting = lasting_labels(request)
    return {
        "needs": [
            dict(zip(("verb", "target"), need_parts(need, request.command), strict=True))
            | {"kind": need.kind}
            for need in request.needs
        ],
        "reason": prose(request.reason),
        "warning": prose(request.warning),
        "lasting": lasting,
        "covers": prose(request.covers) if lasting else "",
        "folders": [short_path(folder) for folder in request.folders],
        "answers": [
            {"word": word, "label": ANSWER_LABELS[word], "meaning": ANSWER_MEANINGS[word]}
            for word in offered(request)
        ],
    }
