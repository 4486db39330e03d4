"""A legacy server that reports cancellation, which none of the reference servers does."""

import asyncio
from collections import defaultdict

from mcp.server.fastmcp import Context, FastMCP
from mcp.server.session import ServerSession

server = FastMCP("legacy-fixture", log_level="ERROR")
cancellations: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)


@server.tool()
async def hold(tag: str, context: Context[ServerSession, None]) -> str:
    """Reports progress once, then waits to be cancelled."""
    try:
        await context.report_progress(1)
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        cancellations[tag].set()
        raise
    return f"{tag} ran to its end"


@server.tool()
async def outcome(tag: str) -> str:
    """Tells whether the `hold` with this tag is cancelled within a few seconds."""
    try:
        await asyncio.wait_for(cancellations[tag].wait(), 5)
    except TimeoutError:
        return f"{tag} is still running"
    return f"{tag} was cancelled"


server.run()
