"""Damages valid input. `pick(n)` gives a number below n, from a seeded source."""

import copy

ODD_VALUES = (
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, -(2**70), 10**400, float("inf"), float("nan")),
    *("", " ", "x", "\0", "\ud800", "é\n", "²", "x" * 5000, [], [None], [[]], ["", 0], {}, {"": {}}),
)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def damaged_json(value, pick, replacements=ODD_VALUES):
    value = copy.deepcopy(value)
    for _ in range(1 + pick(3)):
        if places := list(_places(value)):
            holder, key = places[pick(len(places))]
            if pick(6) == 5:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(replacements[pick(len(replacements))])
    return value


def damaged_bytes(data, pick):
    for _ in range(1 + pick(4)):
        start = pick(len(data) + 1)
        data = data[:start] + bytes(pick(256) for _ in range(pick(4))) + data[start + pick(8) :]
    return data
