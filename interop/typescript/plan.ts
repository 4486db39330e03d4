// Follows a plan with either generation of the SDK. The runner's `plan.rs` defines the format.

import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

type Call = { tool: string; arguments: Record<string, unknown> };

type Step =
  | { action: "list" }
  | ({ action: "call" | "cancel" } & Call)
  | { action: "read"; uri: string }
  | ({ action: "watch"; uri: string } & Call);

interface Plan {
  target:
    | { transport: "stdio"; command: string; args: string[] }
    | { transport: "http" | "sse"; url: string };
  answers: {
    elicitation: { action: "accept"; content: Record<string, string> };
    sampling: { role: "assistant"; model: string; content: { type: "text"; text: string } };
  };
  stepSeconds: number;
  steps: Step[];
}

type CallParams = { name: string; arguments: Record<string, unknown>; _meta: { progressToken: string } };
type Progress = { progressToken: string | number; progress: number; total?: number };

export interface Connection {
  revision: string | undefined;
  listTools(): Promise<{ tools: { name: string }[] }>;
  call(params: CallParams, signal: AbortSignal): Promise<unknown>;
  read(uri: string): Promise<unknown>;
  /** Subscribes, and gives the function that unsubscribes. */
  watch(uri: string): Promise<() => Promise<unknown>>;
}

export const plan: Plan = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"));

export const identity = { name: "eraspan-interop", version: "1.0.0" };
export const capabilities = { elicitation: {}, sampling: {} };

// The SDKs hand a child only a few variables unless told otherwise.
export const env = process.env as Record<string, string>;

/**
 * What arrives outside a result. Progress comes this way rather than by `onprogress`, which
 * loses the notifications that are read together with the result.
 */
export const incoming = new EventEmitter<{ progress: [Progress]; question: [unknown]; update: [string] }>();

export function answer<Answer>(given: Answer): (request: { params: unknown }) => Answer {
  return (request) => {
    incoming.emit("question", request.params);
    return given;
  };
}

async function call(connection: Connection, step: Step & Call): Promise<object> {
  const progressToken = crypto.randomUUID();
  const progress: Progress[] = [];
  const questions: string[] = [];
  const cancellation = new AbortController();
  incoming.on("question", (params) => questions.push(JSON.stringify(params)));
  incoming.on("progress", (params) => {
    if (params.progressToken !== progressToken) return;
    progress.push(params);
    if (step.action === "cancel") cancellation.abort();
  });
  try {
    const params = { name: step.tool, arguments: step.arguments, _meta: { progressToken } };
    return { result: await connection.call(params, cancellation.signal), progress, questions };
  } catch (error) {
    if (cancellation.signal.aborted) return { cancelled: true };
    throw error;
  }
}

async function perform(connection: Connection, step: Step): Promise<object> {
  switch (step.action) {
    case "list":
      return { tools: (await connection.listTools()).tools.map((tool) => tool.name) };
    case "call":
    case "cancel":
      return call(connection, step);
    case "read":
      return { result: await connection.read(step.uri) };
    case "watch": {
      const update = once(incoming, "update");
      const unsubscribe = await connection.watch(step.uri);
      const seen = { ...(await call(connection, step)), updated: (await update)[0] };
      await unsubscribe();
      return seen;
    }
  }
}

export async function follow(connection: Connection): Promise<void> {
  console.log(JSON.stringify({ revision: connection.revision }));
  for (const step of plan.steps) {
    incoming.removeAllListeners();
    const seen = await Promise.race([
      perform(connection, step).catch((error: unknown) => ({ error: String(error) })),
      sleep(plan.stepSeconds * 1000, { error: "timed out" }, { ref: false }),
    ]);
    console.log(JSON.stringify(seen));
  }
}
