"""Reads a shell command and says what it can do. The operating system stays the guard."""

from .results import Classification, Install, Part
from .walk import classify

__all__ = ["Classification", "Install", "Part", "classify"]
