"""The Jupyter Server extension behind the panel."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jupyter_server.serverapp import ServerApp


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: "ServerApp") -> None:
    from jupyter_server.utils import url_path_join

    from . import saved_widgets
    from .feed import Feed
    from .handlers import ROUTES
    from .kernels import Kernels

    saved_widgets.guard(server)
    kernels = Kernels(server.kernel_manager)
    shared = {"kernels": kernels, "feed": Feed(kernels)}
    base = url_path_join(server.base_url, "sandbox-kernel/api")
    routes = [(base + path.replace("{}", "([^/]+)"), handler, shared) for path, handler in ROUTES.items()]
    server.web_app.add_handlers(".*$", routes)  # type: ignore[no-untyped-call, unused-ignore]
