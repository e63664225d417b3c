"""Lays a policy over the facts of one host, giving the file rules of one command."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from .defaults import DEVICES, HARMLESS_IN_HOME
from .folding import for_this_system
from .model import ACCESSES, Ceiling, Policy, narrowed_policy
from .mounts import Mount, reaching_sources, with_sources
from .paths import (
    ANCHOR,
    DENY,
    EXPLICIT,
    HIDDEN,
    PROTECTED,
    READ,
    SHARED_TEMP,
    WRITE,
    FileRules,
    Layer,
    Rule,
    join,
    parent,
    within,
)

NARROWING = "narrowing"
CEILING = "ceiling"
SEALED = "sealed"
# Sealed, but opened in part to a preview, so no mount that all commands share may cover it.
UNMASKED = "unmasked"


@dataclass(frozen=True)
class Site:
    """Where things are on the host. Every path is real."""

    workspace: str
    homes: tuple[str, ...]
    temp: str
    output: str
    cache: str
    shared_temps: tuple[str, ...] = ()
    shares_temp: bool = False
    git_folders: tuple[str, ...] = ()
    strict_git: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()
    # What a grant may come to name by its spelling, so that no link may be put there.
    anchored: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    shared_memory: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    previews: tuple[str, ...] = ()
    # This product's state and Jupyter's secrets, which no mode, rule or grant opens.
    sealed: Mapping[str, int] = field(default_factory=dict)
    mounts: Mapping[str, Mount] = field(default_factory=dict)


def _each(paths: Iterable[str], access: int, source: str) -> dict[str, Rule]:
    return dict.fromkeys(paths, Rule(access, source))


def _explicit(paths: Mapping[str, str] | None) -> dict[str, Rule]:
    return {path: Rule(ACCESSES.index(access), EXPLICIT) for path, access in (paths or {}).items()}


def _scratch(site: Site) -> dict[str, Rule]:
    """What even a read-only command needs to write."""
    return (
        _each([*DEVICES, *site.gpus], WRITE, "device")
        | _each(site.shared_memory, WRITE, "temp")
        | _each([site.temp], WRITE, "temp")
    )


def _defaults(policy: Policy, site: Site) -> Layer:
    if policy.mode == "danger-full-access":
        return Layer({"/": Rule(WRITE, "mode")} | _explicit(policy.paths))
    open_host = policy.baseline == "read"
    rules = {"/": Rule(READ if open_host else DENY, "baseline"), "/dev": Rule(DENY, "device")}
    if not open_host:
        rules |= _each([*site.system, site.output], READ, "baseline")
    if site.shares_temp:
        rules |= _each(site.shared_temps, WRITE, "temp")
    elif open_host:
        rules |= _each(site.shared_temps, READ, SHARED_TEMP)
    rules |= _scratch(site)
    if policy.mode == "workspace-write":
        rules |= _each([site.cache], WRITE, "cache")
        rules |= _each([site.workspace, *site.git_folders], WRITE, "workspace")
    else:
        rules |= _each([site.workspace, *site.git_folders], READ, "mode")

    def dotted(path: str) -> bool:
        return parent(path) in site.homes and "/." in path[len(parent(path)) :]

    protected = [*site.protected, *(site.strict_git if policy.preset == "strict" else ())]
    marks = _each((join(home, name) for home in site.homes for name in HARMLESS_IN_HOME), WRITE, "harmless")
    marks |= _each((path for path in site.anchored if not dotted(path)), WRITE, ANCHOR)
    marks |= _each(protected, READ, PROTECTED) | _each(site.hidden, DENY, HIDDEN)
    for path in marks.keys() & rules.keys() - {site.workspace, "/"}:
        if marks[path].access < rules[path].access:
            rules[path] = marks[path]
    return Layer(rules | _explicit(policy.paths), marks, site.homes)


def _base(policy: Policy, site: Site) -> Layer:
    return with_sources(_defaults(policy, site), site.mounts, read_only=policy.mode == "read-only")


def _only(writable: Iterable[str], site: Site) -> dict[str, Rule]:
    """A cap that leaves writing to these paths and the scratch space. The workspace beats the temp folder."""
    rules = _each(site.shared_temps, WRITE, "temp") | _scratch(site) | {"/": Rule(READ, "cap")}
    writable = list(writable)
    for folder in (site.workspace, *site.git_folders):
        if not any(within(folder, path) for path in writable):
            rules[folder] = Rule(READ, "cap")
    return rules | _each(writable, WRITE, "cap")


def _narrowing(policy: Policy, narrower: Policy, site: Site) -> dict[str, Layer]:
    caps = {}
    reopened = _explicit(narrower.paths)
    top = {"/": Rule(WRITE, "cap")}
    both = narrowed_policy(policy, narrower)
    if both.mode != policy.mode == "danger-full-access":
        # The defaults that this mode had lifted come back, as a cap.
        caps["mode"] = _base(both, site)
    if narrower.mode == "read-only":
        top = _only([], site)
    if both.baseline != policy.baseline:
        kept = [site.workspace, site.cache, site.output, *site.git_folders, *site.system]
        kept += site.shared_temps if site.shares_temp else ()
        caps["baseline"] = Layer(
            {"/": Rule(DENY, "cap")} | _each(kept, WRITE, "cap") | _scratch(site) | reopened
        )
    if both.preset != policy.preset:
        top |= _each(site.strict_git, READ, "cap")
    if reopened or len(top) > 1:
        caps["paths"] = reaching_sources(Layer(top | reopened), site.mounts)
    return caps


def _ceiling(ceiling: Ceiling, site: Site) -> dict[str, Layer]:
    caps = {}
    # A variable can put the other shared temp folder anywhere.
    site = replace(site, shared_temps=site.shared_temps[:1])
    if ceiling.mode == "read-only":
        caps["mode"] = Layer(_only([], site))
    elif ceiling.writable is not None:
        caps["writable"] = Layer(_only([*ceiling.writable, site.cache], site))
    if ceiling.hidden:
        caps["hidden"] = Layer({"/": Rule(WRITE, "cap")} | _each(ceiling.hidden, DENY, "cap"))
    return {f"{CEILING} ({name})": layer for name, layer in caps.items()}


def file_rules(policy: Policy, narrowings: Iterable[Policy], ceiling: Ceiling, site: Site) -> FileRules:
    """`policy` has every field set. The paths in all the arguments are already real."""
    sealed = {"/": Rule(WRITE, SEALED)} | {path: Rule(access, SEALED) for path, access in site.sealed.items()}
    sealed |= _each(site.previews, DENY, UNMASKED)
    caps, so_far = {SEALED: Layer(sealed), **_ceiling(ceiling, site)}, policy
    for number, narrower in enumerate(narrowings):
        layers = _narrowing(so_far, narrower, site)
        caps |= {f"{NARROWING} ({name} {number})": layer for name, layer in layers.items()}
        so_far = narrowed_policy(so_far, narrower)
    if not so_far.gpu:
        caps["gpu"] = Layer({"/": Rule(WRITE, "cap")} | _each(site.gpus, DENY, "cap"))
    mounts = {point: str(mount.source) for point, mount in site.mounts.items()}
    return for_this_system(FileRules(_base(policy, site), caps, mounts=mounts))
