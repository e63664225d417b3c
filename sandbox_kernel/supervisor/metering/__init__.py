"""Measures a command's tree, and says when it has passed a limit."""

from .meter import Accounting, Meter

__all__ = ["Accounting", "Meter"]
