"""The script and style sheet of each view. The locked kernel's relay reads them without importing widgets."""

import re
from pathlib import Path

_LOCAL_IMPORT = re.compile(r'^import \{[^}]*\} from "\./\w+\.js";$', re.MULTILINE)
_FILES = {
    "approval": ("approval.js", "cards.css"),
    "block": ("block.js", "cards.css"),
    "input_box": ("input_box.js", ""),
    "strip": ("static/live.js static/strip.js", "static/live.css static/strip.css"),
    "top": (
        "static/live.js static/gauges.js static/requests.js static/rows.js static/top.js",
        "static/live.css static/top.css",
    ),
}


def _joined(names: str) -> str:
    texts = ((Path(__file__).parent / name).read_text("utf-8") for name in names.split())
    return "\n".join(_LOCAL_IMPORT.sub("", text) for text in texts)


def read(view: str) -> tuple[str, str]:
    """Joins files, since a widget has one script and one style sheet. Their top-level names must differ.

    anywidget would take a path, but then watches the file from a thread.
    """
    scripts, styles = _FILES[view]
    return _joined(scripts), _joined(styles)
