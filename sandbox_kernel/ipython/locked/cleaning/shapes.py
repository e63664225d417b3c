"""Checks for untrusted JSON. Each returns the value to pass on, or raises `Refused`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

Check = Callable[[Any], Any]


class Refused(Exception):
    pass


def of_type(*kinds: type) -> Check:
    def check(value: object) -> object:
        if not isinstance(value, kinds):
            raise Refused
        return value

    return check


text = of_type(str)
flag = of_type(bool)
number = of_type(int, float)
mapping = of_type(dict)
sequence = of_type(list)


def matching(pattern: str) -> Check:
    whole = re.compile(pattern, re.ASCII).fullmatch

    def check(value: object) -> object:
        if not whole(text(value)):
            raise Refused
        return value

    return check


def either(first: Check, second: Check) -> Check:
    def check(value: object) -> object:
        try:
            return first(value)
        except Refused:
            return second(value)

    return check


def optional(check: Check) -> Check:
    return lambda value: None if value is None else check(value)


def each(check: Check) -> Check:
    """A list, less the items that are refused."""

    def check_list(values: object) -> list[object]:
        kept = []
        for value in sequence(values):
            with suppress(Refused):
                kept.append(check(value))
        return kept

    return check_list


def fields(checks: Mapping[str, Check], *required: str) -> Check:
    """An object, less the fields that are refused or not listed."""

    def check_object(values: object) -> dict[str, object]:
        kept = {}
        for name, value in mapping(values).items():
            if name in checks:
                with suppress(Refused):
                    kept[name] = checks[name](value)
        if not all(name in kept for name in required):
            raise Refused
        return kept

    return check_object


word = matching(r"[\w-]{0,128}")
