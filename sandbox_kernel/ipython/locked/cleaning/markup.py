"""Cleans HTML."""

import re
from collections.abc import Callable

import nh3

from . import css, elements, tex
from .notes import Removed

# `article` is not among the tags that are kept, so no end tag in an output can close this one.
# Paint containment clips all that is inside, however it is positioned.
_BOX = '<article class="sk-output" style="contain:paint;overflow:auto">{}</article>'
_SCOPE = ":where(article.sk-output)"
_NEEDS_BOX = re.compile(r' (class|style)="|<svg|<style|[$\\]')
_TAGS = elements.HTML_TAGS | elements.SVG_TAGS
_LOWER_TAGS = {tag.lower() for tag in _TAGS}
_WITH_CONTENT = {"script", "style", "title", "desc", "metadata", "iframe", "textarea", "select"}
_START_TAG = re.compile(r"<([a-zA-Z][^\s/<>]*)([^<>]*)")
_SHEET = re.compile(r"<style\b[^<>]*>(.*?)(?:</style|\Z)", re.DOTALL | re.IGNORECASE)
_SCRIPT = re.compile(r"(<script\b).*?(?:</script|\Z)", re.DOTALL | re.IGNORECASE)
_INLINE_TAGS = frozenset(("a", "abbr", "b", "code", "em", "i", "img", "li", "ol", "span", "strong", "ul"))


def encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _sanitized(
    html: str, tags: frozenset[str], attribute: Callable[[str, str, str], str | None], removed: Removed
) -> str:
    for tag, rest in _START_TAG.findall(_SCRIPT.sub(r"\1>", html)):
        if tag.lower() not in _LOWER_TAGS:
            elements.note_element(tag.lower(), removed)
        elements.note_attributes(rest, removed)
    kept = nh3.clean(
        html,
        tags=set(tags),
        clean_content_tags=_WITH_CONTENT,
        attributes={"*": set(elements.ATTRIBUTES)},
        attribute_filter=attribute,
        # Libraries fold their summaries with check boxes. No other input is of use without a form.
        set_tag_attribute_values={"input": {"type": "checkbox"}},
        url_schemes={"http", "https", "mailto", "data"},
    )
    return tex.clean(kept, removed)


def clean(html: str, removed: Removed) -> str:
    html = encodable(html)

    def attribute(tag: str, name: str, value: str) -> str | None:
        return value if name == "rel" else elements.attribute(tag, name, value, removed)

    # Style sheets are lifted out and written anew, so nh3 keeps no element whose text is not escaped.
    rules = "".join(css.sheet(text, _SCOPE, removed) for text in _SHEET.findall(html))
    kept = (f"<style>{rules}</style>" if rules else "") + _sanitized(html, _TAGS, attribute, removed)
    return _BOX.format(kept) if _NEEDS_BOX.search(kept) else kept


def clean_label(html: str, removed: Removed) -> str:
    """For a widget's description, which gets no box."""

    def attribute(tag: str, name: str, value: str) -> str | None:
        kept = elements.attribute(tag, name, value, removed) if name != "class" else None
        # ipywidgets cuts formulas out, cleans the rest and pastes them back, even into an attribute.
        return None if kept is None or re.search(r"[$\\]|@@", kept) else kept

    return _sanitized(encodable(html), _INLINE_TAGS, attribute, removed)
