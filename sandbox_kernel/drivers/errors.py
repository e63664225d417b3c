"""What a controller raises. Each error names its sandbox in `id`."""

from ..policy.errors import SandboxError, SandboxUnavailableError


class SandboxNotFoundError(SandboxError, LookupError):
    code = "not-found"

    def __init__(self, message: str, *, id: str = "") -> None:
        super().__init__(message)
        self.id = id


class SandboxStateError(SandboxError, RuntimeError):
    """The sandbox's `status` does not allow the call."""

    code = "wrong-state"

    def __init__(self, message: str, *, id: str = "", status: str = "") -> None:
        super().__init__(message)
        self.id, self.status = id, status


class SandboxBusyError(SandboxStateError):
    """The sandbox is open in the process that `holder` describes."""

    code = "busy"

    def __init__(self, message: str, *, id: str = "", status: str = "", holder: str = "") -> None:
        super().__init__(message, id=id, status=status)
        self.holder = holder


class RecordError(SandboxError):
    """The file or folder at `path` is damaged, too new or out of reach."""

    code = "bad-record"

    def __init__(self, message: str, *, id: str = "", path: str = "") -> None:
        super().__init__(message)
        self.id, self.path = id, path


class DriverError(SandboxUnavailableError):
    """A driver could not be loaded, or failed. Secrets are redacted."""

    code = "driver-failure"

    def __init__(self, message: str, *, id: str = "", driver: str = "") -> None:
        super().__init__(message)
        self.id, self.driver = id, driver
