"""One sandbox's policy on this host: it works out the access of each command."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce

from ..backends.base import Access
from ..policy.errors import PolicyError
from ..policy.grants import Grant, Need
from ..policy.layout import Site, file_rules
from ..policy.model import ACCESSES, Policy, narrowed_policy
from ..policy.narrowing import check_narrows, check_paths_possible
from ..policy.network import NetworkRules, network_rules
from ..policy.paths import HIDDEN, READ, WRITE, FileRules, within
from ..policy.profiles import PROFILES
from . import git
from .links import Resolver, absolute, is_absolute
from .messages import Setup
from .mounting import check_mounts
from .site import Folders, Surveyor

_UNCHANGED = Policy()


class Rulebook:
    """It never changes. A new policy makes a new one, and running commands keep theirs."""

    def __init__(self, setup: Setup, folders: Folders, git_folders: tuple[str, ...]) -> None:
        self.setup, self.folders = setup, folders
        self.surveyor = surveyor = Surveyor(setup, folders, git_folders)
        self.policy, self._pinned = self._resolved(setup.policy)
        resolved = [self._resolved(narrower, narrowing=True) for narrower in setup.narrowings]
        self.narrowings = tuple(narrower for narrower, _ in resolved)
        self._pinned += tuple(link for _, links in resolved for link in links)
        self.effective = reduce(narrowed_policy, self.narrowings, self.policy)
        ceiling, resolver = setup.ceiling, Resolver()
        hidden = [
            absolute(p, home=home, base=setup.workspace)
            for p in ceiling.hidden or ()
            for home in surveyor.homes
        ]
        writable = [
            absolute(p, home=surveyor.homes[-1], base=setup.workspace) for p in ceiling.writable or ()
        ]
        self._pinned += resolver.links([*hidden, *writable])
        self.ceiling = replace(
            ceiling,
            writable=None if ceiling.writable is None else resolver.real(writable),
            hidden=resolver.real(hidden),
        )
        self._last: tuple[Site, FileRules] | None = None
        files = self.access({}, _UNCHANGED).files
        check_paths_possible(self.policy, files, self.ceiling)
        check_mounts(surveyor.mounts, files, setup.workspace, self.ceiling)

    def _resolved(self, policy: Policy, *, narrowing: bool = False) -> tuple[Policy, tuple[str, ...]]:
        """The policy with real paths, and the links on the way to those that it restricts."""
        if not policy.paths:
            return policy, ()
        resolver, paths, links = Resolver(self.surveyor.sources), dict[str, str](), list[str]()
        for spelled, access in policy.paths.items():
            real, on_the_way = resolver.trace(
                absolute(spelled, home=self.surveyor.home, base=self.setup.workspace)
            )
            places = (self.setup.workspace, *self.surveyor.sources.values())
            inside = [any(within(path, place) for place in places) for path in (real, *on_the_way[-1:])]
            if narrowing and access == "write" and inside == [True, True]:
                raise PolicyError(
                    f"{spelled} is a link to {real}, which a command may have made. Name the real path.",
                    field="paths",
                )
            paths[real] = min(access, paths.get(real, access), key=ACCESSES.index)
            links += on_the_way
        return replace(policy, paths=paths), tuple(links)

    def environ(self, command_env: Mapping[str, str]) -> Mapping[str, str]:
        """The variables that the unconfined owner has. A notebook sends them anew with each command."""
        return command_env if self.setup.notebook and command_env else self.setup.owner.environ

    def access(
        self, command_env: Mapping[str, str], narrower: Policy, grants: Iterable[Grant] = ()
    ) -> Access:
        """Raises `PolicyError` if `narrower` asks for more than the sandbox has."""
        environ = self.environ(command_env)
        site = self.surveyor.survey(environ, self._pinned)
        granted = [Need(grant.kind, grant.target) for grant in grants]
        granted += (Need("host", name) for name in self.policy.allow_hosts or () if name in PROFILES)
        if self._last is None or self._last[0] != site:
            self._last = site, file_rules(self.policy, self.narrowings, self.ceiling, site)
        access = self.extend(
            Access(self._last[1], network_rules(self.policy, self.ceiling)), granted, environ
        )
        files, network = access.files, reduce(NetworkRules.narrowed, self.narrowings, access.network)
        if narrower == _UNCHANGED:
            return Access(files, network)
        narrower, links = self._resolved(narrower, narrowing=True)
        check_narrows(narrower, self.effective, files, network)
        site = replace(site, protected=(*site.protected, *links))
        narrowed = file_rules(self.policy, (*self.narrowings, narrower), self.ceiling, site)
        return Access(narrowed.granting(files.grants.items()), network.narrowed(narrower))

    def extend(self, access: Access, granted: Iterable[Need], environ: Mapping[str, str]) -> Access:
        """Adds grants. That of a tool profile's hosts brings its cache."""
        targets: dict[str, list[str]] = {"read": [], "write": [], "host": [], "socket": []}
        for need in granted:
            targets.get(need.kind, []).append(need.target)
            if need.kind == "host" and need.target in PROFILES and self.policy.mode != "read-only":
                caches = self.surveyor.profile_caches(PROFILES[need.target], environ)
                targets["write"] += (
                    path for path in caches if access.files.check(path, READ).source != HIDDEN
                )
        if not any(targets.values()):
            return access
        levels = (("read", READ), ("write", WRITE))
        paths = [
            (os.path.normpath(p).replace(os.sep, "/"), level)
            for kind, level in levels
            for p in targets[kind]
            if is_absolute(p)
        ]
        return Access(
            access.files.granting(paths), access.network.granting(targets["host"], targets["socket"])
        )

    def own_gaps(self, access: Access) -> list[str]:
        """What no backend can guard in this workspace."""
        setup, gaps = self.setup, []
        if setup.temporary or not access.files.check(setup.workspace, WRITE).allowed:
            return []
        mounted = (point for point in access.mounts.values() if access.files.check(point, WRITE).allowed)
        if any(map(git.has_nested_repository, (setup.workspace, *mounted))):
            gaps.append(
                "nested-repositories: the hooks and config of repositories in the workspace can be written"
            )
        if setup.workspace in Resolver().real(setup.owner.import_path):
            gaps.append(
                "shadowed-imports: the workspace is on Python's import path, so a module that a command "
                "writes there runs unconfined if it is imported"
            )
        return gaps
