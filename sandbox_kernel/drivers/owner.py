"""What the supervisor must know about this process, and cannot ask Jupyter itself."""

import os
import site
import sys
import tempfile

from jupyter_core import paths

from .._imports import trusted_path
from ..policy.defaults import JUPYTER_DATA
from ..supervisor.messages import Owner

_SERVER_CONFIGS = [
    f"{name}_config.{extension}"
    for name in ("jupyter", "jupyter_server", "jupyter_notebook", "jupyter_lab", "jupyterhub")
    for extension in ("py", "json")
]


def kernel_connection_file() -> str | None:
    application = sys.modules.get("ipykernel.kernelapp")
    if application is None or not application.IPKernelApp.initialized():
        return None
    return str(application.IPKernelApp.instance().abs_connection_file)


def _secrets(connection_file: str | None) -> list[str]:
    home = os.path.expanduser("~")
    # Other servers of this user may run without this process's JUPYTER_* variables.
    data = {paths.jupyter_data_dir(), *(home + folder[1:] for folder in JUPYTER_DATA)}
    user_config = {paths.jupyter_config_dir(), f"{home}/.jupyter"}
    secrets = [paths.jupyter_runtime_dir()]
    secrets += [f"{folder}/{name}" for folder in data for name in ("runtime", "notebook_secret")]
    secrets += [f"{folder}/{name}" for folder in user_config for name in _SERVER_CONFIGS]
    shared = [f"{folder}/{name}" for folder in paths.jupyter_config_path() for name in _SERVER_CONFIGS]
    secrets += filter(os.path.exists, shared)
    return sorted({os.path.abspath(path) for path in [*secrets, *filter(None, [connection_file])]})


def describe_owner(config_files: list[str]) -> Owner:
    connection_file = kernel_connection_file()
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    libraries = [entry for entry in trusted_path() if entry.endswith("-packages")]
    return Owner(
        home=os.path.expanduser("~"),
        temp=tempfile.gettempdir(),
        environ=dict(os.environ),
        environments=[sys.prefix, sys.base_prefix, site.getusersitepackages(), package, *libraries],
        import_path=[os.path.abspath(entry) for entry in sys.path],
        secrets=_secrets(connection_file),
        config_files=config_files,
        runtime_dir=paths.jupyter_runtime_dir(),
        connection_file=connection_file,
    )
