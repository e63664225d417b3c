"""Checks an installed wheel: a kernel's shell is confined, and the Jupyter parts are in place."""

import sys
from pathlib import Path

from jupyter_client.manager import run_kernel

CELL = """
%load_ext sandbox_kernel
!touch inside ../outside
%sandbox
"""

with run_kernel() as client:
    reply = client.execute_interactive(CELL, timeout=120, allow_stdin=False)

assert reply["content"]["status"] == "ok", reply["content"]
assert Path("inside").exists()
assert not Path("../outside").exists()
assert list(Path(sys.prefix).glob("share/jupyter/labextensions/**/remoteEntry*.js"))
assert list(Path(sys.prefix).glob("etc/jupyter/jupyter_server_config.d/*sandbox*"))
print("The wheel works.")
