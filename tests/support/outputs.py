"""Messages for the output filter, and a judge of what comes out that shares no code with it."""

import re
from html.parser import HTMLParser

VIEW = "application/vnd.jupyter.widget-view+json"
NOTE = "allow_output_scripts"
_ACTIVE_TAGS = {
    *("script", "iframe", "frame", "object", "embed", "form", "button", "select", "textarea", "link", "meta"),
    *(
        "base",
        "math",
        "foreignobject",
        "animate",
        "set",
        "template",
        "noscript",
        "dialog",
        "xmp",
        "plaintext",
    ),
}


def message(kind, content, parent="cell", **header):
    return {
        "header": {"msg_id": "m", "msg_type": kind, "version": "5.3", **header},
        "parent_header": {"msg_id": parent},
        "metadata": {},
        "content": content,
    }


class _Judge(HTMLParser):
    def __init__(self):
        super().__init__()
        self.found, self.in_style = [], False

    def handle_starttag(self, tag, attributes):
        self.in_style = tag == "style"
        if tag in _ACTIVE_TAGS:
            self.found.append(tag)
        for name, value in attributes:
            address = re.sub(r"[\x00-\x20]", "", value or "").lower()
            if name.startswith(("on", "data-", "form", "popover")) or name in ("name", "srcset", "target"):
                self.found.append(name)
            elif name == "style":
                self._css(value or "")
            elif name == "id" and not address.startswith("sk-out-"):
                self.found.append(f"id {value}")
            elif name.endswith(("href", "src")):
                safe = (
                    r"https?:|mailto:" if tag == "a" else "#" if tag == "use" else "data:(image|audio|video)/"
                )
                if re.match(r"[a-z][a-z0-9+.-]*:" + ("" if tag == "a" else "|/"), address) and not re.match(
                    safe, address
                ):
                    self.found.append(value)

    def handle_endtag(self, tag):
        self.in_style = False

    def handle_data(self, data):
        if self.in_style:
            self._css(data)

    def _css(self, text):
        bare = re.sub(r'"(\\.|[^"\\])*"|\\.', "_", text.lower(), flags=re.DOTALL)
        self.found += re.findall(r"@import|image-set\(|\burl\((?!#|data:)|[;{]position:\s*fixed", f";{bare}")


def dangers(markup):
    """What in this HTML or SVG could run, load or act on the page."""
    judge = _Judge()
    judge.feed(markup)
    judge.close()
    return judge.found
