"""The files of one cgroup v2 folder."""

import os
from contextlib import suppress
from dataclasses import dataclass

from ...backends.linux import procfs


@dataclass(frozen=True)
class Cgroup:
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def parent(self) -> "Cgroup":
        return Cgroup(os.path.dirname(self.path))

    def child(self, name: str) -> "Cgroup":
        return Cgroup(f"{self.path}/{name}")

    def children(self) -> list["Cgroup"]:
        with os.scandir(self.path) as entries:
            return [Cgroup(entry.path) for entry in entries if entry.is_dir()]

    def words(self, file: str) -> list[str]:
        """Empty for a file that is missing, as each is on some kernel or without some controller."""
        try:
            return procfs.read_file(f"{self.path}/{file}").decode().split()
        except OSError:
            return []

    def number(self, file: str) -> int:
        return next((int(word) for word in self.words(file) if word.isdecimal()), 0)

    def counters(self, file: str) -> dict[str, int]:
        words = self.words(file)
        return dict(zip(words[::2], map(int, words[1::2]), strict=True))

    def pids(self) -> set[int]:
        return set(map(int, self.words("cgroup.procs")))

    def open(self, file: str) -> int:
        return os.open(f"{self.path}/{file}", os.O_WRONLY)

    def write(self, file: str, value: object) -> None:
        descriptor = self.open(file)
        try:
            os.write(descriptor, str(value).encode())
        finally:
            os.close(descriptor)

    def kill(self) -> None:
        with suppress(OSError):  # The file came with Linux 5.14.
            self.write("cgroup.kill", 1)

    def remove(self) -> bool:
        """With those beneath it. False while a process is still inside."""
        try:
            for child in self.children():
                child.remove()
            os.rmdir(self.path)
        except OSError as error:
            return isinstance(error, FileNotFoundError)
        return True


def own_cgroup() -> Cgroup | None:
    """None at the machine's root, and where the controllers belong to cgroup v1."""
    try:
        path = procfs.read_file("/proc/self/cgroup").decode().rpartition("0::/")[2].rstrip("\n")
    except (OSError, UnicodeDecodeError):
        return None
    if not os.path.exists("/sys/fs/cgroup/cgroup.controllers") or ".." in path.split("/"):
        return None
    own = Cgroup(f"/sys/fs/cgroup/{path}".rstrip("/"))
    # The machine's root has no type.
    return own if own.words("cgroup.type") == ["domain"] and os.getpid() in own.pids() else None
