"""`sandbox-kernel mcp`: the tools over stdio, with approvals put to the client's user by elicitation.

Up to protocol 2025-11-25 a server asks in mid-call. From 2026-07-28 it returns its question, and the client
calls again with the answer; the tool's task waits here in between, so no command is run twice.
"""

import asyncio
import json
import secrets
from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from ..api.sandbox import Sandbox
from ..policy.advice import describe
from ..policy.display import visible
from ..supervisor.messages import ApprovalRequest
from .calls import Reply

_APPROVAL_SECONDS = 300
_ANSWERS = ("once", "session", "deny")
_KEY = "approval"


@dataclass
class _Question:
    request: ApprovalRequest
    answer: Future[str] = field(default_factory=Future)

    def form(self) -> types.ElicitRequestFormParams:
        request = self.request
        # Every line of the command is marked, so that none can pass for one of ours.
        lines = [f"Allow {', '.join(map(describe, request.needs))}?"]
        lines += (f"  | {line}" for line in visible(request.command).rstrip("\n").split("\n"))
        lines += (visible(text, one_line=True) for text in (request.reason, request.warning) if text)
        choice = {
            "type": "string",
            "enum": [answer for answer in _ANSWERS if answer in request.answers],
            "description": f"once: for this call. session: until the server stops, {request.covers}.",
        }
        schema = {"type": "object", "properties": {"answer": choice}, "required": ["answer"]}
        return types.ElicitRequestFormParams(message="\n".join(lines), requested_schema=schema)

    def settle(self, given: object) -> None:
        accepted = isinstance(given, types.ElicitResult) and given.action == "accept" and given.content
        answer = accepted.get("answer") if accepted else None
        with suppress(InvalidStateError):
            self.answer.set_result(str(answer) if answer in _ANSWERS else "deny")


def _result(reply: Reply) -> types.CallToolResult:
    text = types.TextContent(text=json.dumps(reply, ensure_ascii=False))
    return types.CallToolResult(content=[text], structured_content=reply, is_error="error" in reply)


def _can_elicit(context: ServerRequestContext[Any]) -> bool:
    offered = (context.session.client_capabilities or types.ClientCapabilities()).elicitation
    return offered is not None and (offered.form is not None or offered.url is None)


class _Service:
    def __init__(self, workspace: str) -> None:
        self._loop = asyncio.get_running_loop()
        self.sandbox = Sandbox(workspace, approver=self._approve, approval_timeout=_APPROVAL_SECONDS)
        self._tools = self.sandbox.tools()
        # Any call may carry a question, since that of a background command has no call of its own.
        self._questions: deque[_Question] = deque()
        self._asked = asyncio.Event()
        self._paused: dict[str, tuple[asyncio.Task[Reply], _Question]] = {}

    async def _approve(self, request: ApprovalRequest) -> str:
        self._questions.append(question := _Question(request))
        self._loop.call_soon_threadsafe(self._asked.set)
        return await asyncio.wrap_future(question.answer)

    async def list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool(**tool) for tool in self._tools.schemas("anthropic")])

    async def _next_question(self, task: "asyncio.Task[Reply]") -> _Question | None:
        while True:
            self._asked.clear()
            while self._questions:
                if not (question := self._questions.popleft()).answer.done():
                    return question
            if task.done():
                return None
            await _first(task, self._asked.wait())

    async def call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.request_state is None:
            task = asyncio.create_task(self._tools.acall(params.name, params.arguments))
        elif paused := self._paused.pop(params.request_state, None):
            task = paused[0]
            paused[1].settle((params.input_responses or {}).get(_KEY))
        else:
            return _result({"error": "That question is no longer open. Call the tool again."})
        try:
            while question := await self._next_question(task):
                if not _can_elicit(context):
                    question.settle(None)
                elif context.session.can_send_request:
                    await self._elicit(context, question)
                else:
                    return self._pause(task, question)
        except BaseException:
            task.cancel()
            raise
        return _result(task.result())

    def _pause(self, task: "asyncio.Task[Reply]", question: _Question) -> types.InputRequiredResult:
        self._paused[state := secrets.token_hex(16)] = task, question
        self._loop.call_later(2 * _APPROVAL_SECONDS, self._paused.pop, state, None)
        asking = types.ElicitRequest(params=question.form())
        return types.InputRequiredResult(input_requests={_KEY: asking}, request_state=state)

    async def _elicit(self, context: ServerRequestContext[Any], question: _Question) -> None:
        async def ask() -> None:
            form = question.form()
            with suppress(MCPError, ValueError):
                question.settle(
                    await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
                )

        try:
            await _first(asyncio.wrap_future(question.answer), ask())
        finally:
            question.settle(None)


async def _first(event: "asyncio.Future[Any]", work: Any) -> None:
    """Does the work, unless the event comes first."""
    working = asyncio.create_task(work)
    try:
        await asyncio.wait([event, working], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()


async def _serve(workspace: str) -> None:
    service = _Service(workspace)
    with service.sandbox as sandbox:
        server = Server(
            "sandbox-kernel",
            instructions=sandbox.instructions(),
            on_list_tools=service.list_tools,
            on_call_tool=service.call_tool,
        )
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())


def serve(workspace: str) -> None:
    asyncio.run(_serve(workspace))
