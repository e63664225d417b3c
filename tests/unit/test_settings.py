import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from jupyter_core import paths

from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.policy.model import Ceiling, Limits, Policy
from sandbox_kernel.settings import Settings, config_files, load_settings, locations, sections


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("JUPYTER_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path / "user"))
    monkeypatch.setattr("site.ENABLE_USER_SITE", False)
    monkeypatch.setattr(paths, "ENV_CONFIG_PATH", [str(tmp_path / "env")])
    monkeypatch.setattr(paths, "SYSTEM_CONFIG_PATH", [str(tmp_path / "local"), str(tmp_path / "system")])
    monkeypatch.setattr(locations, "_ALWAYS_SYSTEM", ())
    return tmp_path


@pytest.fixture
def write(root):
    def write(content, folder="user", suffix=None):
        path = (
            root
            / folder
            / f"sandbox_kernel_config.{suffix or ('py' if isinstance(content, str) else 'json')}"
        )
        path.parent.mkdir(exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def test_defaults_are_the_same_with_no_config_and_an_empty_one(root, write):
    settings = load_settings()
    assert (settings.policy, settings.limits, settings.ceiling) == (Policy(), Limits(), Ceiling())
    assert settings.state_dir == f"{root}/home/.local/state/sandbox-kernel"
    assert settings.cache_dir == f"{root}/home/.cache/sandbox-kernel"
    write("")
    write({"version": 1})
    assert load_settings() == settings


def test_xdg_folders_count_only_if_absolute(root, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    assert load_settings().state_dir == "/state/sandbox-kernel"
    assert load_settings().cache_dir == f"{root}/home/.cache/sandbox-kernel"


def test_traitlets_is_not_imported_without_a_config_file():
    script = (
        "import sys, sandbox_kernel.settings as s; s.locations.config_files = list; s.load_settings();"
        "print('traitlets' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_values_are_read_as_people_type_them(root, write):
    write(
        "c = get_config()\n"
        "c.Sandbox.mode = 'read-only'\nc.Sandbox.paths = {'/Data': 'write'}\nc.Sandbox.memory = '2 GiB'\n"
        "c.Sandbox.approval_timeout = '5m'\nc.Sandbox.cache_limit = '512mb'\nc.Sandbox.backend = 'mine'\n"
        "c.Sandbox.state_dir = '~/state'\nc.Sandbox.spill_dir = '$HOME/spill'\n"
        "c.Sandbox.require_full = True\nc.Sandbox.accept_gaps = ['udp']\n"
        "c.Sandbox.audit_syslog = '[::1]:514'\n"
    )
    assert load_settings() == Settings(
        Policy(mode="read-only", paths={"/Data": "write"}),
        Limits(memory=2**31),
        backend="mine",
        require_full=True,
        accept_gaps=("udp",),
        approval_timeout=300,
        cache_limit=2**29,
        state_dir=f"{root}/home/state",
        spill_dir=f"{root}/home/spill",
        audit_syslog="[::1]:514",
    )


def test_user_config_overrides_extends_and_resets_system_defaults(write):
    shared = {"mode": "read-only", "gpu": False, "allow_hosts": ["a.test"], "paths": {"a": "read"}}
    write({"Sandbox": shared | {"backend": "landlock"}}, "system")
    write(
        "c.Sandbox.mode = 'workspace-write'\nc.Sandbox.allow_hosts.append('b.test')\n"
        "c.Sandbox.paths.update({'b': 'deny'})\nc.Sandbox.backend = None"
    )
    policy = Policy("workspace-write", None, ["a.test", "b.test"], {"a": "read", "b": "deny"}, gpu=False)
    assert load_settings() == Settings(policy)


def test_a_rebound_config_object_is_read(write):
    write("from traitlets.config import Config\nc = Config()\nc.Sandbox.network = 'deny'")
    assert load_settings().policy == Policy(network="deny")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_json_saved_on_windows_is_read(write, encoding):
    write('{\r\n"Sandbox": {"paths": {"é": "read"}}\r\n}\r\n'.encode(encoding))
    assert load_settings().policy == Policy(paths={"é": "read"})


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ({"Sandbx": {}}, "Did you mean 'Sandbox'"),
        ("c.sandbox.mode = 'read-only'", "Did you mean 'Sandbox'"),
        ("c.Sandbox.Mode = 'read-only'", "Did you mean 'mode'"),
        ("c.Sandbox.timeout = 5", "Did you mean 'wall_time'"),
        ("c.Sandbox.limits.memory = '2G'", "Sandbox.memory"),
        ("c.Sandbox.mode == 'read-only'", "mode is named but not set"),
        ("c.Sandbox.mode.append('read-only')", "mode cannot be"),
        ("mode = 'read-only'", "c.Sandbox.mode"),
        ({"mode": "read-only"}, "belongs in the section Sandbox"),
        ({"Sandbox": {"hidden": ["/a"]}}, "belongs in the section Ceiling"),
        ({"Sandbox": {"mode": "readonly"}}, "Did you mean 'read-only'"),
        ({"Sandbox": {"allow-hosts": []}}, "Did you mean 'allow_hosts'"),
        ({"Sandbox": {"require_full": "no"}}, "True, False"),
        ({"Sandbox": {"accept_gaps": "udp"}}, "must be a list"),
        ({"Sandbox": {"backend": " "}}, "backend cannot be"),
        ({"Sandbox": {"state_dir": "state"}}, "absolute path"),
        ({"Sandbox": {"cache_dir": "$XDG_UNSET/cache"}}, "$XDG_UNSET, which is not set"),
        ({"Sandbox": {"audit_limit": 50}}, "64K or more"),
        ({"Sandbox": {"audit_syslog": "logs"}}, "host:port"),
        ({"Sandbox": []}, "must hold settings"),
        (b'{"Sandbox": {"gpu": true, "gpu": false}}', "'gpu' is given twice"),
        (b'{\n"Sandbox": {},}', "line 2"),
        (b"", "{} when empty"),
        (b"[]", "Expected an object"),
        (b'{"\xe9": 1}', "Save it as UTF-8"),
        ("\nc.Sandbox.gpu = false", "Line 2 raised NameError"),
        ("c.Sandbox.mode = ", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(write, content, advice):
    path = write(content)
    with pytest.raises(PolicyError, match=f"^{re.escape(str(path))}: .*{re.escape(advice)}"):
        load_settings()


def test_a_mistake_counts_even_if_overridden(write):
    write({"Sandbox": {"mode": "nope"}}, "system")
    write({"Sandbox": {"mode": "read-only"}})
    with pytest.raises(PolicyError, match="nope"):
        load_settings()


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("gone", path)])
def test_an_unreadable_config_is_not_taken_for_a_missing_one(write, make):
    path = write("")
    path.unlink()
    make(path)
    with pytest.raises(PolicyError, match=re.escape(str(path))):
        load_settings()


def test_the_current_folder_is_never_read(root, write, monkeypatch):
    monkeypatch.chdir(write("raise ValueError", "workspace").parent)
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", f".{os.pathsep}{os.pathsep}../workspace")
    assert load_settings() == Settings()
    assert set(config_files()) == {
        f"{root}/{folder}/sandbox_kernel_config.{suffix}"
        for folder in ("user", "env", "local", "system")
        for suffix in ("py", "json")
    }


@pytest.mark.parametrize("folder", ["user", "env"])
def test_a_ceiling_outside_the_system_folders_is_an_error(root, write, folder):
    write({"Ceiling": {"mode": "read-only"}}, folder)
    with pytest.raises(PolicyError, match=re.escape(f"{root}/system")):
        load_settings()


def test_no_variable_shakes_off_the_ceiling(root, write, monkeypatch):
    write("c.Ceiling.network = 'deny'", "system")
    monkeypatch.setenv("JUPYTER_NO_CONFIG", "1")
    assert load_settings().ceiling == Ceiling(network="deny")
    # As JUPYTER_PLATFORM_DIRS with XDG_CONFIG_DIRS leaves it.
    monkeypatch.setattr(paths, "SYSTEM_CONFIG_PATH", [str(root / "elsewhere")])
    monkeypatch.setattr(locations, "_ALWAYS_SYSTEM", (str(root / "system"),))
    assert load_settings().ceiling == Ceiling(network="deny")


@pytest.mark.parametrize("folders", [("local", "system"), ("system", "local")])
@pytest.mark.parametrize(
    ("key", "one", "other", "expected"),
    [
        ("mode", "read-only", "workspace-write", "read-only"),
        ("network", "allow-all", "loopback", "loopback"),
        ("network", None, "deny", "deny"),
        ("hidden", ["/a"], ["/b"], {"/a", "/b"}),
        ("approvals", ["run", "host"], ["host", "write"], {"host"}),
        ("approvals", [], ["host"], set()),
        ("writable", ["/a", "/b/c", "/d"], ["/a/x", "/b", "/dd", "/d/../e"], {"/a/x", "/b/c"}),
        ("writable", ["."], ["out", "../up", "~/x", "/abs"], {"out"}),
        ("allow_hosts", ["*.a.test:443", "b.test:1"], ["x.a.test", "a.test", "b.test:2"], {"x.a.test:443"}),
        (
            "allow_hosts",
            ["10.0.0.0/8", "*"],
            ["10.1.0.0/16", "localhost", "a.test"],
            {"10.1.0.0/16", "a.test"},
        ),
    ],
)
def test_ceilings_combine_to_the_strictest(write, folders, key, one, other, expected):
    for folder, value in zip(folders, (one, other), strict=True):
        write({"Ceiling": {key: value}}, folder)
    found = getattr(load_settings().ceiling, key)
    assert (set(found) if isinstance(expected, set) else found) == expected


def test_output_scripts_are_off_until_set_and_the_ceiling_can_keep_them_off(write):
    assert not load_settings().allow_output_scripts
    write("c.Ceiling.memory = '1G'", "system")
    write("c.Sandbox.allow_output_scripts = True")
    assert load_settings().allow_output_scripts
    write("c.Ceiling.allow_output_scripts = False", "system")
    assert not load_settings().allow_output_scripts


def test_ceiling_limits_combine_within_one_folder_too(write):
    write("c.Ceiling.memory = '1G'\nc.Ceiling.wall_time = '1h'\nc.Ceiling.contact = 'desk'", "system")
    write({"Ceiling": {"memory": "2G", "wall_time": 60, "processes": 9}}, "system")
    assert load_settings().ceiling == Ceiling(limits=Limits(60, None, "1G", 9), contact="desk")


@pytest.mark.parametrize(
    ("section", "kinds"),
    [(sections.Sandbox, (Policy, Limits, Settings)), (sections.Ceiling, (Ceiling, Limits))],
)
def test_every_field_is_a_trait_and_is_documented(section, kinds):
    traits = section.class_traits(config=True)
    assert set(traits) == {f.name for kind in kinds for f in fields(kind)} - {"policy", "limits", "ceiling"}
    assert all(trait.help in " ".join(section.class_get_help().split()) for trait in traits.values())
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    table = page.split(f"\n## {section.__name__}\n")[1].split("\n## ")[0]
    assert set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|([^|]*)", table)))) == set(traits)
