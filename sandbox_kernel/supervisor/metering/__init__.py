"""Measures a command's tree, and says when it has passed a limit."""

from .accounting import Accounting
from .meter import Meter

__all__ = ["Accounting", "Meter"]
