"""The status card. It is plain HTML, so it reads the same in a saved or exported notebook."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

Row = tuple[str, Sequence[str]]


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = text
    return element


@dataclass(frozen=True, repr=False)
class StatusCard:
    """`state` is `sound`, `gaps` or `broken`."""

    state: str
    title: str
    rows: Sequence[Row]
    footnote: str

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self.rows) + 2
        lines = [
            f"  {'' if index else label:<{width}}{value}"
            for label, values in self.rows
            for index, value in enumerate(values)
        ]
        return "\n".join([self.title, *lines, self.footnote])

    def _repr_html_(self) -> str:
        card = Element("div", {"class": f"sk-status sk-status-{self.state}"})
        _add(card, "style", Path(__file__).with_name("status.css").read_text(encoding="utf-8"))
        _add(card, "div", self.title, "sk-status-title")
        facts = _add(card, "dl")
        for label, values in self.rows:
            _add(facts, "dt", label)
            cell = _add(facts, "dd")
            for value in values:
                _add(cell, "div", value)
        _add(card, "div", self.footnote, "sk-status-footnote")
        # Dollar signs in a path are not mathematics.
        card.set("class", f"{card.get('class')} tex2jax_ignore mathjax_ignore")
        return tostring(card, encoding="unicode", method="html")
