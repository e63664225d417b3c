"""A sandbox's AppArmor profile: what goes into it, and whether an operator has loaded it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..backends.base import Access
from ..backends.linux import apparmor
from ..policy import defaults
from ..policy.apparmor import Profile, profile_for
from ..policy.layout import Site, file_rules
from ..policy.paths import DENY, READ, WRITE, FileRules, Layer, Rule, join
from .links import Resolver
from .rulebook import Rulebook


def _lasting_site(rulebook: Rulebook) -> Site:
    """The site, less all that differs from one start to the next. That part is left to the other layers."""
    setup, real, roots = rulebook.setup, Resolver().real, rulebook.folders.roots
    site = rulebook.surveyor.survey({}, ())
    protected = [
        join(site.workspace, name) for name in defaults.PROTECTED_IN_WORKSPACE if not setup.temporary
    ]
    protected += (join(folder, name) for folder in site.git_folders for name in defaults.PROTECTED_IN_GIT)
    return Site(
        workspace=join(roots[0], "temporary") if setup.temporary else site.workspace,
        homes=site.homes,
        temp=roots[0],
        output=roots[-1],
        cache=real([setup.storage.cache_dir])[0],
        shared_temps=site.shared_temps,
        shares_temp=True,
        git_folders=site.git_folders,
        strict_git=site.git_folders,
        hidden=site.hidden,
        protected=tuple(protected),
        system=real([*defaults.SYSTEM_FOLDERS, *setup.owner.environments]),
        shared_memory=site.shared_memory,
        sealed=dict.fromkeys(real([setup.storage.state_dir, setup.owner.runtime_dir]), DENY)
        | dict.fromkeys(roots, WRITE),
        mounts=site.mounts,
    )


def _rules(rulebook: Rulebook, site: Site) -> FileRules:
    files = file_rules(rulebook.policy, (), rulebook.ceiling, site)

    # Terminals and GPUs come and go.
    def with_devices(layer: Layer) -> Layer:
        return replace(layer, rules=layer.rules | {"/dev": Rule(WRITE, "device")})

    caps = {name: with_devices(cap) for name, cap in files.caps.items()}
    return replace(files, base=with_devices(files.base), caps=caps)


@dataclass(frozen=True)
class Layering:
    profile: Profile
    files: FileRules
    loaded: dict[str, str]

    @classmethod
    def of(cls, rulebook: Rulebook) -> "Layering":
        files = _rules(rulebook, site := _lasting_site(rulebook))
        profile = profile_for(files, str(rulebook.policy.network), site.workspace)
        return cls(profile, files, apparmor.loaded_profiles())

    @property
    def enforced(self) -> str | None:
        return self.profile.name if self.loaded.get(self.profile.name) == "enforce" else None

    def gaps(self) -> Iterator[str]:
        if self.enforced:
            return
        if mode := self.loaded.get(self.profile.name):
            yield f"apparmor: this policy's profile is in {mode} mode, so it is not applied"
        elif any(name.startswith(self.profile.family) for name in self.loaded):
            yield "apparmor: this workspace's profile was made for another policy, so it is not applied"

    def notes(self, access: Access) -> Iterator[str]:
        for path in access.files.grants if self.enforced else ():
            if not self.files.check(path, READ).allowed:
                yield (
                    f"The AppArmor profile keeps {path} from being read, whatever is granted. Add it to the "
                    "policy's paths, and have the new profile loaded"
                )
