"""The driver for `mcp` 1.x."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import AnyUrl

from plan import PLAN, Json, OnProgress, follow, questions

updates: asyncio.Queue[str] = asyncio.Queue()


class LegacyConnection:
    def __init__(self, session: ClientSession, revision: str) -> None:
        self.session = session
        self.revision = revision

    async def list_tools(self) -> list[str]:
        return [tool.name for tool in (await self.session.list_tools()).tools]

    async def call(self, tool: str, arguments: Json, on_progress: OnProgress) -> Json:
        # This SDK neither tells the server of a cancelled task nor exposes a request's id.
        request_id = self.session._request_id
        try:
            result = await self.session.call_tool(tool, arguments, progress_callback=on_progress)
        except asyncio.CancelledError:
            params = types.CancelledNotificationParams(requestId=request_id)
            cancelled = types.CancelledNotification(params=params)
            await self.session.send_notification(types.ClientNotification(cancelled))
            raise
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def read(self, uri: str) -> Json:
        result = await self.session.read_resource(AnyUrl(uri))
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    @asynccontextmanager
    async def watch(self, uri: str) -> AsyncIterator[Callable[[], Awaitable[str]]]:
        while not updates.empty():
            updates.get_nowait()
        await self.session.subscribe_resource(AnyUrl(uri))
        yield updates.get
        await self.session.unsubscribe_resource(AnyUrl(uri))


async def on_message(message: object) -> None:
    match message:
        case types.ServerNotification(root=types.ResourceUpdatedNotification(params=params)):
            updates.put_nowait(str(params.uri))


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    questions.append(params.model_dump_json())
    return types.ElicitResult.model_validate(PLAN["answers"]["elicitation"])


async def sample(context: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    questions.append(params.model_dump_json())
    return types.CreateMessageResult.model_validate(PLAN["answers"]["sampling"])


def open_streams(target: Json) -> AbstractAsyncContextManager[tuple[Any, ...]]:
    if target["transport"] == "stdio":
        command = StdioServerParameters(command=target["command"], args=target["args"], env=dict(os.environ))
        return stdio_client(command)
    if target["transport"] == "sse":
        return sse_client(target["url"])
    return streamable_http_client(target["url"])


async def main() -> None:
    async with (
        open_streams(PLAN["target"]) as (read, write, *_),
        ClientSession(
            read, write, elicitation_callback=elicit, sampling_callback=sample, message_handler=on_message
        ) as session,
    ):
        handshake = await session.initialize()
        await follow(LegacyConnection(session, str(handshake.protocolVersion)))


asyncio.run(main())
