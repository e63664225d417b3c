"""Enforces profiles on real processes: seccomp pauses their calls, and the evaluator judges them.

A call that is allowed simply continues, so this would not hold against an attacker.
"""

import errno
import itertools
import json
import marshal
import os
import re
import resource
import select
import socket
import stat
import struct
import sys
import threading
from contextlib import suppress

from sandbox_kernel.backends.linux import bpf, seccomp, syscalls
from support.mac.sbpl import Profile, ProfileError

# name: the positions of each path's folder and text
_PATHS = {
    **dict.fromkeys(("open", "mkdir", "rmdir", "unlink", "chmod", "truncate"), ((None, 0),)),
    **dict.fromkeys(("openat", "mkdirat", "mknodat", "unlinkat", "fchmodat", "fchownat"), ((0, 1),)),
    **dict.fromkeys(("rename", "link"), ((None, 0), (None, 1))),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), ((0, 1), (2, 3))),
    "symlink": ((None, 1),),
    "symlinkat": ((1, 2),),
}
_PROGRAM = bpf.compile_rules({name: [([], seccomp.NOTIFY)] for name in (*_PATHS, "connect", "bind", "kill")})
_NAMES = {number: name for name, number in syscalls.NUMBERS.items()}
_TYPES = {stat.S_IFDIR: "DIRECTORY", stat.S_IFLNK: "SYMLINK"}
_LOG_LAG = 0.05


def _signed(number):
    return struct.unpack("i", struct.pack("I", number & 0xFFFFFFFF))[0]


