"""An invisible view that submits its cell's input box, or sends a message if it can reach none."""

import traitlets

from . import sources
from .card import Card


class BoxCloser(Card):
    _esm, _css = sources.read("input_box")
    prompt = traitlets.Unicode().tag(sync=True)
