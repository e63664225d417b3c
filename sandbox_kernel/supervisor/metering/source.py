"""Where this system's figures about processes come from."""

import sys

if sys.platform == "linux":
    from . import sampling
    from .details import describe, listening_ports
else:
    from . import from_psutil as sampling
    from .from_psutil import describe, listening_ports

__all__ = ["describe", "listening_ports", "sampling"]
