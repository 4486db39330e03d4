// The driver for `@modelcontextprotocol/sdk` 1.x.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ProgressNotificationSchema,
  ResourceUpdatedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { answer, capabilities, env, follow, identity, incoming, plan } from "./plan.ts";

function openTransport({ target } = plan): Transport {
  switch (target.transport) {
    case "stdio":
      return new StdioClientTransport({ command: target.command, args: target.args, env });
    case "http":
      return new StreamableHTTPClientTransport(new URL(target.url));
    case "sse":
      return new SSEClientTransport(new URL(target.url));
  }
}

const client = new Client(identity, { capabilities });
client.onerror = (error) => console.error(`client: ${error}`);
client.setRequestHandler(ElicitRequestSchema, answer(plan.answers.elicitation));
client.setRequestHandler(CreateMessageRequestSchema, answer(plan.answers.sampling));
client.setNotificationHandler(ProgressNotificationSchema, ({ params }) => {
  incoming.emit("progress", params);
});
client.setNotificationHandler(ResourceUpdatedNotificationSchema, ({ params }) => {
  incoming.emit("update", params.uri);
});

// This SDK tells only its transport which revision was agreed.
let revision: string | undefined;
const transport = openTransport();
const setProtocolVersion = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (agreed) => {
  revision = agreed;
  setProtocolVersion?.(agreed);
};

await client.connect(transport);
await follow({
  revision,
  listTools: () => client.listTools(),
  call: (params, signal) => client.callTool(params, undefined, { signal }),
  read: (uri) => client.readResource({ uri }),
  async watch(uri) {
    await client.subscribeResource({ uri });
    return () => client.unsubscribeResource({ uri });
  },
});
await client.close();
