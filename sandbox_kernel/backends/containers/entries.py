"""The two entry points. They can be loaded on any system."""

import sys

from ..base import Backend, BackendError, Enclosure, Placement


def _open_oci(placement: Placement) -> Enclosure:
    if sys.platform != "linux":
        raise BackendError("It needs Linux. Use the podman backend.")
    from .runtimes import kind_of

    runtime = placement.options.get("runtime", "")
    if placement.capped and runtime.startswith("/"):
        raise BackendError("A runtime of your own could pass the operator's ceiling. Give only its name.")
    if kind_of(runtime) != "runsc" and not placement.options.get("rootfs"):
        from .oci_host import HostEnclosure

        return HostEnclosure(placement)
    from .enclosure import ContainerEnclosure
    from .oci_root import OciEngine

    return ContainerEnclosure("oci", OciEngine(placement), placement)


def _open_podman(placement: Placement) -> Enclosure:
    if sys.platform == "win32":
        raise BackendError("It cannot show Windows paths in a container. Run Jupyter and Podman in WSL2.")
    from .enclosure import ContainerEnclosure
    from .podman import PodmanEngine

    return ContainerEnclosure("podman", PodmanEngine(placement), placement)


OCI = Backend(1, _open_oci, ("rootfs", "runtime"))
PODMAN = Backend(1, _open_podman, ("image",))
