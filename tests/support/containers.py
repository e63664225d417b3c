"""Fixtures for the container backends. A test module gives `kind`, and `packages` for the image."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from sandbox_kernel import Sandbox
from sandbox_kernel.supervisor.removal import remove_tree
from support import images
from support.tools import eventually, need

# Read before a world replaces the variables.
IN_VM = "VM_CGROUP" in os.environ
IMAGE = "localhost/cases"


class Podman:
    """With storage and settings of its own."""

    def __init__(self, folder):
        self.folder, self._service = folder, None
        runtime, driver = ("crun", "vfs") if IN_VM else ("runc", "overlay")
        (folder / "run").mkdir(0o700)
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver="{driver}"\nrunroot="{folder}/run/storage"\ngraphroot="{folder}/storage"\n'
            f'rootless_storage_path="{folder}/storage"\n'
            '[storage.options.overlay]\nignore_chown_errors="true"\n'
        )
        (folder / "containers.conf").write_text(
            f'[engine]\nruntime="{runtime}"\nlock_type="file"\ncgroup_manager="cgroupfs"\n'
            f'events_logger="file"\ntmp_dir="{folder}/run/podman"\n'
            f'[network]\nnetwork_config_dir="{folder}/networks"\n'
        )
        (folder / "registries.conf").write_text('[[registry]]\nlocation="127.0.0.1"\ninsecure=true\n')
        self.env = {"XDG_RUNTIME_DIR": f"{folder}/run", "CONTAINERS_CONF": f"{folder}/containers.conf"} | {
            f"CONTAINERS_{name.upper()}_CONF": f"{folder}/{name}.conf" for name in ("storage", "registries")
        }
        self._own_env = self.env | {"HOME": str(folder), "PATH": "/usr/bin:/usr/sbin"}

    def __call__(self, *words, input=None):
        done = subprocess.run([need("podman"), *words], env=self._own_env, input=input, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def serve(self):
        """The address of its API, through which a client works as it does with Podman's VM."""
        address = self.folder / "api"
        if self._service is None:
            argv = [need("podman"), "system", "service", "--time=0", f"unix://{address}"]
            self._service = subprocess.Popen(argv, env=self._own_env, stderr=subprocess.DEVNULL)
            eventually(address.exists, 300)
        return f"unix://{address}"

    def close(self):
        if self._service:
            self._service.terminate()
            self._service.wait()
        self("rm", "--all", "--force", "--time=0")
        self("rmi", "--all", "--force")
        # This ends the process that holds its user namespace.
        self("system", "migrate")


@pytest.fixture(scope="module")
def place():
    yield (folder := Path(tempfile.mkdtemp(prefix="sk-images-", dir="/var/tmp")))
    if os.path.ismount(overlay := folder / "storage/overlay"):
        subprocess.run(["umount", overlay], check=True)
    remove_tree(str(folder))


@pytest.fixture(scope="module")
def rootfs(place, packages):
    return images.build_root(place / "root", packages)


@pytest.fixture(scope="module")
def podman(place, request):
    if os.geteuid() == 0 and not IN_VM:
        pytest.skip("root's Podman would make cgroups on this machine; tests/slow/as-user runs this")
    podman = Podman(place)
    podman(
        "import",
        "--change=ENV=PATH=/usr/bin",
        "-",
        IMAGE,
        input=images.as_tar(request.getfixturevalue("rootfs")),
    )
    yield podman
    podman.close()


@pytest.fixture
def choice(kind, request, world, monkeypatch):
    """Arguments for `Sandbox`. `kind` is RUNTIME, RUNTIME-rootfs, RUNTIME-usr, podman or podman-remote."""
    runtime, _, variant = kind.partition("-")
    need(runtime)
    if runtime == "podman":
        podman = request.getfixturevalue("podman")
        for name, value in (podman.env | ({"CONTAINER_HOST": podman.serve()} if variant else {})).items():
            monkeypatch.setenv(name, value)
        return {"backend": "podman", "backend_options": {"image": IMAGE}}
    # Where /bin and /lib lead into /usr, that is a root file system which costs nothing to build.
    root = variant and {"rootfs": "/usr" if variant == "usr" else str(request.getfixturevalue("rootfs"))}
    return {"backend": "oci", "backend_options": {"runtime": runtime, **(root or {})}}


@pytest.fixture
def open_container(world, choice):
    with ExitStack() as stack:
        yield lambda workspace=world.workspace, **more: stack.enter_context(
            Sandbox(workspace, **choice | more)
        )


def gap_names(sandbox):
    return {gap.partition(":")[0] for gap in sandbox.info().gaps}
