"""The settings in docs/jupyterhub.md, on a real server."""

import re
from pathlib import Path

from sandbox_kernel.settings import loading
from support import jupyter
from support.locked import install_on

SERVER_CONFIG, SANDBOX_CONFIG = re.findall(
    r"(?s)```python\n(.*?)```", (Path(__file__).parents[2] / "docs/jupyterhub.md").read_text()
)


def test_the_name_python3_leads_to_the_locked_kernel_and_no_other_is_offered(monkeypatch):
    monkeypatch.setattr(jupyter, "_CONFIG", jupyter._CONFIG + SERVER_CONFIG)
    # This environment's own kernelspec must stay, so the user's folder is made to come first.
    server = jupyter.Server(env={"JUPYTER_PREFER_ENV_PATH": "0"})
    try:
        spec = install_on(server.world, "container")
        spec.rename(spec.with_name("python3"))
        specs = server.request("GET", "api/kernelspecs").body["kernelspecs"]
        assert {name: one["spec"]["display_name"] for name, one in specs.items()} == {
            "python3": "Python 3 (sandboxed)"
        }
        kernel = jupyter.ServerKernel(server)
        assert kernel.run(f"open({str(server.world.outside / 'new')!r}, 'w')").error
        assert (kernel.state()["locked"], kernel.sandboxes()["notebook"]["backend"]) == (True, "landlock")
        kernel.close()
    finally:
        server.close()


def test_the_ceiling_is_valid(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "system_folders", lambda: [str(tmp_path)])
    (file := tmp_path / "sandbox_kernel_config.py").write_text(SANDBOX_CONFIG)
    ceiling = loading.load_files([str(file)]).ceiling
    assert (ceiling.approvals, ceiling.allow_output_scripts) == (("write", "host"), False)
