"""The routes. Jupyter Server authenticates, authorises and checks the origin of each."""

import asyncio
import json
from contextlib import aclosing, suppress
from types import NoneType, TracebackType
from typing import Annotated, Any

import msgspec
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler, JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado import web, websocket

from ..policy.errors import PolicyError, SandboxError
from ..supervisor.framing import UnknownIdError
from ..supervisor.messages import ProcessInfo
from ..supervisor.panel import messages as panel
from ..widgets.tails import tail_text
from . import models
from .feed import Feed, Listener
from .kernels import Kernels

RESOURCE = "sandbox-kernel"
_OUTPUT_LINES = 100
_LONGEST_ID = 100
_STATUSES = {
    "invalid-policy": 400,
    "protocol": 502,
    "unknown-id": 404,
    "version-mismatch": 502,
    "unreachable": 504,
}

_Word = Annotated[str, msgspec.Meta(max_length=_LONGEST_ID)]


class _AnswerBody(msgspec.Struct, forbid_unknown_fields=True):
    answer: _Word
    digest: _Word
    folder: Annotated[int, msgspec.Meta(ge=0, le=1000)] | None = None


class _WatchMessage(msgspec.Struct):
    watch: bool


class _Route(APIHandler):
    auth_resource = RESOURCE

    def initialize(self, kernels: Kernels, feed: Feed) -> None:
        self.kernels = kernels
        # An open panel must not keep an idle server from being culled.
        self._track_activity = self.request.method != "GET"

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        if self.current_user and any(len(id) > _LONGEST_ID for id in self.path_args):
            raise UnknownIdError(f"No id is longer than {_LONGEST_ID} characters.")

    def reply(self, value: object, status: int = 200) -> None:
        self.set_status(status)
        self.set_header("Cache-Control", "no-store")
        self.finish(None if value is None else json.dumps(value))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        if isinstance(error := kwargs.get("exc_info", (None, None))[1], SandboxError):
            self.reply({"message": str(error), "reason": None}, _STATUSES.get(error.code, 500))
        else:
            super().write_error(status_code, **kwargs)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if not (isinstance(value, SandboxError) and value.code in _STATUSES):
            super().log_exception(typ, value, tb)


class Sandboxes(_Route):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        self.reply(await asyncio.to_thread(models.listing, *await self.kernels.survey()))


class Processes(_Route):
    @web.authenticated
    @authorized
    async def get(self, sandbox: str) -> None:
        _, view = await self.kernels.sandbox(sandbox, processes=True)
        self.reply([models.process(sandbox, record) for record in view.processes])


class Process(_Route):
    @web.authenticated
    @authorized
    async def get(self, sandbox: str, process: str) -> None:
        supervisor, view = await self.kernels.sandbox(sandbox)
        record, _ = await supervisor.call(panel.Inspect(view.name, process), ProcessInfo)
        self.reply(models.process_details(sandbox, record))


class Output(_Route):
    @web.authenticated
    @authorized
    async def get(self, sandbox: str, process: str) -> None:
        supervisor, view = await self.kernels.sandbox(sandbox)
        _, data = await supervisor.call(panel.Tail(view.name, process), NoneType)
        self.reply({"text": tail_text(data, _OUTPUT_LINES)})


class Stop(_Route):
    @web.authenticated
    @authorized
    async def post(self, sandbox: str, process: str) -> None:
        supervisor, view = await self.kernels.sandbox(sandbox)
        await supervisor.call(panel.Stop(view.name, process), NoneType)
        self.reply({}, 202)


class Approvals(_Route):
    @web.authenticated
    @authorized
    async def get(self, sandbox: str) -> None:
        _, view = await self.kernels.sandbox(sandbox)
        self.reply([await asyncio.to_thread(models.approval, request) for request in view.approvals])


class Approval(_Route):
    @web.authenticated
    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def post(self, sandbox: str, approval: str) -> None:
        try:
            body = msgspec.json.decode(self.request.body, type=_AnswerBody)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise PolicyError(f'Send {{"answer": ..., "digest": ...}} as JSON: {str(error)[:200]}.') from None
        supervisor, view = await self.kernels.sandbox(sandbox)
        await supervisor.call(
            panel.Answer(view.name, approval, body.digest, body.answer, body.folder), NoneType
        )
        self.reply(None, 204)


class Grants(_Route):
    @web.authenticated
    @authorized
    async def get(self, sandbox: str) -> None:
        _, view = await self.kernels.sandbox(sandbox)
        self.reply([models.grant(grant) for grant in view.grants])


class Grant(_Route):
    @web.authenticated
    @authorized
    async def delete(self, sandbox: str, grant: str) -> None:
        supervisor, view = await self.kernels.sandbox(sandbox)
        await supervisor.call(panel.Revoke(view.name, grant), NoneType)
        self.reply(None, 204)


class Events(WebSocketMixin, JupyterHandler, websocket.WebSocketHandler):
    auth_resource = RESOURCE

    def initialize(self, kernels: Kernels, feed: Feed) -> None:
        self._feed, self._listener = feed, Listener()
        self._sender: asyncio.Task[None] | None = None

    async def get(self) -> None:
        # `ws_authenticated` does the same, but is missing from the oldest Jupyter Server that we support.
        user = self.current_user
        if not (user and await ensure_async(self.authorizer.is_authorized(self, user, "read", RESOURCE))):
            raise web.HTTPError(403)
        await super().get()

    def open(self, *args: str, **kwargs: str) -> None:
        super().open()
        self._sender = asyncio.create_task(self._send_changes())

    async def _send_changes(self) -> None:
        try:
            with suppress(websocket.WebSocketClosedError):
                async with aclosing(self._feed.changes(self._listener)) as changes:
                    async for message in changes:
                        await self.write_message(json.dumps(message))
        finally:
            # A browser that is told nothing more must not go on showing the last state as true.
            self.close()

    def on_message(self, message: str | bytes) -> None:
        try:
            self._feed.watch(self._listener, msgspec.json.decode(message, type=_WatchMessage).watch)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            self.close(1003, 'Send {"watch": true} or {"watch": false}.')

    def on_close(self) -> None:
        if self._sender:
            self._sender.cancel()


ROUTES: dict[str, type[web.RequestHandler]] = {
    "/sandboxes": Sandboxes,
    "/sandboxes/{}/processes": Processes,
    "/sandboxes/{}/processes/{}": Process,
    "/sandboxes/{}/processes/{}/output": Output,
    "/sandboxes/{}/processes/{}/stop": Stop,
    "/sandboxes/{}/approvals": Approvals,
    "/sandboxes/{}/approvals/{}": Approval,
    "/sandboxes/{}/grants": Grants,
    "/sandboxes/{}/grants/{}": Grant,
    "/events": Events,
}
