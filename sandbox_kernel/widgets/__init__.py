"""The views that are drawn in a notebook, and their plain-text forms."""
