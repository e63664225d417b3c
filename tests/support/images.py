"""Root file systems built from this machine's Debian packages, and a registry that serves one."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.tools import need

SHELL = ("bash", "dash", "coreutils")
TOOLS = (*SHELL, "diffutils", "gcc", "git", "grep", "libc6-dev", "python3-venv", "sed", "tar", "util-linux")
_UNNEEDED = re.compile(
    r"/usr/share/(doc|man|locale|info|perl)|/usr/lib/[^/]*/(perl|gconv)|/lto1$|san\.(a|so)"
)


def _output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def _with_dependencies(packages):
    table = _output(need("dpkg-query"), "-Wf", "${Package}\t${binary:Package}\t${Pre-Depends},${Depends}\n")
    known = {name: rest for name, *rest in (line.split("\t") for line in table.splitlines())}
    found = list(packages)
    for package in found:
        for choice in known[package][1].split(","):
            names = (re.match(r"\s*([^\s:]*)", option)[1] for option in choice.split("|"))
            if (name := next((name for name in names if name in known), None)) and name not in found:
                found.append(name)
    return [known[package][0] for package in found]


def build_root(root, packages):
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for line in _output("dpkg-query", "-L", *_with_dependencies(packages)).splitlines():
        source = Path(line)
        if line.startswith(("/usr/", "/bin/", "/lib")) and not _UNNEEDED.search(line) and source.is_file():
            target = root / source.parent.resolve().relative_to("/") / source.name
            target.parent.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(target) and os.access(source, os.R_OK):
                shutil.copy(source, target, follow_symlinks=False)
    (root / "usr/bin/cc").symlink_to("gcc")
    (root / "etc").mkdir(exist_ok=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/in-the-image").write_text("image\n")
    return root


def as_tar(root):
    def owned_by_root(entry):
        entry.uid = entry.gid = 0
        return entry

    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        archive.add(root, ".", filter=owned_by_root)
    return data.getvalue()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _described(kind, data):
    return {"mediaType": f"application/vnd.oci.image.{kind}", "size": len(data), "digest": _digest(data)}


@contextmanager
def registry(root):
    """Serves `root` as ADDRESS/tiny. Half of its layer comes only once `server.go_on` is set."""
    layer = gzip.compress(tar := as_tar(root), 1)
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    layers = {"type": "layers", "diff_ids": [_digest(tar)]}
    config = json.dumps({"os": "linux", "architecture": architecture, "rootfs": layers}).encode()
    parts = {
        "config": _described("config.v1+json", config),
        "layers": [_described("layer.v1.tar+gzip", layer)],
    }
    files = {
        "/v2/": b"{}",
        "/v2/tiny/manifests/latest": json.dumps({"schemaVersion": 2, **parts}).encode(),
        **{f"/v2/tiny/blobs/{_digest(blob)}": blob for blob in (config, layer)},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = files.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2])
            if body is layer:
                server.go_on.wait()
            self.wfile.write(body[len(body) // 2 :])

        def log_message(self, *details):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.go_on, server.address = threading.Event(), f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *details: None
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            yield server
        finally:
            server.go_on.set()
            server.shutdown()
            thread.join()
