"""Runs the tour with nobody to answer its questions, and prints what ran and what was blocked.

Usage: python notebooks/demo.py [NOTEBOOK]
"""

import re
import sys
import textwrap
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

TOUR = Path(__file__).with_name("tour.ipynb")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def show(cell: NotebookNode, **_: object) -> None:
    if {"quiet", "results"} & set(cell.metadata.get("tags", ())):
        return
    print(textwrap.indent(cell.source, ">>> "))
    for output in cell.outputs:
        if output.output_type == "stream":
            print(output.text.replace("\r\n", "\n"), end="")
        elif text := output.get("data", {}).get("text/plain"):
            print(text)
    print(flush=True)


def run(path: Path) -> dict[str, dict[str, bool]]:
    """The evidence that the tour has gathered."""
    notebook = nbformat.read(path, as_version=4)
    # With no folders to search, `python3` is this interpreter and not a kernel that the user installed.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=manager, timeout=120, extra_arguments=["--log-level=ERROR"])
    client.on_cell_executed = show
    client.execute(cleanup_kc=True)
    (results,) = (cell for cell in notebook.cells if "results" in cell.metadata.get("tags", ()))
    return results.outputs[0].data["application/json"]


def main() -> int:
    try:
        results = run(Path(sys.argv[1]) if sys.argv[1:] else TOUR)
    except CellExecutionError as error:
        print(_COLOUR.sub("", str(error)), "The tour stopped early.", sep="\n", file=sys.stderr)
        return 1
    for expected, checks in results.items():
        for what, held in checks.items():
            print(f"{expected if held else f'NOT {expected.upper()}':<12} {what}")
    return 0 if all(held for checks in results.values() for held in checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
