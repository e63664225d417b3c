"""A Python environment of a sandbox's own, so that what an agent installs never reaches the owner's."""

import os
import shlex
import venv

from .messages import Owner


def make_environment(owner: Owner, private: str, temp: str) -> str:
    """It is built where no command can interfere, then moved."""
    name = f"environment-{os.urandom(4).hex()}"
    build_environment(owner.import_path, building := f"{private}/{name}", final := f"{temp}/{name}")
    os.rename(building, final)
    return final


def build_environment(import_path: list[str], building: str, final: str) -> None:
    """It starts out with the packages on `import_path`, and works once it has been moved to `final`."""
    builder = venv.EnvBuilder(symlinks=True)
    context = builder.ensure_directories(building)
    builder.create_configuration(context)
    builder.setup_python(context)
    borrowed = [path for path in dict.fromkeys(import_path) if path.endswith("-packages")]
    (libraries,) = (entry.path for entry in os.scandir(f"{building}/lib"))
    with open(f"{libraries}/site-packages/owner.pth", "w") as file:
        file.writelines(f"import site; site.addsitedir({path!a})\n" for path in borrowed)
    for program in ("pip", "pip3"):
        with open(os.open(f"{building}/bin/{program}", os.O_CREAT | os.O_WRONLY, 0o755), "w") as file:
            file.write(f'#!/bin/sh\nexec {shlex.quote(final)}/bin/python -m pip "$@"\n')
