// The driver for `@modelcontextprotocol/client` 2.x, pinned to the modern era.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { answer, capabilities, env, follow, identity, incoming, plan } from "./plan.ts";

const client = new Client(identity, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
client.onerror = (error) => console.error(`client: ${error}`);
client.setRequestHandler("elicitation/create", answer(plan.answers.elicitation));
client.setRequestHandler("sampling/createMessage", answer(plan.answers.sampling));
client.setNotificationHandler("notifications/progress", ({ params }) => {
  incoming.emit("progress", params);
});
client.setNotificationHandler("notifications/resources/updated", ({ params }) => {
  incoming.emit("update", params.uri);
});

const { target } = plan;
await client.connect(
  target.transport === "stdio"
    ? new StdioClientTransport({ command: target.command, args: target.args, env })
    : new StreamableHTTPClientTransport(new URL(target.url)),
);
await follow({
  revision: client.getNegotiatedProtocolVersion(),
  listTools: () => client.listTools(),
  call: (params, signal) => client.callTool(params, { signal }),
  read: (uri) => client.readResource({ uri }),
  async watch(uri) {
    const subscription = await client.listen({ resourceSubscriptions: [uri] });
    return () => subscription.close();
  },
});
await client.close();
