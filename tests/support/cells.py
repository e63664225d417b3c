"""Kernels that a module's tests share, and short ways to question them."""

import ast
import json
from contextlib import contextmanager

from support.kernel import Kernel
from support.world import World

LOAD = "%load_ext sandbox_kernel"


@contextmanager
def shared_kernel(*cells):
    """A kernel in a world of its own, which is its `world`."""
    world = World()
    try:
        kernel = Kernel(world)
        kernel.world = world
        try:
            for cell in cells:
                ok(kernel, cell)
            yield kernel
        finally:
            kernel.close()
    finally:
        world.remove()


def ok(kernel, code, **options):
    cell = kernel.run(code, **options)
    assert cell.error is None, cell.text
    return cell


def value(kernel, expression):
    return ast.literal_eval(ok(kernel, f"import sandbox_kernel\nprint(repr({expression}))").stdout)


def running(kernel):
    """The commands that the notebook's sandbox lists as running."""
    return value(kernel, "[p.command for p in sandbox_kernel.current().processes() if p.status == 'running']")


def configure(world, **settings):
    path = world.home / ".jupyter" / "sandbox_kernel_config.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"Sandbox": settings}))
    return path
