"""`requests`, `approve` and `deny`: the panel's part in an approval, from a terminal."""

import asyncio
import json
from contextlib import suppress
from typing import NamedTuple

import msgspec
from jupyter_core.paths import jupyter_runtime_dir

from ..policy.errors import PolicyError, SandboxError, one_of
from ..server.supervisors import Supervisor
from ..supervisor import discovery
from ..supervisor.framing import UnknownIdError
from ..supervisor.messages import ApprovalRequest
from ..supervisor.panel import messages as panel
from ..widgets import phrases

_SCAN_SECONDS = 0.25
_PATIENCE = 5.0


class _Waiting(NamedTuple):
    supervisor: Supervisor
    workspace: str
    request: ApprovalRequest

    def show(self, as_json: bool) -> None:
        id = self.request.id
        if as_json:
            text = json.dumps(msgspec.to_builtins(self.request) | {"workspace": self.workspace})
        else:
            text = (
                f"{phrases.request_text(self.request)}\n  {'In:':<10}{phrases.short_path(self.workspace)}\n"
                f"Answer with: sandbox-kernel approve {id} [ANSWER [FOLDER]], or sandbox-kernel deny {id}\n"
            )
        print(text, flush=True)


def _supervisors() -> list[Supervisor]:
    records = discovery.scan(jupyter_runtime_dir())
    return [Supervisor(one.kernel, one.serial, one.content) for one in records if one.kind == "supervisor"]


def _waiting_in(supervisor: Supervisor, view: panel.View) -> list[_Waiting]:
    return [_Waiting(supervisor, one.workspace, each) for one in view.sandboxes for each in one.approvals]


async def _all_waiting() -> list[_Waiting]:
    async def look(supervisor: Supervisor) -> list[_Waiting]:
        # One kernel that is ending, or stuck, must not hide the requests of the others.
        with suppress(SandboxError):
            return _waiting_in(supervisor, await supervisor.look(panel.Look()))
        return []

    return [waiting for found in await asyncio.gather(*map(look, _supervisors())) for waiting in found]


def show(as_json: bool) -> int:
    found = asyncio.run(_all_waiting())
    for waiting in found:
        waiting.show(as_json)
    if not (found or as_json):
        print("No request is waiting. A locked kernel asks only while the panel or --watch is open.")
    return 0


async def _follow(supervisor: Supervisor, as_json: bool) -> None:
    revision, shown = -1, set[str]()
    while True:
        with suppress(SandboxError):
            view = await supervisor.look(panel.Look(revision, _PATIENCE))
            found = {waiting.request.id: waiting for waiting in _waiting_in(supervisor, view)}
            for id, waiting in found.items():
                if id not in shown:
                    waiting.show(as_json)
            for id in () if as_json else shown - found.keys():
                print(f"{id} is no longer waiting.\n", flush=True)
            revision, shown = view.revision, set(found)
        await asyncio.sleep(0.05)


async def _watch(as_json: bool) -> None:
    followers: dict[Supervisor, asyncio.Task[None]] = {}
    while True:
        live = set(_supervisors())
        for supervisor in followers.keys() - live:
            followers.pop(supervisor).cancel()
        for supervisor in live - followers.keys():
            followers[supervisor] = asyncio.create_task(_follow(supervisor, as_json))
        await asyncio.sleep(_SCAN_SECONDS)
        for follower in followers.values():
            if follower.done():
                # Such as a closed pipe. Nobody would see a request, so none may wait on this.
                follower.result()


def watch(as_json: bool) -> int:
    if not as_json:
        print("Locked kernels wait for an answer while this runs. Ctrl-C ends it.\n", flush=True)
    with suppress(KeyboardInterrupt):
        asyncio.run(_watch(as_json))
    return 0


async def _answer(id: str, word: str | None, folder: int | None) -> str:
    waiting = next((one for one in await _all_waiting() if one.request.id == id), None)
    if waiting is None:
        raise UnknownIdError(f"No open request has the id {id!r}. sandbox-kernel requests lists them.")
    request, offered = waiting.request, phrases.offered(waiting.request)
    word = one_of("The answer", word or offered[0], offered)
    if folder is not None and folder - 1 not in range(len(request.folders)):
        raise PolicyError(f"This request has no folder {folder}. sandbox-kernel requests shows those it has.")
    index = None if folder is None else folder - 1
    given = panel.Answer(request.sandbox_id, id, panel.digest(request), word, index)
    await waiting.supervisor.call(given, object)
    return phrases.record_text(request, word, None if index is None else request.folders[index])


def answer(id: str, word: str | None, folder: int | None) -> int:
    """With no `word`, the first on offer, which allows the least."""
    print(asyncio.run(_answer(id, word, folder)))
    return 0
