"""Turns a command's access into plain data for the floor, and names what that data cannot express."""

from typing import NamedTuple

from ...policy.paths import READ, SHARED_TEMP, WRITE, FileRules, parent, within
from ..base import Access
from . import landlock
from .features import Features
from .filters import FilterPlan

# The broker cannot open these for a command, since what they do depends on who opens them.
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


class Region(NamedTuple):
    """Rights over `roots`. Landlock only allows, so a folder in `split` is granted entry by entry."""

    rights: int
    roots: tuple[str, ...]
    split: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()


class FloorPlan(NamedTuple):
    file_rights: int
    network_rights: int
    regions: tuple[Region, ...]
    # Split folders in which a command can make things that no rule of the floor covers.
    growing: tuple[str, ...]
    trap_reads: bool
    mounts: dict[str, str]


class Host(NamedTuple):
    features: Features
    namespaces: bool
    thorough: bool = False

    @property
    def abi(self) -> int:
        return self.features.landlock_abi

    @property
    def mounts_guard_files(self) -> bool:
        return self.namespaces and not (self.abi and self.features.broker)


def _region(files: FileRules, want: int, rights: int, candidates: frozenset[str]) -> Region:
    allowed = {point for point in candidates if files.check(point, want).allowed}
    split = frozenset(files.carved(want))
    # A point whose folder is allowed gets its rights from that folder, or from the listing of it.
    roots = (
        p for p in allowed if p == "/" or not files.check(parent(p), want).allowed or p in KERNEL_FOLDERS
    )
    skipped = frozenset(point for point in files.points if not files.check(point, want).allowed)
    return Region(rights, tuple(sorted(roots)), split, skipped)


def _is_kernel_file(path: str) -> bool:
    return any(within(path, folder) for folder in KERNEL_FOLDERS) and not within(path, "/dev/shm")


def plan_floor(access: Access, host: Host) -> FloorPlan:
    files, broker = access.files, host.features.broker
    reading = _region(files, READ, landlock.READING, files.points)
    growing = tuple(
        folder
        for folder in sorted(reading.split)
        if (verdict := files.check(folder, WRITE)).allowed
        or verdict.source == SHARED_TEMP
        or (access.lasting and files.is_read_only_workspace(folder))
    )
    trap_reads = bool(host.abi) and broker and (bool(growing) or host.thorough)
    regions = [reading]
    if not trap_reads:
        # Or `ls /` and `ls ~` would fail. The price is that the names in hidden folders can be listed.
        regions.append(Region(landlock.READ_DIR, reading.roots))
    if broker:
        points = frozenset(filter(_is_kernel_file, files.points)).union(KERNEL_FOLDERS)
        regions.append(_region(files, WRITE, landlock.WRITE_FILE | landlock.TRUNCATE, points))
    else:
        regions.append(Region(landlock.WRITING, _region(files, WRITE, 0, files.points).roots))
        regions.append(Region(landlock.RESOLVE_UNIX, access.network.sockets))
    network = landlock.network_rights(host.abi)
    if access.network.mode == "allow-all":
        network &= landlock.TCP if broker else 0
    return FloorPlan(
        landlock.file_rights(host.abi), network, tuple(regions), growing, trap_reads, files.mounts
    )


def plan_filter(access: Access, host: Host, *, trap_reads: bool, server_pid: int) -> FilterPlan:
    broker, unix_held = host.features.broker, host.abi >= landlock.ABI_UNIX
    return FilterPlan(
        broker=broker,
        trap_reads=trap_reads,
        ip=broker or access.network.mode == "allow-all",
        unix=broker or unix_held,
        datagrams_held=unix_held,
        signals_held=host.namespaces or host.abi >= landlock.ABI_SCOPES,
        truncation_held=host.namespaces or host.abi >= landlock.ABI_TRUNCATE,
        landlock=bool(host.abi),
        namespaces=host.namespaces,
        server_pid=server_pid,
    )


def _carve_outs(files: FileRules) -> str:
    carved = files.write_carved.items()
    return ", ".join(sorted({path for folder, path in carved if files.check(folder, WRITE).allowed})[:3])


def find_gaps(access: Access, host: Host) -> list[str]:
    features, gaps = host.features, {}
    carve_outs = _carve_outs(access.files)
    if not host.mounts_guard_files and not plan_floor(access, host).trap_reads:
        gaps["hidden-names"] = (
            "the names of the files in hidden folders can be listed, though none can be read"
        )
    if not features.broker:
        gaps["no-broker"] = (
            "a blocked write or connection is a plain error, with no prompt or record, and there is no IP "
            f"network short of allow-all, because {features.no_broker_reason}"
        )
        if access.network.mode == "allow-all":
            gaps["jupyter-ports"] = "Jupyter's own ports can be reached"
    if not features.broker and not host.namespaces:
        gaps["metadata"] = "the mode, times and attributes of the user's files can be changed anywhere"
        if carve_outs:
            gaps["carve-outs"] = (
                "protected and hidden paths inside a writable folder can be written, or moved and then read, "
                f"such as {carve_outs}"
            )
        if host.abi < landlock.ABI_SCOPES:
            gaps["signals"] = "the user's other processes can be signalled"
    if host.mounts_guard_files and carve_outs:
        how = "by racing the broker" if features.broker else "freely"
        gaps["missing-paths"] = (
            f"a protected path that does not exist yet, or is a link, can be replaced {how}"
        )
    if not host.abi:
        gaps["late-secrets"] = "a hidden file that is made or replaced while a command runs can be read by it"
    return [f"{name}: {detail}" for name, detail in gaps.items()]
