"""Cleans a MIME bundle: one output in its several forms."""

from collections.abc import Callable, Container
from typing import Any

from . import markdown, markup, svg, tex
from .notes import Removed, named
from .shapes import Refused, fields, flag, mapping, matching, number, text, word

VIEW = "application/vnd.jupyter.widget-view+json"
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp")
# An export writes this into an attribute as it is.
_base64 = matching(r"[A-Za-z0-9+/=\s]*")
_view = fields({"model_id": text, "version_major": number, "version_minor": number}, "model_id")
_image_metadata = fields({"width": number, "height": number, "needs_background": word, "unconfined": flag})
_metadata = fields(
    {
        **dict.fromkeys((*_IMAGES, "image/svg+xml"), _image_metadata),
        "application/json": fields({"expanded": flag, "root": word}),
        "needs_background": word,
    }
)
_TEXTS: dict[str, Callable[[str, Removed], str]] = {
    "text/plain": lambda source, _: source,
    "text/html": markup.clean,
    "text/latex": tex.clean,
    "text/markdown": tex.clean,
    "image/svg+xml": svg.clean,
    **dict.fromkeys(_IMAGES, lambda source, _: _base64(source)),
}


def joined(value: object) -> str:
    """Notebooks keep text as a list of lines."""
    return "".join(map(text, value)) if isinstance(value, list) else str(text(value))


def _forms(data: dict[str, Any], models: Container[str], removed: Removed) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for kind, value in data.items():
        try:
            if kind == "application/json":
                kept[kind] = value
            elif kind == VIEW and (view := _view(value))["model_id"] in models:
                # The page may hold other models, from the notebook's file, that were never cleaned.
                kept[kind] = view
            elif kind == "text/markdown" and not markdown.is_prose(source := joined(value)):
                if "text/html" not in data:
                    kept["text/html"] = markup.clean(markdown.to_html(markup.encodable(source)), removed)
            elif kind in _TEXTS:
                kept[kind] = _TEXTS[kind](joined(value), removed)
            else:
                raise Refused
        except Refused:
            removed.add(named("data of type", kind))
    return kept


def clean(output: object, models: Container[str], unmarked: Removed) -> dict[str, Any]:
    """Gives `data` and `metadata`. A removal that the form on show cannot mark is added to `unmarked`."""
    data, metadata = (mapping(output).get(name) for name in ("data", "metadata"))
    removed = Removed()
    kept = _forms(data if isinstance(data, dict) else {}, models, removed)
    if removed:
        kept["text/plain"] = f"{kept.get('text/plain', '')}\n{removed.text()}".lstrip("\n")
        if "text/html" in kept:
            kept["text/html"] = removed.html() + kept["text/html"]
        if VIEW in kept or ("text/html" not in kept and len(kept) > 1):
            unmarked |= removed
    return {"data": kept, "metadata": _metadata(metadata) if isinstance(metadata, dict) else {}}
