"""The grants of one sandbox: those that last until it closes, and those saved for its workspace."""

import os
import time
from collections.abc import Callable, Iterable

from ..policy.grants import Grant, Need
from .framing import UnknownIdError
from .grant_store import GrantStore
from .messages import Setup


class Grants:
    def __init__(self, setup: Setup, parent: Callable[[], "Grants | None"], host: str = "") -> None:
        self.setup, self._parent = setup, parent
        self._store = GrantStore(setup.storage.state_dir, setup.workspace, host)
        self._unsaved: list[Grant] = []

    def may_be_given(self, kind: str) -> bool:
        return self.setup.ceiling.approvals is None or kind in self.setup.ceiling.approvals

    def current(self) -> list[Grant]:
        saved = self._store.load() if self.setup.saved_grants else []
        inherited = parent.current() if (parent := self._parent()) else []
        held = dict.fromkeys((*saved, *inherited, *self._unsaved))
        return [grant for grant in held if self.may_be_given(grant.kind)]

    def unbound(self) -> list[Grant]:
        """Those that serve any command."""
        return [grant for grant in self.current() if not grant.bound_to]

    def add(self, needs: Iterable[Need], scope: str, bound_to: str = "") -> list[Grant]:
        """`scope` is `session` or `always`. Returns the grants that now meet the needs."""
        wanted = [(need.kind, need.target, bound_to) for need in needs]
        grants = [
            Grant(f"g{os.urandom(3).hex()}", kind, target, scope, bound_to, time.time())
            for kind, target, _ in wanted
        ]
        saving = scope == "always" and not (self.setup.temporary or self.setup.relayed)
        if saving:
            self._store.add(grants)
        if not (saving and self.setup.saved_grants):
            held = {(grant.kind, grant.target, grant.bound_to) for grant in self._unsaved}
            self._unsaved += (grant for grant in grants if (grant.kind, grant.target, bound_to) not in held)
        return [grant for grant in self.current() if (grant.kind, grant.target, grant.bound_to) in wanted]

    def replace(self, grants: list[Grant]) -> None:
        self._unsaved = grants

    def revoke(self, grant_id: str) -> None:
        kept = [grant for grant in self._unsaved if grant.id != grant_id]
        found, self._unsaved = len(kept) < len(self._unsaved), kept
        if not (self._store.revoke(grant_id) or found):
            raise UnknownIdError(f"There is no grant {grant_id!r}. %sandbox grants lists them.")
