"""The `bubblewrap` and `landlock` backends. They share all but the namespaces."""
