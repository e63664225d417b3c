"""Looks up where things are on this host, for the policy to be laid over."""

import glob
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.machinery import all_suffixes
from typing import NamedTuple

from .._posix import account
from ..backends.system import program_of_parent
from ..policy import defaults
from ..policy.errors import PolicyError
from ..policy.layout import Site
from ..policy.paths import DENY, READ, WRITE, lineage, parent, within
from ..policy.profiles import PROFILES, Profile
from . import git
from .links import Resolver, absolute, is_absolute, real_path
from .messages import Setup
from .mounting import resolve_mounts
from .scratch import is_private, usual_roots
from .stores import other_stores

# Variables that tell unconfined programs where to find code or settings.
_STEERING_VARIABLES = (
    *("PATH", "IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_CONFIG_PATH", "JUPYTER_DATA_DIR", "JUPYTER_PATH"),
    *("XDG_CONFIG_HOME", "PYTHONSTARTUP", "BASH_ENV", "ZDOTDIR", "GIT_CONFIG_GLOBAL", "LD_LIBRARY_PATH"),
)
_MOVED_BY = {
    "~/.cache/huggingface": "HF_HOME",
    "~/.cache/torch": "TORCH_HOME",
    "~/.cache": "XDG_CACHE_HOME",
    "~/.config": "XDG_CONFIG_HOME",
    "~/.docker": "DOCKER_CONFIG",
}
_VARIABLES = (
    *(*_STEERING_VARIABLES, *defaults.CREDENTIAL_VARIABLES, *_MOVED_BY.values()),
    *(name for profile in PROFILES.values() for name in profile.cache_variables),
)
_COMMON_FOLDERS = (".cache", ".local", "share")


class Folders(NamedTuple):
    """A sandbox's own folders, and the `roots` in which other sandboxes keep theirs."""

    temp: str
    output: str
    cache: str
    roots: tuple[str, ...]

    @property
    def previews(self) -> str:
        return f"{parent(self.temp)}/previews"


def _named_by(environ: Mapping[str, str], variables: Iterable[str]) -> list[str]:
    return [
        path for name in variables for path in environ.get(name, "").split(os.pathsep) if is_absolute(path)
    ]


def _server_environment() -> list[str]:
    """The Python environment of the program that started our owner, such as a Jupyter server."""
    prefix = parent(parent(program := program_of_parent(os.getppid())))
    marks = (f"{prefix}/{name}" for name in ("pyvenv.cfg", "conda-meta"))
    return [prefix] if program.startswith("/") and any(map(os.path.exists, marks)) else []


def moved_by_variables(path: str, environ: Mapping[str, str]) -> str:
    """Where the variables put a tool's file that is usually at this place in the home."""
    for usual, variable in _MOVED_BY.items():
        if within(path, usual) and is_absolute(environ.get(variable, "")):
            return environ[variable] + path[len(usual) :]
    return path


