"""How full the container is, or else the machine: CPU, memory and GPUs."""

import math
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from .._imports import trusted_import
from ..policy.units import format_size

# CPU time is counted in ticks, so a rate over less than this is noise.
_SHORTEST_INTERVAL = 0.2
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")


@dataclass(frozen=True)
class Reading:
    """`scope` is `container`, `machine` or a GPU's model. `used` is None until a rate is known."""

    name: str
    scope: str
    used: float | None
    total: float
    unit: Literal["cores", "bytes", "percent"]

    @property
    def fraction(self) -> float | None:
        return None if self.used is None else min(1.0, self.used / self.total)

    @property
    def text(self) -> str:
        if self.unit == "percent":
            return "" if self.used is None else f"{self.used:.0f}%"
        if self.unit == "bytes":
            return f"{format_size(self.used or 0)} of {format_size(self.total)}"
        total = f"{round(self.total, 2):g} core{'s' * (self.total != 1)}"
        return total if self.used is None else f"{min(self.used, self.total):.1f} of {total}"


class Gauges:
    """Each `read` gives the CPU use since the one before. A limit that has changed is followed."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._cgroups = _own_cgroups(proc)
        self._nvml = _start_nvml()
        self._last_cpu: tuple[object, float, float] = (None, 0.0, 0.0)
        self._cpu_rate: float | None = None

    def read(self) -> list[Reading]:
        return [self._cpu(), self._memory(), *self._gpus()]

    def close(self) -> None:
        if nvml := self._nvml:
            self._nvml = None
            with suppress(nvml.NVMLError):
                nvml.nvmlShutdown()

    def _folders(self, controller: str) -> dict[Path, Path]:
        return self._cgroups.get(controller) or self._cgroups.get("", {})

    def _cpu(self) -> Reading:
        times = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(len(times)))
        quotas = [(_cpu_quota(folder), name) for name, folder in self._folders("cpu").items()]
        quota, cgroup = min(quotas, default=(math.inf, Path()))
        counted_in = self._folders("cpuacct").get(cgroup)
        if quota <= len(allowed) and counted_in and (seconds := _cpu_seconds(counted_in)) is not None:
            return Reading("CPU", "container", self._rate(cgroup, seconds), quota, "cores")
        # Offline CPUs leave holes in the numbering, but none in `times`.
        own = [times[number] for number in allowed] if max(allowed) < len(times) else times
        seconds = sum(cpu.user + getattr(cpu, "nice", 0) + cpu.system for cpu in own)
        scope = "container" if len(own) < len(times) else "machine"
        return Reading("CPU", scope, self._rate(allowed, seconds), len(own), "cores")

    def _rate(self, counter: object, seconds: float) -> float | None:
        (last_counter, then, last_seconds), now = self._last_cpu, time.monotonic()
        if counter != last_counter:
            self._last_cpu, self._cpu_rate = (counter, now, seconds), None
        elif now - then >= _SHORTEST_INTERVAL:
            self._last_cpu = (counter, now, seconds)
            self._cpu_rate = max(0.0, (seconds - last_seconds) / (now - then))
        return self._cpu_rate

    def _memory(self) -> Reading:
        machine = psutil.virtual_memory()
        limits = [
            (_number(folder / "memory.max") or _number(folder / "memory.limit_in_bytes") or math.inf, folder)
            for folder in self._folders("memory").values()
        ]
        limit, folder = min(limits, default=(math.inf, Path()))
        if limit < machine.total and (used := _memory_used(folder)) is not None:
            return Reading("Memory", "container", used, limit, "bytes")
        return Reading("Memory", "machine", machine.total - machine.available, machine.total, "bytes")

    def _gpus(self) -> list[Reading]:
        if (nvml := self._nvml) is None:
            return []
        count, readings = 0, []
        with suppress(nvml.NVMLError):
            count = nvml.nvmlDeviceGetCount()
        for index in range(count):
            with suppress(nvml.NVMLError):
                device = nvml.nvmlDeviceGetHandleByIndex(index)
                name, model = f"GPU {index}", os.fsdecode(nvml.nvmlDeviceGetName(device))
                # A partitioned GPU has no such figure, but may still report its memory.
                with suppress(nvml.NVMLError):
                    busy = nvml.nvmlDeviceGetUtilizationRates(device).gpu
                    readings.append(Reading(name, model, busy, 100, "percent"))
                if (memory := nvml.nvmlDeviceGetMemoryInfo(device)).total:
                    readings.append(Reading(f"{name} memory", model, memory.used, memory.total, "bytes"))
        return readings


def _start_nvml() -> Any:
    # The library may be missing, or be there with no driver.
    with suppress(Exception):
        nvml = trusted_import("pynvml")
        nvml.nvmlInit()
        return nvml
    return None


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _number(path: Path) -> int | None:
    text = _text(path).strip()
    return int(text) if text.isdigit() else None


def _statistic(path: Path, name: str) -> int | None:
    found = re.search(rf"^{name} (\d+)$", _text(path), re.MULTILINE)
    return int(found[1]) if found else None


def _own_cgroups(proc: Path) -> dict[str, dict[Path, Path]]:
    """By controller, or "" for cgroup v2: the folder of this process's cgroup and of each one above it."""
    own: dict[str, Path] = {}
    for line in _text(proc / "self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), Path(name))
    found: dict[str, dict[Path, Path]] = {}
    for line in _text(proc / "self/mountinfo").split("\n"):
        fields = [_OCTAL_ESCAPE.sub(lambda code: chr(int(code[1], 8)), field) for field in line.split(" ")]
        if len(fields) < 10 or fields[-3] not in ("cgroup", "cgroup2"):
            continue
        root, mount = Path(fields[3]), Path(fields[4])
        for controller in own.keys() & ([""] if fields[-3] == "cgroup2" else fields[-1].split(",")):
            for cgroup in (own[controller], *own[controller].parents):
                if cgroup.is_relative_to(root) and ".." not in own[controller].parts:
                    found.setdefault(controller, {})[cgroup] = mount / cgroup.relative_to(root)
    return found


def _cpu_quota(folder: Path) -> float:
    words = _text(folder / "cpu.max") or " ".join(
        _text(folder / f"cpu.cfs_{part}_us") for part in ("quota", "period")
    )
    match words.split():
        case [quota, period] if quota.isdigit():
            return int(quota) / int(period)
    return math.inf


def _cpu_seconds(folder: Path) -> float | None:
    if (nanoseconds := _number(folder / "cpuacct.usage")) is not None:
        return nanoseconds / 1e9
    microseconds = _statistic(folder / "cpu.stat", "usage_usec")
    return None if microseconds is None else microseconds / 1e6


def _memory_used(folder: Path) -> int | None:
    """Less the file cache, which is given back before the limit is hit."""
    for usage_file, prefix in (("memory.current", ""), ("memory.usage_in_bytes", "total_")):
        if (usage := _number(folder / usage_file)) is not None:
            kinds = ("inactive_file", "active_file")
            return max(0, usage - sum(_statistic(folder / "memory.stat", prefix + k) or 0 for k in kinds))
    return None
