"""A supervisor on a made-up host: `python supervisor_shim.py OPTIONS DESCRIPTOR OWNER`.

Names resolve only through the options, so no test can reach a real resolver.
"""

import errno
import json
import os
import socket
import sys

from sandbox_kernel.backends.linux import bpf, landlock, seccomp, syscalls
from sandbox_kernel.supervisor.main import main

options = json.loads(sys.argv[1])


def resolve(host, port, *arguments, **keywords):
    if log := options.get("lookups"):
        with open(log, "a") as file:
            print(host, file=file)
    if (address := options.get("names", {}).get(host)) is None:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (address, port))]


socket.getaddrinfo = resolve
if abi := options.get("abi"):
    real_abi = landlock.abi
    landlock.abi = lambda: min(abi, real_abi())

refusals = {}
if options.get("no_landlock"):
    refusals["landlock_create_ruleset"] = [([], seccomp.ERRNO | errno.ENOSYS)]
if options.get("no_pidfds"):
    refusals["pidfd_open"] = [([], seccomp.ERRNO | errno.ENOSYS)]
if options.get("no_listener"):
    refusals["seccomp"] = [([bpf.has_any(1, seccomp.NEW_LISTENER)], seccomp.ERRNO | errno.EBUSY)]
if options.get("container"):
    # What Docker's default profile refuses, of the calls that matter here.
    names = ("pidfd_getfd", "unshare", "setns", "mount", "pivot_root", "keyctl", "bpf", "io_uring_setup")
    refusals |= {name: [([], seccomp.ERRNO | errno.EPERM)] for name in names}
    refusals["clone"] = [([bpf.has_any(0, 0x7E020000)], seccomp.ERRNO | errno.EPERM)]
    refusals["clone3"] = [([], seccomp.ERRNO | errno.ENOSYS)]
if refusals:
    syscalls.prctl(syscalls.PR_SET_NO_NEW_PRIVS, 1)
    seccomp.install(bpf.compile_rules(refusals), 0)

if options.get("execute"):
    os.execv(sys.argv[2], sys.argv[2:])
main(*sys.argv[2:])
