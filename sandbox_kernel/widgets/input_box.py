"""An invisible view that submits its cell's input box, or sends a message if it can reach none."""

import traitlets

from .card import Card, source


class BoxCloser(Card):
    _esm = source("input_box.js")
    prompt = traitlets.Unicode().tag(sync=True)
