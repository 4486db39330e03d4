"""The driver for `mcp` 2.x, pinned to the modern era."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.subscriptions import ResourceUpdated

from plan import PLAN, Json, OnProgress, follow, questions


class ModernConnection:
    def __init__(self, client: Client, revision: str) -> None:
        self.client = client
        self.revision = revision

    async def list_tools(self) -> list[str]:
        return [tool.name for tool in (await self.client.list_tools()).tools]

    async def call(self, tool: str, arguments: Json, on_progress: OnProgress) -> Json:
        result = await self.client.call_tool(tool, arguments, progress_callback=on_progress)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    async def read(self, uri: str) -> Json:
        result = await self.client.read_resource(uri)
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    @asynccontextmanager
    async def watch(self, uri: str) -> AsyncIterator[Callable[[], Awaitable[str]]]:
        async with self.client.listen(resource_subscriptions=[uri]) as subscription:

            async def next_update() -> str:
                change = await anext(subscription)
                if not isinstance(change, ResourceUpdated):
                    raise TypeError(f"{change} is not a resource update")
                return change.uri

            yield next_update


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    questions.append(params.model_dump_json())
    return types.ElicitResult.model_validate(PLAN["answers"]["elicitation"])


async def sample(context: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    questions.append(params.model_dump_json())
    return types.CreateMessageResult.model_validate(PLAN["answers"]["sampling"])


async def confirm_revision(client: Client) -> str:
    """Pinned, this SDK connects without a word to the server, so its own revision proves nothing."""
    # An ordinary request goes first, because that is how a pinned client opens in real use.
    await client.list_tools()
    discovered = await client.session.send_discover(client.protocol_version)
    if client.protocol_version not in discovered["supportedVersions"]:
        raise ValueError(f"the server speaks only {discovered['supportedVersions']}")
    return client.protocol_version


async def main() -> None:
    target = PLAN["target"]
    server = (
        StdioServerParameters(command=target["command"], args=target["args"], env=dict(os.environ))
        if target["transport"] == "stdio"
        else target["url"]
    )
    client = Client(server, mode="2026-07-28", elicitation_callback=elicit, sampling_callback=sample)
    async with client:
        await follow(ModernConnection(client, await confirm_revision(client)))


asyncio.run(main())
