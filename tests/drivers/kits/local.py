from contextlib import contextmanager

from support.driver_kit import Kit


@contextmanager
def kit(folder):
    yield Kit("local", existing=lambda path: {"workspace": path})
