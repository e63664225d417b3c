"""The addresses that an output may hold.

The browser fetches with the user's login and outside the network policy, so nothing remote loads unasked.
"""

import re

# An element's id becomes a global variable of the page, and a label can click any element by its id.
_ID_PREFIX = "sk-out-"
_EMBEDDED = re.compile(r"data:(image|audio|video)/[\w.+-]+[;,]", re.ASCII)
_BELOW_HERE = re.compile(r"(\./)?(\w[\w .+=,@-]*/)*\w[\w .+=,@-]*(\?[\w=.]*)?")
_LINK = re.compile(r"https?://|mailto:|[\w./][^:\\]*\Z", re.IGNORECASE)


def own_id(name: str) -> str:
    return name if name.startswith(_ID_PREFIX) else _ID_PREFIX + name


def fragment(url: str) -> str | None:
    return f"#{own_id(url[1:])}" if url.startswith("#") else None


def embedded(url: str) -> str | None:
    return url if _EMBEDDED.match(url) else None


def source(url: str, is_image: bool) -> str | None:
    """What may load with no click. A player gets no file, which could be a playlist of other addresses."""
    return url if is_image and _BELOW_HERE.fullmatch(url) else embedded(url)


def link(url: str) -> str | None:
    return url if _LINK.match(url) else fragment(url)
