"""What the two sides of a locked kernel are told when it starts."""

from msgspec import Struct

from ..messages import Setup

CHANNELS = ("shell", "control", "stdin", "iopub")
# The id of the kernel's own record. Those of its commands count from 1.
KERNEL = "0"


class Greeting(Struct, frozen=True):
    """The first frame on the kernel's stdin. A listening socket for each channel comes with it.

    `folder` is where the kernel keeps its packages and its profile.
    """

    sandbox: str
    setup: Setup
    key: str
    folder: str


class Addresses(Struct, frozen=True):
    """For the owner: the path of each channel's socket, which nothing confined can reach or replace."""

    paths: dict[str, str]
    key: str
