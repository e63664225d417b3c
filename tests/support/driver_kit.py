"""What the conformance suite needs to know about one driver. Each module of tests/drivers/kits yields one."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Kit:
    """`options` are for `create`. `existing` gives those for `register`, from a folder that exists."""

    driver: str
    options: dict = field(default_factory=dict)
    existing: Callable | None = None
