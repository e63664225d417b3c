"""The installed drivers. Ours come through the same entry point as anyone's."""

from dataclasses import dataclass, field

from .._imports import trusted_imports
from .._plugins import PluginError, Plugins
from ..policy.errors import suggestion
from ..policy.redact import redact
from .base import API_VERSION, KINDS, Driver
from .errors import DriverError

_PLUGINS = Plugins("sandbox_kernel.drivers", API_VERSION)
_DECLARED = ("kind", "capabilities", "default_folder", "spill_folder")


@dataclass(frozen=True)
class DriverReport:
    """`problem` says why it cannot be loaded."""

    name: str
    problem: str = ""
    kind: str = ""
    capabilities: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        state = f"unavailable. {self.problem}" if self.problem else f"loads ({self.kind})"
        return f"driver {self.name}: {state}"


def _made(plugin: object) -> Driver:
    if not (isinstance(plugin, type) and issubclass(plugin, Driver)):
        raise PluginError("Its entry point must name a subclass of sandbox_kernel.drivers.base.Driver.")
    try:
        with trusted_imports():
            driver = plugin()
    except (Exception, SystemExit) as error:
        raise PluginError(f"It failed to start ({type(error).__name__}: {error}).") from None
    if missing := [name for name in _DECLARED if not hasattr(driver, name)]:
        raise PluginError(f"It does not declare {', '.join(missing)}.")
    if driver.kind not in KINDS:
        raise PluginError(f"Its kind is {driver.kind!r}, and must be one of {', '.join(KINDS)}.")
    if not isinstance(driver.capabilities, frozenset | set):
        raise PluginError("Its capabilities must be a set of names.")
    return driver


def load_driver(name: str) -> Driver:
    try:
        return _made(_PLUGINS.load(name))
    except PluginError as error:
        names = _PLUGINS.names()
        near = "" if name in names else suggestion(name, names)
        raise DriverError(redact(f"The driver {name!r} cannot be used. {error}{near}"), driver=name) from None


def _report(name: str) -> DriverReport:
    try:
        driver = _made(_PLUGINS.load(name))
    except PluginError as error:
        return DriverReport(name, problem=redact(str(error)))
    return DriverReport(name, kind=driver.kind, capabilities=sorted(map(str, driver.capabilities)))


def survey_drivers() -> list[DriverReport]:
    return [_report(name) for name in _PLUGINS.names()]
