// A host of MCP Apps, built on the official Apps SDK: `apps.ts legacy|modern views|tools URL FOLDER`.
// FOLDER has a folder for each server, with the HTML that it serves. The runner's `apps.rs` names the servers.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import {
  Client,
  InMemoryTransport,
  ProtocolErrorCode,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import { App } from "@modelcontextprotocol/ext-apps";
import {
  AppBridge,
  getToolUiResourceUri,
  isToolVisibilityAppOnly,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";
import { EXTENSION_ID } from "@modelcontextprotocol/ext-apps/server";
import { z } from "zod";

const [era, check, url, folder] = z
  .tuple([z.enum(["legacy", "modern"]), z.enum(["views", "tools"]), z.url(), z.string()])
  .parse(process.argv.slice(2));

const identity = { name: "eraspan-interop", version: "1.0.0" };
const client = new Client(identity, {
  capabilities: { extensions: { [EXTENSION_ID]: { mimeTypes: [RESOURCE_MIME_TYPE] } } },
  versionNegotiation: { mode: era === "modern" ? { pin: "2026-07-28" } : "legacy" },
});
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
assert.equal(client.getNegotiatedProtocolVersion(), era === "modern" ? "2026-07-28" : "2025-11-25");
const { tools } = await client.listTools();
const names = tools.map((tool) => tool.name);

function listed(name: string): Tool {
  const tool = tools.find((tool) => tool.name === name);
  assert.ok(tool, `${name} is not among ${names.join(", ")}`);
  return tool;
}

async function checkView(server: string, tool: string): Promise<void> {
  // The helper throws for a URI that does not start with `ui://`.
  const uri = getToolUiResourceUri(listed(`${server}__${tool}`));
  assert.ok(uri, `${server}__${tool} has no view`);
  const { contents } = await client.readResource({ uri });
  const [view, ...others] = contents;
  assert.ok(view && "text" in view && others.length === 0, `${uri} is not one text`);
  assert.deepEqual([view.uri, view.mimeType], [uri, RESOURCE_MIME_TYPE]);
  // A comparison with `equal` would print both pages, of some 200 kB each.
  const html = await readFile(join(folder, server, "mcp-app.html"), "utf8");
  assert.ok(view.text === html, `${uri} is not the HTML of ${server}, and ends in ${view.text.slice(-40)}`);
}

async function checkViews(): Promise<void> {
  await checkView("clock", "get-time");
  await checkView("clock-twin", "get-time");
  await checkView("debug", "debug-tool");
  await checkView("debug", "debug-refresh");
}

/** The SDK's two ends, joined in memory where a browser would join them across an iframe. */
async function openApp(): Promise<App> {
  const [hostEnd, appEnd] = InMemoryTransport.createLinkedPair();
  await new AppBridge(client, identity, { serverTools: {} }).connect(hostEnd);
  const app = new App(identity, {}, { autoResize: false });
  await app.connect(appEnd);
  return app;
}

async function checkTools(): Promise<void> {
  const app = await openApp();
  // Some hosts look an app's tool up in the list. The model must not see it there a second time.
  for (const name of ["debug-tool", "debug-refresh"]) assert.ok(isToolVisibilityAppOnly(listed(name)), name);
  assert.ok(!isToolVisibilityAppOnly(listed("debug__debug-tool")));

  // The server counts the calls of `debug-tool`, so the app must reach the process that the model's call did.
  const count = async (result: Promise<{ structuredContent?: unknown }>): Promise<number> =>
    z.object({ counter: z.int() }).parse((await result).structuredContent).counter;
  const first = await count(client.callTool({ name: "debug__debug-tool", arguments: {} }));
  assert.equal(await count(app.callServerTool({ name: "debug-tool", arguments: {} })), first + 1);
  assert.equal(await count(app.callServerTool({ name: "debug-refresh", arguments: {} })), first + 1);

  // Two servers have this name, and a call does not say which app makes it.
  assert.ok(!names.includes("get-time"));
  const contested = app.callServerTool({ name: "get-time", arguments: {} });
  await assert.rejects(contested, { code: ProtocolErrorCode.InvalidParams });
  await app.close();
}

await (check === "views" ? checkViews() : checkTools());
await client.close();
