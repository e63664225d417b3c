"""A made-up package, for installers to fetch from a test's own server."""

import site
import sys
import zipfile


def make_index(folder, name="madeup"):
    """A simple index under `folder/simple`, with one wheel."""
    (page := folder / "simple" / name).mkdir(parents=True)
    info = f"{name}-1.0.dist-info"
    with zipfile.ZipFile(page / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "VALUE = 42\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:VALUE.bit_length\n")
        wheel.writestr(f"{info}/RECORD", "")


def make_environment(world, folder):
    """A virtual environment that borrows this one's packages, pip among them, so it is quick to make."""
    world.sh(f"{sys.executable} -m venv --without-pip {folder}")
    (libraries,) = folder.glob("lib/python*/site-packages")
    borrowed = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (libraries / "borrowed.pth").write_text(borrowed)
    (pip := folder / "bin" / "pip").write_text(f'#!/bin/sh\nexec {folder}/bin/python -m pip "$@"\n')
    pip.chmod(0o755)
    return libraries
