"""Runs a script or `-m MODULE` in a Python that takes itself for macOS's: `pretend.py FOLDER ARGUMENTS...`.

What only Linux has is taken away, and macOS's programs are those in the folder. Helpers start the same way.
"""

import asyncio  # noqa: F401
import ctypes
import fcntl
import json
import os
import platform
import resource
import runpy
import select
import socket
import subprocess
import sys
import sysconfig
import uuid  # noqa: F401

# These ask what the system is when they are imported, as do the two marked above.
import psutil  # noqa: F401

FOLDER = sys.argv[1]
PROGRAMS = {
    path: f"{FOLDER}/{os.path.basename(path)}"
    for path in ("/usr/bin/sandbox-exec", "/usr/bin/log", "/usr/sbin/netstat")
}
ONLY_LINUX = {
    os: "O_PATH O_TMPFILE O_NOATIME ST_NOEXEC pipe2 splice pidfd_open memfd_create eventfd sched_getaffinity "
    "getxattr setxattr listxattr removexattr copy_file_range waitid posix_fadvise",
    fcntl: "F_SETPIPE_SZ F_GETPIPE_SZ",
    resource: "prlimit",
    select: "epoll",
    socket: "SO_PASSCRED SO_PEERCRED MSG_NOSIGNAL MSG_CMSG_CLOEXEC SOCK_CLOEXEC SOCK_NONBLOCK TCP_KEEPIDLE",
}
marker_of, real_library, real_exec = resource.prlimit, ctypes.CDLL, os.execvpe


class Guard:
    @staticmethod
    def find_spec(name, path, target=None):
        # That one only reads files, and finds none.
        if name.startswith("sandbox_kernel.backends.linux.") and not name.endswith(".apparmor"):
            raise ImportError(f"{name} was imported on macOS")


def forbid_proc(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "os.chmod", "os.chown", "os.link"):
        path = os.fspath(arguments[0]) if isinstance(arguments[0], str | os.PathLike) else ""
        # psutil has other means on a Mac.
        if path.startswith(("/proc/", "/sys/")) and "psutil" not in sys._getframe(1).f_code.co_filename:
            raise FileNotFoundError(2, "macOS has no such file", path)


class System:
    def __init__(self):
        if not os.path.exists(f"{FOLDER}/no-sandbox-check"):
            self.sandbox_check = lambda pid, operation, kind, name: self._check(pid, operation, name)

    @staticmethod
    def _check(pid, operation, name):
        try:
            marker = marker_of(pid, 10)[1]
            with open(f"{FOLDER}/names/{marker}") as file:
                return int(name.decode() not in json.load(file))
        except ProcessLookupError:
            return 1
        except OSError:
            return 0


class Popen(subprocess.Popen):
    def __init__(self, args, *rest, **options):
        if not isinstance(args, str):
            args = [PROGRAMS.get(args[0], args[0]), *args[1:]]
        super().__init__(args, *rest, **options)


def main():
    arguments = [word for word in sys.argv[2:4] if word not in ("-I", "-S")] + sys.argv[4:]
    sysconfig.get_config_vars()
    if arguments[:2] == ["-m", "ipykernel_launcher"]:
        import ipykernel.kernelapp  # noqa: F401
        import zmq  # noqa: F401

        # On a later one, ipykernel would load a library of Apple's.
        platform.mac_ver = lambda: ("10.8", ("", "", ""), "")
    import selectors

    selectors.DefaultSelector = selectors.PollSelector
    for module, names in ONLY_LINUX.items():
        for name in names.split():
            vars(module).pop(name, None)
    if hasattr(os, "process_cpu_count"):
        os.process_cpu_count = os.cpu_count
    sys.platform, sys.executable = "darwin", f"{FOLDER}/python"
    sys.meta_path.insert(0, Guard)
    sys.addaudithook(forbid_proc)
    ctypes.CDLL = lambda name, *rest, **options: (
        System() if "libSystem" in str(name) else real_library(name, *rest, **options)
    )
    subprocess.Popen = Popen
    os.execvpe = lambda name, *rest: real_exec(PROGRAMS.get(name, name), *rest)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


main()
