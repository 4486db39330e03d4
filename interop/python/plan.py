"""Follows a plan with either generation of the SDK. The runner's `plan.rs` defines the format."""

import asyncio
import json
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, Protocol

Json = dict[str, Any]

PLAN: Json = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))

questions: list[str] = []
"""What the client has been asked during the current step."""


class OnProgress(Protocol):
    async def __call__(self, progress: float, total: float | None, message: str | None) -> None: ...


class Connection(Protocol):
    revision: str

    async def list_tools(self) -> list[str]: ...

    async def call(self, tool: str, arguments: Json, on_progress: OnProgress) -> Json:
        """Cancelling the task that awaits this cancels the call."""

    async def read(self, uri: str) -> Json: ...

    def watch(self, uri: str) -> AbstractAsyncContextManager[Callable[[], Awaitable[str]]]:
        """Subscribes, and gives a function that waits for the URI of the next update."""


async def call(connection: Connection, step: Json) -> Json:
    reported: list[Json] = []

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        reported.append({"progress": progress, "total": total})
        if step["action"] == "cancel" and len(reported) == 1:
            pending.cancel()

    pending = asyncio.create_task(connection.call(step["tool"], step["arguments"], on_progress))
    await asyncio.wait([pending])
    if pending.cancelled():
        return {"cancelled": True}
    return {"result": pending.result(), "progress": reported, "questions": questions}


async def perform(connection: Connection, step: Json) -> Json:
    match step["action"]:
        case "list":
            return {"tools": await connection.list_tools()}
        case "call" | "cancel":
            return await call(connection, step)
        case "read":
            return {"result": await connection.read(step["uri"])}
        case "watch":
            async with connection.watch(step["uri"]) as next_update:
                return {**await call(connection, step), "updated": await next_update()}
        case unknown:
            raise ValueError(f"unknown action {unknown}")


async def follow(connection: Connection) -> None:
    report({"revision": connection.revision})
    for step in PLAN["steps"]:
        questions.clear()
        try:
            async with asyncio.timeout(PLAN["stepSeconds"]):
                report(await perform(connection, step))
        except Exception as error:
            traceback.print_exc()
            report({"error": repr(error)})


def report(seen: Json) -> None:
    print(json.dumps(seen), flush=True)
