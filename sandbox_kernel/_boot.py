"""Starts a helper process: `python -I -S _boot.py MODULE IMPORT_PATH ARGS...`.

The package is loaded from beside this file, so that no folder above it joins the import path.
"""

import gc
import os
import sys


def helper_argv(module: str, import_path: list[str], *args: object) -> list[str]:
    here = os.path.realpath(__file__)
    # On Windows an environment's python.exe only starts the real one, under another process id.
    # Elsewhere a link on the way to it could be one that a command can replace.
    python = vars(sys)["_base_executable"] if sys.platform == "win32" else os.path.realpath(sys.executable)
    return [python, "-I", "-S", here, module, os.pathsep.join(import_path), *map(str, args)]


if __name__ == "__main__":
    package = sys.modules["sandbox_kernel"] = type(sys)("sandbox_kernel")
    package.__path__ = [os.path.dirname(__file__)]
    sys.path += [entry for entry in sys.argv[2].split(os.pathsep) if entry and entry not in sys.path]
    gc.disable()
    main = __import__(f"sandbox_kernel.{sys.argv[1]}", fromlist=["main"]).main
    gc.freeze()
    gc.enable()
    main(*sys.argv[3:])
