// A server that speaks only the modern era and refuses `initialize`.
// Usage: node modern-server.ts stdio|http

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  acceptedContent,
  type CallToolResult,
  createMcpHandler,
  inputRequired,
  inputResponse,
  McpServer,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const transport = z.enum(["stdio", "http"]).parse(process.argv[2]);
const noteUri = `note://${transport}/current`;
const greetingState = 'opaque "state" \\ é';

// Over HTTP each request gets a new server, so what outlives a request is kept here.
const cancelledTags = new Set<string>();
let note = "";

function text(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

async function reportProgress({ mcpReq }: ServerContext, progress: number, total?: number): Promise<void> {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return;
  await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total } });
}

function registerQuestions(server: McpServer): void {
  server.registerTool("greet", { inputSchema: z.object({}) }, (_, { mcpReq }) => {
    const form = z.object({ name: z.string() });
    const answer = acceptedContent(mcpReq.inputResponses, "who", form);
    if (answer === undefined) {
      const who = inputRequired.elicit({ message: "Who is there?", requestedSchema: form });
      return inputRequired({ inputRequests: { who }, requestState: greetingState });
    }
    if (mcpReq.requestState() !== greetingState) throw new Error("requestState did not come back intact");
    return text(`Hello, ${answer.name}`);
  });

  server.registerTool(
    "sample",
    { inputSchema: z.object({ prompt: z.string() }) },
    ({ prompt }, { mcpReq }) => {
      const answer = inputResponse(mcpReq.inputResponses, "reply");
      if (answer.kind === "sampling") return text(JSON.stringify(answer.result.content));
      const reply = inputRequired.createMessage({
        messages: [{ role: "user", content: { type: "text", text: prompt } }],
        maxTokens: 100,
      });
      return inputRequired({ inputRequests: { reply } });
    },
  );
}

function registerLongCalls(server: McpServer): void {
  server.registerTool("count", { inputSchema: z.object({ steps: z.int() }) }, async ({ steps }, context) => {
    for (let step = 1; step <= steps; step++) await reportProgress(context, step, steps);
    return text(`counted to ${steps}`);
  });

  const tagged = { inputSchema: z.object({ tag: z.string() }) };
  server.registerTool("hold", tagged, async ({ tag }, context) => {
    const { signal } = context.mcpReq;
    signal.addEventListener("abort", () => cancelledTags.add(tag));
    await reportProgress(context, 1);
    await sleep(60_000, undefined, { signal });
    return text(`${tag} ran to its end`);
  });

  server.registerTool("outcome", tagged, async ({ tag }) => {
    const deadline = Date.now() + 5000;
    while (!cancelledTags.has(tag) && Date.now() < deadline) await sleep(10);
    return text(cancelledTags.has(tag) ? `${tag} was cancelled` : `${tag} is still running`);
  });
}

function build(announceUpdate: (server: McpServer) => unknown): McpServer {
  const capabilities = { resources: { subscribe: true } };
  const server = new McpServer({ name: "modern-fixture", version: "1.0.0" }, { capabilities });

  // Over HTTP the SDK refuses this call unless `Mcp-Param-Message` mirrors the argument.
  const mirrored = z.object({ message: z.string().meta({ "x-mcp-header": "Message" }) });
  server.registerTool("echo", { inputSchema: mirrored }, ({ message }) => text(`Echo: ${message}`));

  server.registerResource("note", noteUri, {}, () => ({ contents: [{ uri: noteUri, text: note }] }));
  server.registerTool("write-note", { inputSchema: z.object({ note: z.string() }) }, async (written) => {
    note = written.note;
    await announceUpdate(server);
    return text("written");
  });

  registerQuestions(server);
  registerLongCalls(server);
  return server;
}

if (transport === "stdio") {
  serveStdio(() => build(({ server }) => server.sendResourceUpdated({ uri: noteUri })), { legacy: "reject" });
} else {
  const announceUpdate = (): void => handler.notify.resourceUpdated(noteUri);
  const handler = createMcpHandler(() => build(announceUpdate), { legacy: "reject" });
  const listener = createServer(toNodeHandler(handler)).listen(0, "127.0.0.1", () => {
    console.error(`http://127.0.0.1:${(listener.address() as AddressInfo).port}/mcp`);
  });
}
