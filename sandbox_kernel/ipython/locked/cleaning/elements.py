"""The elements and attributes of HTML and SVG that are passed on."""

import re

from . import css, urls
from .notes import Removed, named


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


HTML_TAGS = _words(
    """a abbr address audio b bdi bdo big blockquote br caption center cite code col colgroup dd del details
    dfn div dl dt em figcaption figure font footer h1 h2 h3 h4 h5 h6 header hr i img input ins kbd label li
    mark meter ol p pre progress q rp rt ruby s samp section small source span strike strong sub summary sup
    table tbody td tfoot th thead time tr tt u ul var video"""
)
SVG_TAGS = _words(
    """a circle clipPath defs ellipse g image line linearGradient marker mask path pattern polygon polyline
    radialGradient rect stop svg symbol text textPath tspan use"""
)
_PLAIN = _words(
    """align alt aria-hidden aria-label bgcolor border cellpadding cellspacing checked class color colspan
    controls dir disabled face height hidden lang loop max min muted open reversed role rowspan scope size
    span start title type valign value width baseProfile clip-rule clipPathUnits cx cy d dominant-baseline
    dx dy fill-opacity fill-rule font-family font-size font-stretch font-style font-weight fx fy
    gradientTransform gradientUnits markerHeight markerUnits markerWidth maskUnits offset opacity orient
    overflow patternTransform patternUnits points preserveAspectRatio r refX refY rotate rx ry
    shape-rendering startOffset stop-color stop-opacity stroke-dasharray stroke-dashoffset stroke-linecap
    stroke-linejoin stroke-miterlimit stroke-opacity stroke-width text-anchor text-decoration textLength
    transform version viewBox visibility x x1 x2 y y1 y2"""
)
_PAINTS = _words("clip-path fill marker-end marker-mid marker-start mask stroke")
ATTRIBUTES = _PLAIN | _PAINTS | _words("for href id src style")

# These only choose the words of a note. What is kept is decided above.
_UNSEEN = _words("article body desc head html main meta metadata namedview nav style title wbr")
_ACTIVE = re.compile(r"""(?:^|[\s"'/])(on[a-z]+|data-commandlinker-[a-z]+)\s*=""", re.IGNORECASE)
_SCHEME = re.compile(r"""(?:href|src)\s*=["'\s]*(?!https?:|mailto:|data:)[a-z]{1,40}:""", re.IGNORECASE)


def note_element(tag: str, removed: Removed) -> None:
    if tag not in _UNSEEN:
        removed.add(named("the element", tag))


def note_attributes(written: str, removed: Removed) -> None:
    removed.update(named("the attribute", name.lower()) for name in _ACTIVE.findall(written))
    if _SCHEME.search(written):
        removed.add("a link")


def attribute(tag: str, name: str, value: str, removed: Removed) -> str | None:
    """The value to keep, if any."""
    if name in _PLAIN:
        return value
    if name == "style":
        return css.inline(value, removed) or None
    if name in ("id", "for"):
        return urls.own_id(value)
    if name in _PAINTS:
        kept = css.value(value)
    elif name == "src":
        kept = urls.source(value.strip(), tag == "img")
    elif name == "href":
        kept = {"a": urls.link, "image": urls.embedded}.get(tag, urls.fragment)(value.strip())
    else:
        return None
    if kept is None and value:
        removed.add("a link" if tag == "a" else "content from another address")
    return kept
