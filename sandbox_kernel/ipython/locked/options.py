"""The policy options of `install-kernel` and `run`, which reach the launcher as the same words."""

import argparse
from dataclasses import fields

from ...policy.errors import PolicyError
from ...policy.model import SCALES, Limits, Policy

# With full access, a cell could rewrite whatever runs unconfined next.
MODES = SCALES["mode"][:-1]
_SINGLE = {
    "mode": ("what may be written", MODES),
    "network": ("what may be connected to", SCALES["network"]),
    "preset": ("strict also asks before a shell command that may change something", SCALES["preset"]),
    "baseline": ("deny makes only system folders and the workspace readable", SCALES["baseline"]),
    "backend": ("the isolation mechanism", None),
    "memory": ("the most for the kernel, and for each shell command, such as 4G", None),
    "processes": ("the most for the kernel, and for each shell command", None),
    "wall_time": ("the longest that a shell command may run, such as 10m", None),
    "cpu_time": ("the most processor time for a shell command", None),
}
_REPEATED = {
    "allow_host": ("HOST", "allow this host, or a tool's hosts such as github"),
    "path": ("PATH=ACCESS", "deny, read or write, for a path that may be relative to the workspace"),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_policy_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("policy", "What is left out comes from the settings.")
    for name, (summary, choices) in _SINGLE.items():
        group.add_argument(_flag(name), choices=choices, help=summary)
    for name, (metavar, summary) in _REPEATED.items():
        group.add_argument(_flag(name), action="append", default=[], metavar=metavar, help=summary)


def as_words(options: argparse.Namespace) -> list[str]:
    given = [(name, getattr(options, name)) for name in _SINGLE]
    given += ((name, value) for name in _REPEATED for value in getattr(options, name))
    return [f"{_flag(name)}={value}" for name, value in given if value is not None]


def read_policy(options: argparse.Namespace, configured: Policy) -> Policy:
    """Paths add to the configured ones, so that naming one cannot drop a rule that denies another."""
    paths = dict(configured.paths or {})
    for rule in options.path:
        path, equals, access = rule.rpartition("=")
        if not equals:
            raise PolicyError(f"--path cannot be {rule!r}. Give PATH=ACCESS, as in data=read.", field="paths")
        paths[path] = access
    too_wide = configured.mode not in (None, *MODES)
    return Policy(
        mode=options.mode or (MODES[-1] if too_wide else None),
        network=options.network,
        preset=options.preset,
        baseline=options.baseline,
        allow_hosts=options.allow_host or None,
        paths=paths,
        allow_unconfined=False,
    )


def read_limits(options: argparse.Namespace) -> Limits:
    return Limits(**{field.name: getattr(options, field.name) for field in fields(Limits)})
