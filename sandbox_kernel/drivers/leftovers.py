"""What the supervisor keeps about a workspace outside it, which must not outlast its destruction."""

import os
from contextlib import suppress

from ..supervisor.caches import drop_cache
from ..supervisor.grant_store import GrantStore
from ..supervisor.removal import remove_tree
from ..supervisor.state_files import workspace_key


def forget_workspace(workspace: str, state_dir: str, cache_dir: str) -> None:
    # They are filed under the real path, so a link in the workspace's place would lead to another's.
    if os.path.realpath(workspace) != workspace:
        return
    with suppress(OSError):
        remove_tree(GrantStore(state_dir, workspace).path)
    with suppress(OSError):
        remove_tree(os.path.join(state_dir, "snapshots", workspace_key(workspace)))
    with suppress(OSError):
        drop_cache(os.path.join(cache_dir, "workspaces", workspace_key(workspace)))


def forget_remote_workspace(workspace: str, state_dir: str, host: str) -> None:
    """Its saved grants are all that is kept on this machine."""
    with suppress(OSError):
        remove_tree(GrantStore(state_dir, workspace, host).path)
