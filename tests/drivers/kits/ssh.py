from contextlib import closing, contextmanager

from support.driver_kit import Kit
from support.sshd import Sshd


@contextmanager
def kit(folder):
    with closing(Sshd()) as sshd:
        yield Kit("ssh", sshd.options, lambda path: sshd.options | {"workspace": path})
