"""Where a sandbox lives."""

from msgspec import Struct

HERE = "this machine"


class Place(Struct, frozen=True):
    """What a driver needs to find a sandbox again. It is stored, so it holds no secret.

    `workspace` is a real path on the machine that runs the commands. `where` names that machine for
    people, and completes "Commands run on ...". `address` is the driver's own.
    """

    workspace: str
    where: str = HERE
    address: dict[str, str] = {}


class Origin(Struct, frozen=True):
    """The record that a sandbox was opened from. A `private` workspace lies in a controller's store."""

    id: str
    driver: str
    kind: str
    place: Place
    private: bool = False
