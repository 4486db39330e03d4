// Runs `eraspan serve` on a config and a home of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

export interface Gateway {
  origin: string;
  /** Calls a tool by its prefixed name, and returns the text of the result. */
  call(name: string, args?: Record<string, unknown>): Promise<string>;
  stop(): Promise<void>;
}

export async function serve(binary: string, mcpServers: object, token?: string): Promise<Gateway> {
  const home = await mkdtemp(join(tmpdir(), "eraspan-page-"));
  const config = join(home, "servers.json");
  await writeFile(config, JSON.stringify({ mcpServers }));
  const child = spawn(binary, ["serve", "--listen", "127.0.0.1:0", "--config", config], {
    env: { ...process.env, ERASPAN_HOME: home, ERASPAN_TOKEN: token },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const origin = await new Promise<string>((resolve, reject) => {
    let log = "";
    child.stderr.on("data", (chunk) => {
      log += chunk;
      const found = /http:\/\/127\.0\.0\.1:\d+(?=\/)/.exec(log);
      if (found) resolve(found[0]);
    });
    exited.then(() => reject(new Error(`the gateway ended before it listened:\n${log}`)), reject);
  });

  const client = new Client(
    { name: "status-page", version: "1.0.0" },
    { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  );
  let connected: Promise<void> | undefined;
  return {
    origin,
    async call(name, args = {}) {
      connected ??= client.connect(new StreamableHTTPClientTransport(new URL("/mcp", origin)));
      await connected;
      const { content } = await client.callTool({ name, arguments: args });
      return content.map((block) => (block.type === "text" ? block.text : "")).join("");
    },
    async stop() {
      await client.close();
      child.kill();
      await exited;
      await rm(home, { recursive: true, force: true });
    },
  };
}

/** The entry of one of the binary's demo servers. */
export function demo(binary: string, era: "legacy" | "modern") {
  return { command: binary, args: ["demo", "--era", era] };
}

/** The entry of a server that writes `complaint`, which has no single quote, to stderr and exits. */
export function failing(complaint: string) {
  return { command: "sh", args: ["-c", `echo '${complaint}' >&2; exit 1`] };
}
