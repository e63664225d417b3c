"""What Seatbelt leaves open."""

import os

from ...policy.paths import SHARED_TEMP, WRITE
from ..base import Access
from .features import Features
from .network_rules import is_open, own_folders


def _network_gaps(access: Access, features: Features) -> dict[str, str]:
    if access.network.mode == "deny":
        return {}
    if is_open(access.network) or not features.closes_ports:
        gaps = {"jupyter-ports": "Jupyter's own ports can be reached"}
    else:
        gaps = {
            "jupyter-ports": "the ports of a kernel that starts while a command runs can be reached by it"
        }
    if not is_open(access.network):
        which = (
            "that starts while a command runs can be reached by it"
            if features.closes_ports
            else "can be reached"
        )
        gaps["local-services"] = f"a service on this machine {which}"
        gaps["open-ports"] = "a command that listens on every address can be reached from other machines"
        gaps["certificate-checks"] = (
            "macOS fetches the addresses in a certificate that a command has it check"
        )
    return gaps


def find_gaps(
    access: Access, workspace: str, features: Features, *, reports: bool, own: str | None
) -> list[str]:
    gaps = {
        "untested": "this backend has not yet been run on a Mac by its makers",
        "no-broker": "a blocked write or direct connection fails at once, with no prompt",
        "hidden-names": "whether a hidden file exists, and its size, can be seen, though it cannot be read",
        "shared-memory": "the user's named semaphores and shared memory can be opened",
    }
    if own:
        gaps["own-profile"] = f"{own} has the last word, so the policy that is shown may not hold"
    if not reports:
        gaps["no-records"] = (
            "a block leaves no record: the system's log, which is for administrators, cannot be read"
        )
    if not features.marks:
        gaps["strays"] = (
            "a process that leaves its session and parent stays confined, but cannot be limited or ended"
        )
    if workspace in own_folders(access.files, workspace) and access.files.check(workspace, WRITE).allowed:
        gaps["workspace-sockets"] = "a socket that another program has in the workspace can be reached"
    if any(rule.source == SHARED_TEMP for rule in access.files.base.rules.values()):
        gaps["read-only-tmp"] = "nothing can be made in /tmp, only in $TMPDIR"
    if os.geteuid() == 0:
        gaps["root"] = "commands keep root's rights over the files that the policy opens"
    return [f"{name}: {detail}" for name, detail in (gaps | _network_gaps(access, features)).items()]
