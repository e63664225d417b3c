"""Everything that is settled about a command before it starts."""

import glob
import os
import shlex
import sys
from dataclasses import dataclass
from itertools import islice

from ..backends.base import Access
from ..backends.system import cannot_rise
from ..policy.advice import remedy, setting_remedy
from ..policy.decide import Decision, Facts, decide, is_bound_to, kinds_of, part_text
from ..policy.grants import Grant, Need
from ..policy.hosts import ANY_PUBLIC_HOST
from ..policy.model import Policy
from ..policy.narrowing import contact_note, may_leave_sandbox
from ..policy.paths import PROTECTED, WRITE, lineage, within
from ..policy.shell import Classification, Part, classify
from . import installers
from .allowing import verdict_on
from .command_env import is_exposed, outside_env
from .grants import Grants
from .links import absolute
from .messages import Command, ExplainedPart, Explanation
from .rulebook import Rulebook
from .site import moved_by_variables

_SHELLS = ("bash", "sh", "dash", "zsh", "ksh")
_MAX_SECRETS = 20
_BASELINES: dict[str | None, str] = {
    "read": "the host, less the hidden paths",
    "deny": "system folders and the workspace",
}


@dataclass(frozen=True)
class Admission:
    text: str
    argv: list[str]
    cwd: str
    classification: Classification
    kinds: frozenset[str]
    grants: list[Grant]
    access: Access
    decision: Decision
    # The line that would lift a refusal, or spare the prompt.
    hint: str
    installs_for_others: bool


def _texts(command: Command) -> tuple[str, list[str], str | list[str]]:
    """What is shown, what is run, and what is classified."""
    if isinstance(command.command, str):
        return command.command, [command.shell, "-c", command.command], command.command
    argv, line = command.command, shlex.join(command.command)
    if command.script is None:
        return line, argv, argv
    options = "".join(word for word in argv[1:] if word.startswith("-") and not word.startswith("--"))
    reads_script = len(argv) == 1 or (argv[1].startswith("-") and "c" not in options)
    if argv[0] in (*_SHELLS, *(f"{folder}/{shell}" for folder in ("/bin", "/usr/bin") for shell in _SHELLS)):
        if len(argv) == 1:
            return command.script, argv, command.script
        if reads_script and all(word.startswith("-") or word == "pipefail" for word in argv[1:]):
            return f"#!{line}\n{command.script}", argv, f"#\n{command.script}"
    # The script is whatever the program makes of its input, and a here-document says just that.
    mark = "SCRIPT"
    while mark in command.script:
        mark += "_"
    text = f"{line} <<'{mark}'\n{command.script.removesuffix(chr(10))}\n{mark}"
    return text, argv, text


class _Inquiry:
    """Finds out what one command's parts lack."""

    def __init__(
        self, rulebook: Rulebook, command: Command, cwd: str, access: Access, parts: tuple[Part, ...]
    ):
        self._rulebook, self._env, self._cwd, self._access = rulebook, command.env, cwd, access
        self._environ = rulebook.environ(command.owner_env or command.env)
        self._most_matches = 0 if command.from_guest else _MAX_SECRETS
        # After these, the variables that we see no longer say which environment is meant.
        self._switches = any(part.program in ("source", ".") or "activate" in part.leading for part in parts)

    def can_succeed_outside(self, part: Part) -> bool:
        word = part.words[0]
        program = installers.which(word, outside_env(self._env, self._cwd, self._access), "/")
        trusted = program and os.path.exists(program) and not is_exposed(program, self._access)
        if not part.elevated and (not trusted or ("/" in word and not word.startswith("/"))):
            return False
        if os.geteuid() == 0:
            return True
        return not (part.needs_root or (part.route == "privilege" and cannot_rise()))

    def lacks(self, part: Part) -> list[Need]:
        needs = self._askable(self._secrets(part))
        if part.install:
            writes = self._askable(self._environment(part))
            needs += [*writes, *self._askable(self._network(part, asking_anyway=bool(writes)))]
        return needs

    def _askable(self, needs: list[Need]) -> list[Need]:
        return [need for need in dict.fromkeys(needs) if verdict_on(need, self._access).action == "ask"]

    def _secrets(self, part: Part) -> list[Need]:
        surveyor, needs = self._rulebook.surveyor, list[Need]()
        logging_in = bool({"login", "logout", "configure"} & set(part.leading[1:3]))
        for secret in part.secrets:
            moved = moved_by_variables(secret, self._environ)
            path = absolute(moved, home=surveyor.home, base=self._cwd)
            matches = islice(glob.iglob(path), self._most_matches)
            found = [path] if logging_in or os.path.exists(path) else matches
            real = (surveyor.real(match) for match in found)
            needs += (Need("write" if logging_in else "read", match) for match in real)
        return needs

    def install_folder(self, part: Part) -> str | None:
        own = self._rulebook.setup.owner.environments[:2]
        folder = None if self._switches else installers.install_folder(part, self._env, self._cwd, own[::-1])
        return folder and self._rulebook.surveyor.real(folder, self._cwd)

    def installs_for_others(self, part: Part) -> bool:
        """Whether it changes a place that commands cannot write as a matter of course."""
        folder = self.install_folder(part)
        return bool(folder and self._access.files.check(folder, WRITE).source not in ("workspace", "temp"))

    def _environment(self, part: Part) -> list[Need]:
        root, files = self.install_folder(part), self._access.files
        if not root:
            return []
        existing = next(step for step in lineage(root) if os.path.exists(step))
        if (
            root == "/"
            or any(within(home, root) for home in files.base.dotted)
            or not os.access(existing, os.W_OK)
        ):
            return []
        inside = (point for point in sorted(files.points) if within(point, root) and point != root)
        guarded = (point for point in inside if files.check(point, WRITE).source == PROTECTED)
        workspace = self._rulebook.setup.workspace
        return [Need("write", path) for path in (root, *(() if within(workspace, root) else guarded))]

    def _network(self, part: Part, *, asking_anyway: bool) -> list[Need]:
        """An installer that may well need no network is left to ask if and when it connects."""
        if not (part.install and part.install.network):
            return []
        if not asking_anyway and (
            self._rulebook.policy.allow_hosts or not installers.names_packages(part, self._cwd)
        ):
            return []
        return installer_hosts(part, self._env)


