"""What is known about programs and paths, as data. Lists of names are strings split at white space."""

from collections.abc import Mapping
from typing import TypeVar

_T = TypeVar("_T")


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def by_name(groups: Mapping[str, _T]) -> dict[str, _T]:
    return {name: entry for group, entry in groups.items() for name in group.split()}
