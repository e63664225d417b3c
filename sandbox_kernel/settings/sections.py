"""The `Sandbox` and `Ceiling` sections of a config file, as traits."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from traitlets import TraitType
from traitlets.config import Configurable

from ..policy import model
from ..policy.errors import PolicyError
from ..policy.hosts import canonical_host
from ..policy.units import parse_duration, parse_size
from .values import Settings

_Reader = Callable[[str, Any], object]

SMALLEST_AUDIT_LIMIT = 64 * 1024


class _Setting(TraitType[Any, Any]):
    """A trait that is checked by the same reader as an argument would be, so the errors are the same."""

    def __init__(self, read: _Reader, help: str) -> None:
        super().__init__(allow_none=True, help=help)
        self.tag(config=True)
        self._read = read

    def class_init(self, cls: Any, name: str | None) -> None:
        super().class_init(cls, name)
        self.default_value = None if self._read is _ceiling else getattr(Settings, name or "", None)

    def validate(self, obj: object, value: object) -> object:
        return self._read(self.name or "", value)


def _field_of(kind: type) -> _Reader:
    return lambda name, value: getattr(kind(**{name: value}), name)


_policy, _limit, _ceiling = map(_field_of, (model.Policy, model.Limits, model.Ceiling))


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise PolicyError(f"{name} cannot be {value!r}. Give some text, in quotes.", field=name)
    return value.strip()


def _names(name: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise PolicyError(f"{name} must be a list, such as [{value!r}].", field=name)
    return tuple(dict.fromkeys(_text(name, item) for item in value))


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        valid = ("True", "False")
        raise PolicyError(f"{name} cannot be {value!r}. Valid values: True, False.", field=name, valid=valid)
    return value


def _folder(name: str, value: object) -> str:
    text = model.path_text(name, value)
    for variable in re.findall(r"\$\{?(\w+)", text):
        if not os.environ.get(variable):
            raise PolicyError(
                f"{name} uses ${variable}, which is not set. Set it, or give a path.", field=name
            )
    path = os.path.expanduser(os.path.expandvars(text))
    if not os.path.isabs(path):
        raise PolicyError(
            f"{name} cannot be {value!r}. Give an absolute path, or one that starts with ~/.", field=name
        )
    return os.path.normpath(path)


def _audit_limit(name: str, value: object) -> int:
    if (size := parse_size(name, value)) < SMALLEST_AUDIT_LIMIT:
        raise PolicyError(f"{name} cannot be {value!r}. Give 64K or more, such as 50M.", field=name)
    return size


def _syslog(name: str, value: object) -> str | None:
    if isinstance(value, bool):
        return ("/var/run/syslog" if sys.platform == "darwin" else "/dev/log") if value else None
    text = value.strip() if isinstance(value, str) else ""
    if text.startswith("/"):
        return model.path_text(name, text)
    host, _, port = text.rpartition(":")
    if canonical_host(host) and re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536:
        return text
    raise PolicyError(
        f"{name} cannot be {value!r}. Give True, the path of a Unix socket, or host:port, such as "
        "logs.example.com:514.",
        field=name,
    )


class Sandbox(Configurable):
    """Defaults for every sandbox. None leaves the built-in default."""

    mode = _Setting(_policy, "What commands may write: read-only, workspace-write or danger-full-access.")
    network = _Setting(_policy, "What commands may connect to: deny, loopback or allow-all.")
    allow_hosts = _Setting(_policy, "Hosts that commands may reach when the network is loopback.")
    paths = _Setting(_policy, "Maps paths to deny, read or write. The deepest rule wins.")
    preset = _Setting(_policy, "How readily to ask: standard, or strict to ask before any change.")
    baseline = _Setting(_policy, "What is readable to start with: read (the host) or deny (system folders).")
    gpu = _Setting(_policy, "Whether commands may use GPU devices.")
    actions = _Setting(_policy, "Maps a capability, such as modify, to allow, ask or deny.")
    rules = _Setting(_policy, "Maps leading words, such as 'git push', to allow, ask or deny.")
    allow_unconfined = _Setting(_policy, "Whether a command may ask to run outside the sandbox.")

    wall_time = _Setting(_limit, "How long a command may run, such as 90s or 5m.")
    cpu_time = _Setting(_limit, "How much processor time a command's process tree may use.")
    memory = _Setting(_limit, "How much memory a command's process tree may use, such as 2G.")
    processes = _Setting(_limit, "How many processes a command may have at once.")

    backend = _Setting(_text, "The isolation mechanism. auto takes the first that passes a trial run.")
    backend_options = _Setting(model.text_options, "What that backend takes, such as an image.")
    require_full = _Setting(_switch, "Refuse to run if the backend has a gap that is not in accept_gaps.")
    accept_gaps = _Setting(_names, "Names of the gaps that require_full puts up with.")
    approval_timeout = _Setting(parse_duration, "How long a prompt waits before it counts as denied.")
    state_dir = _Setting(_folder, "The folder for saved grants and the audit log.")
    cache_dir = _Setting(_folder, "The folder for each workspace's package and compiler caches.")
    cache_limit = _Setting(parse_size, "The size of all workspaces' caches together.")
    audit_limit = _Setting(_audit_limit, "The size of all audit log files together.")
    audit_syslog = _Setting(_syslog, "Also send audit records here: True, a socket's path, or host:port.")
    output_limit = _Setting(parse_size, "How much of each output stream a result keeps, as head and tail.")
    spill_dir = _Setting(_folder, "Where longer output goes. None is the sandbox's private temporary folder.")
    spill_limit = _Setting(parse_size, "How much longer output one sandbox may keep there.")
    allow_output_scripts = _Setting(_switch, "Whether a locked kernel's output may run in the browser.")


class Ceiling(Configurable):
    """The most that anyone may have. None caps nothing."""

    mode = _Setting(_ceiling, "The widest file mode.")
    network = _Setting(_ceiling, "The widest network mode.")
    allow_hosts = _Setting(_ceiling, "The only hosts that may be allowed.")
    writable = _Setting(_ceiling, "The only paths under which writing may be allowed.")
    hidden = _Setting(_ceiling, "Paths that no command may read.")
    wall_time = _Setting(_limit, "The longest that a command may run.")
    cpu_time = _Setting(_limit, "The most processor time for a command.")
    memory = _Setting(_limit, "The most memory for a command.")
    processes = _Setting(_limit, "The most processes for a command.")
    approvals = _Setting(_ceiling, "The only kinds of approval that may be asked for.")
    allow_output_scripts = _Setting(_ceiling, "False keeps script out of every locked kernel's output.")
    contact = _Setting(_text, "Shown with a refusal, to say whom to ask for more.")


def take(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """Removes from `values`, and returns, those that are fields of the dataclass `kind`."""
    return {field.name: values.pop(field.name) for field in fields(kind) if field.name in values}