class Surveyor:
    def __init__(self, setup: Setup, folders: Folders, git_folders: tuple[str, ...]) -> None:
        self._setup, self._folders, self._git_folders = setup, folders, git_folders
        self.home = real_path(setup.owner.home)
        self.mounts, self._mount_links = resolve_mounts(setup, self.home)
        self.sources = {point: str(mount.source) for point, mount in self.mounts.items()}
        self._homes = [self.home]
        if (listed := account()[1]) is not None and os.path.isdir(listed := real_path(listed)):
            self._homes += [listed] if listed not in (self.home, "/") else []
        self._environments = [*setup.owner.environments, *_server_environment()]
        self._hidden = [f"{home}{path[1:]}" for home in self._homes for path in defaults.HIDDEN_IN_HOME]
        self._hidden += (path for path in defaults.HIDDEN_ON_HOST if os.access(path, os.R_OK))
        self._in_homes = [f"{home}{path[1:]}" for home in self._homes for path in defaults.PROTECTED_IN_HOME]
        modules = (name + suffix for name in defaults.PROTECTED_MODULES for suffix in ("", *all_suffixes()))
        self._in_workspace = [
            f"{setup.workspace}/{name}" for name in (*defaults.PROTECTED_IN_WORKSPACE, *modules)
        ]
        temps = Resolver().real(["/tmp", setup.owner.temp] if setup.notebook else ["/tmp"])
        self._temps = tuple(path for path in temps if path != "/" and path not in self._homes)
        self._last: tuple[object, Resolver, Site] | None = None
        self._gpus: tuple[int, tuple[str, ...]] = (0, ())

    @property
    def homes(self) -> list[str]:
        """That of `$HOME`, and last that of the account, which no variable moves."""
        return self._homes

    def in_environment(self, path: str) -> bool:
        return any(within(path, folder) for folder in Resolver().real(self._environments))

    def real(self, path: str, base: str | None = None) -> str:
        spelled = absolute(path, home=self.home, base=base or self._setup.workspace)
        return Resolver(self.sources).trace(spelled)[0]

    def existing(self, path: str) -> str | None:
        """The real path, if anything is there."""
        if not (self.sources or os.path.exists(absolute(path, home=self.home, base=self._setup.workspace))):
            return None
        return real if os.path.exists(real := self.real(path)) else None

    def profile_caches(self, profile: Profile, environ: Mapping[str, str]) -> list[str]:
        """Commands cannot put a link at these places, but may have where they always write."""
        resolver, open_folders = Resolver(), (self._setup.workspace, *self._temps)
        traces = map(resolver.trace, self._spelled_caches(profile, environ))
        own = (
            real
            for real, links in traces
            if not any(within(parent(link), f) for link in links for f in open_folders if f != self.home)
        )
        return list(dict.fromkeys(own))

    def _spelled_caches(self, profile: Profile, environ: Mapping[str, str]) -> list[str]:
        moved = (
            absolute(moved_by_variables(path, environ), home=self.home, base="/") for path in profile.caches
        )
        return [*moved, *_named_by(environ, profile.cache_variables)]

    def profile_at(self, path: str, environ: Mapping[str, str]) -> Profile | None:
        """The one tool whose cache holds this path, or lies beneath it in a folder of the tool's own."""
        for profile in PROFILES.values():
            for cache in self.profile_caches(profile, environ):
                own = not (os.path.exists(path) or os.path.basename(path) in _COMMON_FOLDERS)
                if within(path, cache) or (own and within(cache, path)):
                    return profile
        return None

    def _find_gpus(self) -> tuple[str, ...]:
        if sys.platform != "win32" and (changed := os.stat("/dev").st_mtime_ns) != self._gpus[0]:
            self._gpus = (
                changed,
                tuple(sorted(path for name in defaults.GPU_DEVICES for path in glob.glob(name))),
            )
        return self._gpus[1]

    def _dot_links(self) -> list[str]:
        found: list[str] = []
        for home in self._homes:
            with suppress(OSError), os.scandir(home) as entries:
                found += (entry.path for entry in entries if entry.name[0] == "." and entry.is_symlink())
        return sorted(found)

    def _sealed(self, resolver: Resolver, other_roots: list[str], stores: list[str]) -> dict[str, int]:
        setup, folders = self._setup, self._folders
        secret = [setup.storage.state_dir, *setup.owner.secrets, *stores, *defaults.ALIASES]
        roots = resolver.real([*folders.roots, *other_roots])
        fixed = [setup.storage.cache_dir, *setup.owner.config_files]
        sealed = dict.fromkeys([*resolver.real(fixed), *resolver.links([*secret, *fixed])], READ)
        sealed |= dict.fromkeys([*resolver.real(secret), *roots], DENY)
        if setup.origin and setup.origin.private:
            sealed[setup.workspace] = WRITE
        elif holder := next((path for path in resolver.real(secret) if within(setup.workspace, path)), None):
            raise PolicyError(
                f"The workspace lies in {holder}, which is closed to commands. Choose another folder.",
                field="workspace",
            )
        if any(within(setup.workspace, root) and setup.workspace != root for root in roots):
            sealed[setup.workspace] = WRITE
        return sealed | {folders.output: READ, folders.temp: WRITE, folders.cache: WRITE}

    def survey(self, environ: Mapping[str, str], pinned: Iterable[str]) -> Site:
        """`environ` holds the variables of the unconfined owner; `pinned` are more links to keep in place."""
        setup = self._setup
        in_git, whole_git = ([], []) if setup.temporary else git.protected_paths(setup.workspace, self.home)
        for source in (str(mount.source) for mount in self.mounts.values() if mount.access == "write"):
            parts, whole = git.protected_paths(source, self.home)
            in_git, whole_git = [*in_git, *parts], [*whole_git, *whole]
        found = (
            {name: environ[name] for name in _VARIABLES if name in environ},
            [*self._dot_links(), *in_git, *self._in_homes],
            whole_git,
            list(filter(is_private, filter(os.path.exists, usual_roots()))),
            other_stores(setup.storage.state_dir, self.home),
        )
        if not (
            self._last and self._last[0] == (found, pinned, self._find_gpus()) and self._last[1].is_current()
        ):
            resolver = Resolver()
            self._last = (found, pinned, self._find_gpus()), resolver, self._resolve(resolver, *found, pinned)
        return self._last[2]

    def _resolve(
        self,
        resolver: Resolver,
        environ: Mapping[str, str],
        also_guarded: list[str],
        whole_git: list[str],
        roots: list[str],
        stores: list[str],
        pinned: Iterable[str],
    ) -> Site:
        setup = self._setup
        environments = resolver.real(self._environments)
        hidden = [*self._hidden, *_named_by(environ, defaults.CREDENTIAL_VARIABLES)]
        hidden += (
            moved for path in defaults.HIDDEN_IN_HOME if (moved := moved_by_variables(path, environ)) != path
        )
        guarded = [*self._environments, *_named_by(environ, _STEERING_VARIABLES), *also_guarded]
        guarded += (f"{temp}/{name}" for temp in self._temps for name in defaults.PROTECTED_IN_TEMP)
        guarded += () if setup.temporary else self._in_workspace

        def is_covered(path: str) -> bool:
            # An environment is granted whole, so its `bin` must not stay protected on its own account.
            holders = (
                step for step in lineage(parent(path)) if step in environments or step == setup.workspace
            )
            return next(holders, setup.workspace) not in (setup.workspace, "/", "/usr")

        caches = [path for profile in PROFILES.values() for path in self._spelled_caches(profile, environ)]
        protected = [*resolver.real(guarded), *resolver.links([*guarded, *hidden, *caches]), *pinned]
        protected += self._mount_links
        return Site(
            workspace=setup.workspace,
            homes=tuple(self._homes),
            temp=self._folders.temp,
            output=self._folders.output,
            cache=self._folders.cache,
            shared_temps=self._temps,
            shares_temp=setup.notebook,
            git_folders=self._git_folders,
            strict_git=resolver.real(whole_git),
            hidden=tuple(p for p in resolver.real(hidden) if p not in ("/", "/dev/null", *self._homes)),
            protected=tuple(p for p in protected if not is_covered(p) and not within(p, "/dev")),
            anchored=resolver.real(caches),
            system=(*resolver.real(defaults.SYSTEM_FOLDERS), *environments),
            shared_memory=resolver.real(["/dev/shm"]),
            gpus=self._find_gpus(),
            previews=(self._folders.previews,),
            sealed=self._sealed(resolver, roots, stores),
            mounts=self.mounts,
        )
