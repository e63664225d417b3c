"""Stand-ins for `sandbox-exec`, `log` and `netstat`: `programs.py FOLDER NAME ARGUMENTS...`."""

import array  # noqa: F401  `send_fds` would import it under the filter, which nobody answers yet.
import marshal
import os
import resource
import signal
import socket
import sys


def call_kernel(folder, *request):
    kernel = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    kernel.connect(f"{folder}/kernel")
    kernel.send(marshal.dumps(request))
    return kernel


def sandbox_exec(folder, arguments):
    # The package's own `__init__` would slow each command.
    package = sys.modules["sandbox_kernel"] = type(sys)("sandbox_kernel")
    package.__path__ = [os.readlink(f"{folder}/package")]
    from sandbox_kernel.backends.linux import seccomp, syscalls

    end = arguments.index("--")
    assert arguments[0] == "-p" and all(word.startswith("-D") for word in arguments[2:end])
    kernel = call_kernel(
        folder, "apply", arguments[1], dict(word[2:].split("=", 1) for word in arguments[2:end])
    )
    marker, answer = marshal.loads(kernel.recv(65536))
    if marker is None:
        print(f"sandbox-exec: {answer}", file=sys.stderr)
        sys.exit(65)
    # Python changed these two, and may have added to the variables.
    with open("/proc/self/environ", "rb") as file:
        env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if entry)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(10, (marker, marker))
    syscalls.keep_capabilities(0)
    socket.send_fds(kernel, [b"."], [seccomp.install(answer, seccomp.NEW_LISTENER)])
    try:
        os.execvpe(arguments[end + 1], arguments[end + 1 :], env)
    except OSError as error:
        print(f"sandbox-exec: execvp() failed: {error.strerror}", file=sys.stderr)
        sys.exit(71)


def log(folder, arguments):
    assert arguments[:4] == ["stream", "--style", "ndjson", "--predicate"]
    if os.path.exists(f"{folder}/no-log"):
        sys.exit("log: Must be admin to run 'stream' command")
    kernel = call_kernel(folder, "log", arguments[4].split('"')[1])
    print(f"Filtering the log data using {arguments[4]}", flush=True)
    while line := kernel.recv(65536):
        os.write(1, line)


def netstat(folder, arguments):
    print("Active Internet connections (including servers)")
    print("Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)")
    for table, protocol in (("tcp", "tcp4"), ("tcp6", "tcp6"), ("udp", "udp4")):
        if os.path.exists(f"/proc/net/{table}"):
            with open(f"/proc/net/{table}") as file:
                rows = [line.split() for line in file][1:]
            for row in rows:
                port, peer = (int(address[-4:], 16) for address in row[1:3])
                rest = "*.*   LISTEN" if not peer else f"127.0.0.1.{peer}   ESTABLISHED"
                print(f"{protocol}       0      0  127.0.0.1.{port}    {rest}")


{"sandbox-exec": sandbox_exec, "log": log, "netstat": netstat}[sys.argv[2]](sys.argv[1], sys.argv[3:])
