"""One command's whole profile, as plain data."""

from collections.abc import Iterable

from ..base import Access
from .file_rules import file_rules
from .language import Form, Text, allow, deny, literal, named, tagged, where
from .network_rules import closing, network_rules

VERSION: Form = ("version", "1")

# Users and groups, the log, notifications, the temp folder's name, and the network's settings.
_SERVICES = (
    *("com.apple.system.opendirectoryd.libinfo", "com.apple.system.opendirectoryd.membership"),
    *("com.apple.logd", "com.apple.system.logger", "com.apple.system.notification_center"),
    *(
        "com.apple.bsd.dirhelper",
        "com.apple.SystemConfiguration.configd",
        "com.apple.PowerManagement.control",
    ),
)
# Not all of `kern.`, which also gives out the variables of other processes.
_SYSCTL_PREFIXES = (
    *("hw.", "machdep.", "vm.", "sysctl.", "net.routetable.", "security.mac.", "kern.os", "kern.max"),
    *("kern.ipc.", "kern.sysv.", "kern.tcsm_", "kern.proc.pid.", "kern.proc.pgrp.", "kern.proc.all"),
)
_SYSCTLS = (
    *("kern.argmax", "kern.bootargs", "kern.boottime", "kern.clockrate", "kern.hostname", "kern.ngroups"),
    *("kern.secure_kernel", "kern.usrstack64", "kern.version", "kern.willshutdown"),
)
_OWN_PROCESSES: tuple[Form, ...] = (("target", "self"), ("target", "same-sandbox"))

_BASE: tuple[Form, ...] = (
    deny("default"),
    # These would have an unconfined program run the command's code.
    deny("lsopen appleevent-send"),
    # `(deny default)` leaves the next four open.
    deny("nvram*"),
    deny("process-info*"),
    deny("mach-lookup", ("xpc-service-name-prefix", Text(""))),
    # F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
    deny("system-fcntl", ("fcntl-command", "80", "110")),
    allow("process-exec process-fork"),
    allow("signal", *_OWN_PROCESSES),
    allow("process-info*", *_OWN_PROCESSES),
    allow("mach-lookup", *named("global-name", _SERVICES)),
    allow("sysctl-read", *named("sysctl-name-prefix", _SYSCTL_PREFIXES), *named("sysctl-name", _SYSCTLS)),
    # Java and Node read these by writing.
    allow("sysctl-write", *named("sysctl-name", ("kern.grade_cputype", "kern.tcsm_enable"))),
    allow("ipc-posix-sem ipc-posix-shm ipc-sysv*"),
    allow("iokit-open", ("iokit-registry-entry-class", Text("RootDomainUserClient"))),
)


def plan(access: Access, workspace: str) -> list[Form]:
    """What all commands with this access share."""
    return [VERSION, *_BASE, *file_rules(access.files), *network_rules(access, workspace)]


def for_launch(rules: list[Form], terminal: str | None, closed_ports: Iterable[int]) -> list[Form]:
    own = where(allow("file-read* file-write*"), map(literal, filter(None, [terminal])))
    return [*rules, *own, *closing(closed_ports)]


def for_command(rules: Iterable[Form], tag: str) -> list[Form]:
    """No service has these names. Asking whether a process may look them up tells whose it is."""
    mark = [
        allow("mach-lookup", ("global-name", Text(tag))),
        deny("mach-lookup", ("global-name", Text(f"{tag}.not"))),
    ]
    return [*tagged(rules, tag), *mark]
