// A model that calls each tool it is told to, once, in the APIs of Anthropic, OpenAI and Google.

import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Step {
  /** How the tool's name ends. Each host puts a prefix of its own before it. */
  tool: RegExp;
  input: Record<string, unknown>;
  /** Text that only the tool's result has. */
  expected: string;
}

interface Tool {
  name: string;
  namespace?: string;
}

type Reply = { tool: Tool; input: Record<string, unknown>; id: string } | undefined;

interface Request {
  model?: string;
  tools?: { name?: string; type?: string; tools?: Tool[]; functionDeclarations?: Tool[] }[];
}

const DONE = "All done.";
/** Ends a run in which a tool never gives its result. */
const MAX_CALLS = 12;

function offered(request: Request): Tool[] {
  return (request.tools ?? []).flatMap((tool) => {
    const inner = tool.tools?.map(({ name }) => ({ name, namespace: tool.name }));
    return inner ?? tool.functionDeclarations ?? (tool.name ? [{ name: tool.name }] : []);
  });
}

function anthropicEvents(request: Request, reply: Reply): object[] {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = {
    id: `msg_${crypto.randomUUID()}`,
    type: "message",
    role: "assistant",
    content: [],
    usage,
  };
  const [content_block, delta] = reply
    ? [
        { type: "tool_use", id: reply.id, name: reply.tool.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(reply.input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: DONE },
      ];
  return [
    { type: "message_start", message: { ...message, model: request.model } },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: reply ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function openAiEvents(reply: Reply): object[] {
  const response = { id: `resp_${crypto.randomUUID()}` };
  const item = reply
    ? { type: "function_call", call_id: reply.id, ...reply.tool, arguments: JSON.stringify(reply.input) }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: DONE }] };
  return [
    { type: "response.created", response },
    { type: "response.output_item.done", item },
    { type: "response.completed", response },
  ];
}

function googleEvent(reply: Reply): object {
  const part = reply ? { functionCall: { name: reply.tool.name, args: reply.input } } : { text: DONE };
  return { candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] };
}

function stream(response: ServerResponse, events: object[]): void {
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    response.write(`${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
}

export interface Model {
  origin: string;
  /** Gives it the steps of the next session. */
  script(steps: Step[]): void;
  /** The steps whose result the model has not been sent. */
  missing(): Step[];
  close(): void;
}

export async function startModel(): Promise<Model> {
  let missing: Step[] = [];
  let calls = 0;
  const next = (request: Request): Reply => {
    const text = JSON.stringify(request);
    missing = missing.filter((step) => !text.includes(step.expected));
    const [step] = missing;
    const tool = offered(request).find(({ namespace, name }) =>
      step?.tool.test(`${namespace ?? ""}_${name}`),
    );
    return step && tool && calls < MAX_CALLS ? { tool, input: step.input, id: `call_${++calls}` } : undefined;
  };
  const server = createServer(async (incoming, response) => {
    const path = new URL(incoming.url ?? "/", "http://model").pathname;
    const request = incoming.method === "POST" ? ((await json(incoming)) as Request) : {};
    if (path.endsWith("/messages")) stream(response, anthropicEvents(request, next(request)));
    else if (path.endsWith("/responses")) stream(response, openAiEvents(next(request)));
    else if (path.endsWith(":streamGenerateContent")) stream(response, [googleEvent(next(request))]);
    else response.writeHead(404, { "content-type": "application/json" }).end("{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    script(steps) {
      [missing, calls] = [steps, 0];
    },
    missing: () => missing,
    close: () => server.close().closeAllConnections(),
  };
}
