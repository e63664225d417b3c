"""What Job Objects leave open, and which of that a user must accept before anything runs."""

from collections.abc import Collection

from ...policy.errors import SandboxUnavailableError
from ...policy.layout import SEALED
from ...policy.model import Ceiling
from ...policy.narrowing import contact_note, may_leave_sandbox
from ...policy.paths import WRITE
from ..base import Access

_MUST_BE_ACCEPTED = {
    "files": "commands can read and write all that you can. The file rules hold only for sandbox.files",
    "network": "commands can reach any host and port",
}
_ALWAYS = {
    "own-state": "commands can use Jupyter's secrets and ports, and change saved grants and the audit log",
    "signals": "commands can stop your other processes, the supervisor among them",
    "services": "what a command starts through a service, such as WMI, is outside its job and limits",
    "unread-commands": "text for cmd or PowerShell is not classified, so no capability is refused in it",
}
_ELSEWHERE = "To confine commands, run Jupyter in WSL2, or in a Podman container."


def _unenforced(access: Access) -> list[str]:
    layers = (access.files.base, *(cap for name, cap in access.files.caps.items() if name != SEALED))
    rules = (rule for layer in layers for rule in (*layer.rules.values(), *layer.marks.values()))
    network = access.network
    needed = {
        "files": any(rule.access != WRITE for rule in rules),
        "network": network.mode != "allow-all" or bool(network.caps),
    }
    return [name for name in _MUST_BE_ACCEPTED if needed[name]]


def gaps(access: Access) -> list[str]:
    found = {name: _MUST_BE_ACCEPTED[name] for name in _unenforced(access)} | _ALWAYS
    return [f"{name}: {text}" for name, text in found.items()]


def require_acceptance(
    access: Access, accepted: Collection[str], ceiling: Ceiling, *, notebook: bool
) -> None:
    names = _unenforced(access)
    if not may_leave_sandbox(ceiling):
        message = f"The operator's ceiling needs confinement, which Windows lacks. {_ELSEWHERE}"
        message += contact_note(ceiling)
    elif missing := [name for name in names if name not in accepted]:
        wanted = list(dict.fromkeys([*accepted, *names]))
        line = f"%sandbox set accept_gaps={','.join(wanted)}" if notebook else f"set accept_gaps={wanted!r}"
        message = (
            f"Windows can limit and stop commands, but cannot confine their {' and '.join(missing)}, "
            f"so these settings are refused. {_ELSEWHERE} To run them with all your own access: {line}"
        )
    else:
        return
    raise SandboxUnavailableError(message, tried={"windows": message})