class Call:
    """Gives what Seatbelt would be asked about one system call."""

    def __init__(self, thread, number, *arguments):
        self.thread, self.name, self.arguments = thread, _NAMES[number], arguments

    def _read(self, address, size):
        with open(f"/proc/{self.thread}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), size, address)

    def _resolve(self, spelled, folder=-100, *, follow=True):
        base = (
            os.readlink(f"/proc/{self.thread}/{'cwd' if folder == -100 else f'fd/{folder}'}")
            if spelled[:1] != "/"
            else "/"
        )
        path = os.path.join(base, spelled).rstrip("/") or "/"
        if re.match("/dev/(fd/|std)", path):
            return "/dev/fd/0"
        above, name = os.path.split(path)
        return os.path.realpath(path) if follow else os.path.normpath(f"{os.path.realpath(above)}/{name}")

    def _paths(self, *, follow):
        for folder, text in _PATHS[self.name]:
            spelled = os.fsdecode(self._read(self.arguments[text], 4096).partition(b"\0")[0])
            yield self._resolve(
                spelled, -100 if folder is None else _signed(self.arguments[folder]), follow=follow
            )

    def _open(self):
        (path,), flags = self._paths(follow=True), self.arguments[1 + (self.name == "openat")]
        if flags & os.O_PATH:
            return
        if not os.path.exists(path):
            if flags & os.O_CREAT and os.path.isdir(os.path.dirname(path)):
                yield "file-write-create", {"path": path, "vnode_type": "REGULAR-FILE"}
            return
        facts = {"path": path.replace("/dev/pts/", "/dev/ttys").replace("ttysptmx", "ptmx")}
        facts |= {"extension": "com.apple.sandbox.pty"} if facts["path"] != path else {}
        if flags & os.O_ACCMODE != os.O_WRONLY:
            yield "file-read-data", facts
        if flags & (os.O_ACCMODE | os.O_TRUNC):
            yield "file-write-data", facts

    def _socket(self):
        raw = self._read(self.arguments[1], self.arguments[2] & 0xFF)
        operation, side = ("network-bind", "local") if self.name == "bind" else ("network-outbound", "remote")
        family = struct.unpack_from("H", raw)[0]
        if family == socket.AF_UNIX:
            path = self._resolve(os.fsdecode(raw[2:].partition(b"\0")[0]))
            if self.name == "bind":
                yield "file-write-create", {"path": path}
            if self.name == "bind" or os.path.exists(path):
                yield operation, {"path": path}
        elif family in (socket.AF_INET, socket.AF_INET6):
            address = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
            yield operation, {side: address, "port": int.from_bytes(raw[2:4])}

    def _entries(self):
        first, *others = self._paths(follow=self.name.endswith(("chmod", "chmodat", "truncate")))
        if self.name.startswith(("mk", "symlink")):
            if not os.path.lexists(first) and os.path.isdir(os.path.dirname(first)):
                kind = {"mkd": "DIRECTORY", "sym": "SYMLINK"}.get(self.name[:3])
                yield "file-write-create", {"path": first, "vnode_type": kind}
            return
        # GNU's mv first tries a rename that must not replace, which fails by itself.
        if self.name == "renameat2" and self.arguments[4] & 1 and os.path.lexists(others[0]):
            return
        kind = _TYPES.get(stat.S_IFMT(os.lstat(first).st_mode), "REGULAR-FILE")
        removes = self.name.startswith(("rename", "unlink", "rmdir"))
        operation = "file-write-unlink" if removes else "file-link" if others else "file-write-mode"
        yield operation, {"path": first, "vnode_type": kind}
        for path in others:
            yield "file-write-create", {"path": path, "vnode_type": kind}

    def questions(self):
        if self.name == "kill":
            markers = {
                resource.prlimit(pid, 10)
                for pid in (self.thread, abs(_signed(self.arguments[0])) or self.thread)
            }
            return [("signal", {"target": "same-sandbox" if len(markers) == 1 else "others"})]
        return list(
            {"open": self._open, "openat": self._open, "connect": self._socket, "bind": self._socket}.get(
                self.name, self._entries
            )()
        )


class Kernel:
    def __init__(self, folder):
        self._folder, self._markers, self._readers = folder, itertools.count(10**6), []

    def _log(self, message):
        line = json.dumps({"processID": 0, "eventMessage": message}).encode() + b"\n"
        for wanted, reader in self._readers:
            with suppress(OSError):
                if wanted in message:
                    reader.send(line)

    def _judge(self, profile, listener):
        identity, *details = seccomp.receive(listener)
        call, questions = Call(*details), []
        with suppress(OSError):
            questions = call.questions()
        for operation, facts in questions:
            if (rule := profile.decide(operation, **facts)) and not rule.allows:
                target = facts.get("path") or f"remote:*:{facts.get('port')}"
                message = f"Sandbox: program({call.thread}) deny(1) {operation} {target}\n{rule.message}"
                threading.Timer(_LOG_LAG, self._log, [message]).start()
                return seccomp.answer(listener, identity, error=errno.EPERM)
        return seccomp.let_continue(listener, identity)

    def _apply(self, caller, text, parameters):
        try:
            profile = Profile(text, parameters)
        except ProfileError as error:
            caller.send(marshal.dumps((None, str(error))))
            return
        marker = next(self._markers)
        names = re.findall(r'global-name "([^"]+)"', text)
        with open(f"{self._folder}/names/{marker}", "w") as file:
            json.dump([name for name in names if profile.allows("mach-lookup", global_name=name)], file)
        caller.send(marshal.dumps((marker, _PROGRAM)))
        for listener in socket.recv_fds(caller, 1, 1)[1]:
            events = select.poll()
            events.register(listener, select.POLLIN)
            while events.poll()[0][1] & select.POLLIN:
                with suppress(OSError):
                    self._judge(profile, listener)
            os.close(listener)

    def serve(self, caller):
        order, *details = marshal.loads(caller.recv(2**20))
        if order == "log":
            self._readers.append((details[0], caller))
            return
        with caller:
            self._apply(caller, *details)


def main(folder):
    kernel, server = Kernel(folder), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind(f"{folder}/kernel")
    server.listen(64)
    print("ready", flush=True)
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        threading.Thread(target=kernel.serve, args=(server.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    main(sys.argv[1])
