import os
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.settings import autoload
from sandbox_kernel.settings.autoload import disable, enable, enabled_scopes

# Points IPython's environment and system folders at the test's own.
REDIRECT = """
import os, IPython.core.application as app
app.ENV_CONFIG_DIRS[:] = [os.environ["HOME"] + "/prefix/etc/ipython"]
app.SYSTEM_CONFIG_DIRS[:] = [os.environ["HOME"] + "/etc/ipython"]
"""
LOADED = "getattr(get_ipython(), 'stand_ins', [])"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "prefix"))
    monkeypatch.setattr(autoload, "_SYSTEM_FOLDER", str(tmp_path / "etc/ipython"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "modules").mkdir()
    for name in ("sandbox_kernel", "theirs", "extra"):
        (tmp_path / f"modules/{name}.py").write_text(
            "def load_ipython_extension(shell):\n    vars(shell).setdefault('stand_ins', []).append(__name__)"
        )
    return tmp_path


@pytest.fixture
def config(home):
    (home / "ipython/profile_default/startup").mkdir(parents=True)
    return home / "ipython/profile_default/ipython_config.py"


def loaded_in_kernel():
    file, _ = write_connection_file("kernel.json", transport="ipc", ip="socket", key=b"test")
    launch = REDIRECT + "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()"
    client = BlockingKernelClient(connection_file=os.path.abspath(file))
    client.load_connection_file()
    with subprocess.Popen([sys.executable, "-c", launch, "-f", file]) as kernel:
        try:
            client.start_channels(hb=False)
            reply = client.execute("", user_expressions={"loaded": LOADED}, reply=True, timeout=120)
        finally:
            client.stop_channels()
            kernel.kill()
    return reply["content"]["user_expressions"]["loaded"]["data"]["text/plain"]


@pytest.mark.parametrize("scope", autoload.SCOPES)
def test_kernels_load_ours_and_the_users_own_extensions(config, scope):
    config.write_text("c.InteractiveShellApp.extensions = ['theirs']\n")
    enable(scope)
    config.with_name("ipython_kernel_config.py").write_text("c.IPKernelApp.extra_extensions = ['extra']")
    (config.parent / "startup/00-broken.py").write_text("import not_installed")
    assert enabled_scopes() == [scope]
    assert loaded_in_kernel() == "['sandbox_kernel', 'theirs', 'extra']"


def test_disable_leaves_the_users_extensions(config):
    config.write_text("c.InteractiveShellApp.extensions = ['theirs']\n")
    enable("user")
    disable("user")
    assert enabled_scopes() == []
    assert loaded_in_kernel() == "['theirs']"


def test_terminal_ipython_loads_it_once_despite_a_failing_config(config):
    config.write_text("import not_installed\n")
    for scope in autoload.SCOPES:
        enable(scope)
    launch = (
        REDIRECT + f"import IPython; IPython.start_ipython(['--ext=extra', '-c', {f'print({LOADED})'!r}])"
    )
    assert "['sandbox_kernel', 'extra']" in subprocess.check_output([sys.executable, "-c", launch], text=True)


@pytest.mark.parametrize(
    "source",
    [
        b"c.A.b = 1",
        b"\xef\xbb\xbfc.A.b = 1\r\n",
        b"#!/usr/bin/env python\n# coding: latin-1\nc.A.b = '\xe9'\n",
        b'"""Mine."""\nfrom __future__ import (\n    annotations,\n)\nc.A.b = 1\n',
    ],
)
def test_repeating_is_harmless_and_disable_restores_every_byte(config, source):
    config.write_bytes(source)
    assert enable("user") == str(config)
    once = config.read_bytes()
    enable("user")
    assert (config.read_bytes(), enabled_scopes()) == (once, ["user"])
    assert disable("user") == disable("user") == str(config)
    assert config.read_bytes() == source


def test_a_symlinked_config_keeps_its_link_and_mode(home, config):
    (home / "dotfile").write_text("c.A.b = 1\n")
    (home / "dotfile").chmod(0o640)
    config.symlink_to(home / "dotfile")
    enable("user")
    assert (config.is_symlink(), config.stat().st_mode & 0o777, enabled_scopes()) == (True, 0o640, ["user"])


def test_a_new_system_file_is_readable_by_all_and_goes_on_disable():
    umask = os.umask(0o077)
    try:
        path = Path(enable("system"))
    finally:
        os.umask(umask)
    assert [made.stat().st_mode & 0o777 for made in (path, path.parent)] == [0o644, 0o755]
    disable("system")
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("action", [enable, disable])
@pytest.mark.parametrize("damage", ["c.A.b = (\n", "# >>> sandbox-kernel >>>\nc.A.b = 1\n"])
def test_a_file_that_cannot_be_parsed_is_left_alone(config, action, damage):
    config.write_text(damage)
    with pytest.raises(PolicyError, match=r"Cannot parse .*ipython_config\.py"):
        action("user")
    assert config.read_text() == damage


def test_a_block_that_ipython_would_not_run_is_not_enabled(config):
    enable("user")
    source = config.read_text()
    for broken in (source + "(", source.replace("\n", "\n# ")):
        config.write_text(broken)
        assert enabled_scopes() == []


def test_a_failed_write_leaves_the_file_alone(config, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    config.write_text("c.A.b = 1\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PolicyError, match=r"Cannot change .*No space left"):
        enable("user")
    assert config.read_text() == "c.A.b = 1\n"
    assert sorted(os.listdir(config.parent)) == ["ipython_config.py", "startup"]


def test_a_misspelt_scope_gets_a_suggestion():
    with pytest.raises(PolicyError, match="Did you mean 'sys-prefix'"):
        enable("sys_prefix")
