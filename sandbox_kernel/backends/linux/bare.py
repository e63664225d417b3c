"""`signal` and `socket` without their enums, which would slow the fork server's start and each fork of it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    import socket
else:
    import _signal as signal
    import _socket as socket

__all__ = ["signal", "socket"]
