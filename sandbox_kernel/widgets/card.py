"""What the approval card, the block notice and the input box's closer share."""

from typing import Any

import anywidget


class Card(anywidget.AnyWidget):
    def bundle(self, text: str) -> dict[str, Any]:
        """The output that shows this view, or `text` where widgets do not render."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"text/plain": text, "application/vnd.jupyter.widget-view+json": view}

    def close(self) -> None:
        # ipywidgets makes a second widget for the layout, and leaves it open.
        if self.comm is not None:
            self.layout.close()
        super().close()
