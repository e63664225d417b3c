"""Cleans SVG. JupyterLab shows it as an image, but other front ends and exports put it in the page."""

from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from . import css, elements
from .markup import encodable
from .notes import Removed
from .shapes import Refused

_NAMESPACES = {"xmlns": "http://www.w3.org/2000/svg", "xmlns:xlink": "http://www.w3.org/1999/xlink"}
_CLASS = "sk-drawing"
_DEEPEST = 200


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _copy(old: Element, new: Element, removed: Removed, depth: int) -> None:
    if depth > _DEEPEST:
        raise Refused
    for name, value in old.items():
        name = _local(name)
        if name == "space" and value == "preserve":
            new.set("xml:space", value)
        elif (kept := elements.attribute(new.tag, name, value, removed)) is not None:
            new.set("xlink:href" if name == "href" else name, kept)
        else:
            elements.note_attributes(f"{name}=", removed)
    new.text = old.text
    for child in old:
        tag = _local(child.tag)
        if tag in elements.SVG_TAGS:
            _copy(child, copy := SubElement(new, tag), removed, depth + 1)
            copy.tail = child.tail
        elif tag == "style":
            SubElement(new, tag).text = css.sheet(child.text or "", f".{_CLASS}", removed)
        elif tag == "title":
            SubElement(new, tag).text = child.text
        else:
            elements.note_element(tag, removed)


def clean(source: str, removed: Removed) -> str:
    # Entities can swell a few bytes into gigabytes.
    if "<!ENTITY" in source:
        raise Refused
    try:
        old = fromstring(encodable(source).strip())
    except (ParseError, ValueError):
        raise Refused from None
    if _local(old.tag) != "svg":
        raise Refused
    new = Element("svg", _NAMESPACES)
    _copy(old, new, removed, 0)
    new.set("class", _CLASS)
    return tostring(new, encoding="unicode")
