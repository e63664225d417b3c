"""A Python environment of a sandbox's own, so that what an agent installs never reaches the owner's."""

import os
import shlex
import venv

from .messages import Owner


def make_environment(owner: Owner, private: str, temp: str) -> str:
    """It starts out with the owner's packages. It is built where no command can interfere, then moved."""
    name = f"environment-{os.urandom(4).hex()}"
    building, final = f"{private}/{name}", f"{temp}/{name}"
    builder = venv.EnvBuilder(symlinks=True)
    context = builder.ensure_directories(building)
    builder.create_configuration(context)
    builder.setup_python(context)
    borrowed = [path for path in dict.fromkeys(owner.import_path) if path.endswith("-packages")]
    (libraries,) = (entry.path for entry in os.scandir(f"{building}/lib"))
    with open(f"{libraries}/site-packages/owner.pth", "w") as file:
        file.writelines(f"import site; site.addsitedir({path!a})\n" for path in borrowed)
    for program in ("pip", "pip3"):
        with open(os.open(f"{building}/bin/{program}", os.O_CREAT | os.O_WRONLY, 0o755), "w") as file:
            file.write(f'#!/bin/sh\nexec {shlex.quote(final)}/bin/python -m pip "$@"\n')
    os.rename(building, final)
    return final