def installer_hosts(part: Part, env: dict[str, str]) -> list[Need]:
    return [Need("host", host) for host in (ANY_PUBLIC_HOST, *installers.mirrors(part, env))]


def admit(command: Command, rulebook: Rulebook, grants: Grants) -> Admission:
    """Raises `PolicyError` if the command's own settings are wider than the sandbox's."""
    setup, narrower = rulebook.setup, command.policy or Policy()
    text, argv, judged = _texts(command)
    base = setup.cwd or setup.workspace
    cwd = absolute(command.cwd or ".", home=rulebook.surveyor.home, base=base).removesuffix("/.")
    if sys.platform == "win32":
        from ..backends.windows.command_line import chosen_shell, shell_argv
        from ..policy.shell.windows import classify_on_windows

        if isinstance(command.command, str):
            argv = shell_argv(chosen_shell(setup.backend_options), command.command)
        classification = classify_on_windows(judged)
    else:
        classification = classify(judged, home=rulebook.surveyor.home, cwd=cwd)
    kinds = kinds_of(classification)
    held = [grant for grant in grants.current() if is_bound_to(grant.bound_to, kinds)]
    access = rulebook.access(command.owner_env or command.env, narrower, held)
    inquiry = _Inquiry(rulebook, command, cwd, access, classification.parts)

    def lacks(part: Part) -> list[Need]:
        return [need for need in inquiry.lacks(part) if grants.may_be_given(need.kind)]

    runs = {grant.target for grant in held if grant.kind == "run"}
    if narrower == Policy() and (rulebook.effective.rules or {}).get(" ".join(text.split())) == "allow":
        runs.add(text)
    decision = decide(
        classification,
        rulebook.policy,
        (*rulebook.narrowings, narrower),
        Facts(text, runs, inquiry.can_succeed_outside, lacks),
    )
    barred = decision.setting.startswith("allow_unconfined") and not may_leave_sandbox(rulebook.ceiling)
    if barred or not all(grants.may_be_given(need.kind) for need in decision.needs):
        reason = f"{decision.reason}. The operator's ceiling does not allow asking."
        reason += contact_note(rulebook.ceiling)
        decision = Decision("refuse", reason, program=decision.program)
    hint = ""
    if decision.setting and not setup.parent:
        hint = setting_remedy(decision.setting, notebook=setup.notebook)
    elif decision.needs and decision.needs[0].kind != "unconfined":
        hint = remedy(decision.needs, notebook=setup.notebook)
    installs = any(map(inquiry.installs_for_others, classification.parts))
    return Admission(text, argv, cwd, classification, kinds, held, access, decision, hint, installs)


def explain(admission: Admission, rulebook: Rulebook) -> Explanation:
    files, network, decision = admission.access.files, admission.access.network, admission.decision
    roots = (point for point in sorted(files.points) if not within(point, "/dev"))
    writable = [point for point in roots if files.check(point, WRITE)[::2] == ("allow", point)]
    hosts = ", ".join(map(str, network.allowed))
    return Explanation(
        capability=admission.classification.capability,
        parts=[ExplainedPart(part_text(p), p.capability, p.reason) for p in admission.classification.parts],
        action=decision.action,  # type: ignore[arg-type]
        rule=decision.reason,
        needs=decision.needs,
        hint=admission.hint,
        access=[
            f"reads: {_BASELINES[rulebook.effective.baseline]}",
            f"writes: {', '.join(writable)}",
            f"network: {network.mode}" + (f", and {hosts}" if hosts and network.mode == "loopback" else ""),
        ],
    )
