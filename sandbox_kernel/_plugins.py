"""Loads backends and drivers through entry points. One that is broken harms no other."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._imports import installed_path, trusted_imports

if TYPE_CHECKING:
    from importlib.metadata import Distribution, EntryPoint


class PluginError(Exception):
    """The message says why the plug-in cannot be used, then how to mend that."""


def installed(**search: Any) -> "Iterable[Distribution]":
    """Leaves out the workspace, where a command can put a distribution."""
    with trusted_imports():
        from importlib.metadata import distributions

    return distributions(path=installed_path(), **search)


def own_distribution() -> "Distribution":
    return next(iter(installed(name="sandbox-kernel")))


@dataclass(frozen=True)
class Plugins:
    """Each entry point of `group` names an object whose `api_version` must be `version`."""

    group: str
    version: int

    def _entries(self) -> dict[str, dict[str, "EntryPoint"]]:
        found: dict[str, dict[str, EntryPoint]] = {}
        for distribution in installed():
            try:
                entries = distribution.entry_points.select(group=self.group)
            except (OSError, ValueError, TypeError):
                continue
            for entry in entries:
                found.setdefault(entry.name, {}).setdefault(entry.value, entry)
        return found

    def names(self) -> list[str]:
        return sorted(self._entries())

    def load(self, name: str) -> Any:
        entries = self._entries()
        claims = list(entries.get(name, {}).values())
        # No other package can take the place of one of ours.
        claims = [entry for entry in claims if entry.value.startswith("sandbox_kernel.")] or claims
        if not claims:
            raise PluginError(f"It is not installed. Those that are: {', '.join(sorted(entries))}.")
        if len(claims) > 1:
            rivals = " and ".join(entry.value for entry in claims)
            raise PluginError(f"Both {rivals} have this name. Uninstall one.")
        source = claims[0].value
        try:
            with trusted_imports():
                plugin = claims[0].load()
            version = getattr(plugin, "api_version", None)
        except (Exception, SystemExit) as error:
            problem = f"{type(error).__name__}: {error}"
            raise PluginError(f"{source} failed to load ({problem}). Reinstall its package.") from error
        if version != self.version:
            raise PluginError(
                f"{source} has API version {version!r}, and this sandbox-kernel needs {self.version}. "
                "Upgrade the older of the two."
            )
        return plugin
