import sys

import pytest

from sandbox_kernel import _imports
from sandbox_kernel._plugins import PluginError, Plugins
from sandbox_kernel.backends.registry import BACKENDS

PLUGINS = Plugins("test.plugins", 1)


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(module, source, name=None, group=PLUGINS.group):
        modules.append(module)
        (tmp_path / f"{module}.py").write_text(source)
        (info := tmp_path / f"{module}-1.dist-info").mkdir()
        (info / "entry_points.txt").write_text(f"[{group}]\n{name or module} = {module}\n")

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit('bye')", "SystemExit: bye"),
        ("api_version = 2", "API version 2, and this sandbox-kernel needs 1"),
        ("", "API version None"),
    ],
)
def test_a_broken_plugin_is_reported_and_harms_no_other(install, source, reason):
    install("plugin_bad", source)
    install("plugin_good", "api_version = 1")
    with pytest.raises(PluginError, match=reason):
        PLUGINS.load("plugin_bad")
    assert PLUGINS.load("plugin_good").__name__ == "plugin_good"


def test_two_plugins_of_one_name_are_both_refused(install):
    install("plugin_a", "api_version = 1", "same")
    install("plugin_b", "api_version = 1", "same")
    with pytest.raises(PluginError, match="Uninstall one"):
        PLUGINS.load("same")


def test_a_built_in_backend_cannot_be_replaced(install):
    install("plugin_rival", "api_version = 1", "landlock", BACKENDS.group)
    assert type(BACKENDS.load("landlock")).__name__ == "Backend"


def test_a_distribution_in_the_working_folder_is_not_seen(install, tmp_path, monkeypatch):
    install("plugin_planted", "api_version = 1")
    assert PLUGINS.names() == ["plugin_planted"]
    monkeypatch.chdir(tmp_path)
    assert PLUGINS.names() == []


def test_nor_is_one_deeper_in_a_workspace_as_after_an_editable_install(install, tmp_path, monkeypatch):
    install("plugin_planted", "api_version = 1")
    assert PLUGINS.names() == ["plugin_planted"]
    monkeypatch.setattr(_imports, "workspaces", {str(tmp_path.parent)})
    assert PLUGINS.names() == []
