// Runs server-everything's research tool as a task: `tasks.ts legacy|modern question|cancel URL TOOL`.

import assert from "node:assert/strict";
import * as modern from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CallToolResultSchema,
  type ElicitRequest,
  ElicitRequestSchema,
  ErrorCode,
  RELATED_TASK_META_KEY,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const [era, check, url, tool] = z
  .tuple([z.enum(["legacy", "modern"]), z.enum(["question", "cancel"]), z.url(), z.string()])
  .parse(process.argv.slice(2));

const identity = { name: "eraspan-interop", version: "1.0.0" };
const capabilities = { elicitation: {} };
const call = { name: tool, arguments: { topic: "tides", ambiguous: check === "question" } };
const answer = { action: "accept", content: { interpretation: "historical" } } as const;

const QUESTION = /"tides" could have multiple interpretations/;
const REPORT = /Research Report: tides \(historical\)/;
const STAGE = /Gathering sources|Analyzing content|Generating report/;
// Only the server's SDK says this, so it shows that the cancellation got there.
const CANCELLED = "Client cancelled task execution.";

async function connectLegacy(): Promise<LegacyClient> {
  const client = new LegacyClient(identity, { capabilities });
  await client.connect(new LegacyTransport(new URL(url)));
  // The SDK asks for a task only if the list says that the tool supports one.
  await client.listTools();
  return client;
}

async function legacyQuestion(client: LegacyClient): Promise<void> {
  const { tasks } = client.experimental;
  const questions: ElicitRequest["params"][] = [];
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    questions.push(params);
    return answer;
  });
  const messages = [];
  for await (const message of tasks.callToolStream(call)) {
    if (message.type === "error") throw message.error;
    messages.push(message);
  }

  const [created, ended] = [messages.at(0), messages.at(-1)];
  assert.ok(created?.type === "taskCreated" && ended?.type === "result", JSON.stringify(messages));
  const { taskId } = created.task;
  assert.match(JSON.stringify(messages.filter(({ type }) => type === "taskStatus")), STAGE);
  assert.equal(questions.length, 1);
  assert.match(questions[0]?.message ?? "", QUESTION);
  assert.deepEqual(questions[0]?._meta?.[RELATED_TASK_META_KEY], { taskId });
  assert.match(JSON.stringify(ended.result.content), REPORT);
  assert.deepEqual(ended.result._meta?.[RELATED_TASK_META_KEY], { taskId });
  const listed = (await tasks.listTasks()).tasks.map((task) => [task.taskId, task.status]);
  assert.deepEqual(listed, [[taskId, "completed"]]);
}

async function legacyCancel(client: LegacyClient): Promise<void> {
  const { tasks } = client.experimental;
  const { value: created } = await tasks.callToolStream(call).next();
  assert.ok(created?.type === "taskCreated", JSON.stringify(created));
  const { taskId } = created.task;

  const cancelled = await tasks.cancelTask(taskId);
  assert.deepEqual([cancelled.status, cancelled.statusMessage], ["cancelled", CANCELLED]);
  assert.equal((await tasks.getTask(taskId)).status, "cancelled");
  await assert.rejects(tasks.getTaskResult(taskId, CallToolResultSchema), /cancelled/);
  await assert.rejects(tasks.cancelTask(taskId), { code: ErrorCode.InvalidParams });
}

async function connectModern(tasks: TasksClientExtension): Promise<modern.Client> {
  const client = new modern.Client(identity, {
    capabilities,
    extensions: [tasks],
    versionNegotiation: { mode: { pin: "2026-07-28" } },
  });
  await client.connect(new modern.StreamableHTTPClientTransport(new URL(url)));
  await client.listTools();
  return client;
}

async function createModern(tasks: TasksClientExtension): Promise<string> {
  const outcome = await tasks.callTool(call);
  assert.ok(outcome.kind === "task", JSON.stringify(outcome));
  return outcome.task.taskId;
}

async function modernQuestion(tasks: TasksClientExtension): Promise<void> {
  const taskId = await createModern(tasks);
  const questions: string[] = [];
  const stages: string[] = [];
  const ended = await tasks.waitFor(taskId, {
    async onUpdate(task): Promise<void> {
      stages.push(task.statusMessage ?? "");
      if (task.status !== "input_required") return;
      for (const [key, request] of Object.entries(task.inputRequests)) {
        questions.push(String(request.params?.message));
        await tasks.update(taskId, { [key]: answer });
      }
    },
  });

  assert.ok(ended.status === "completed", JSON.stringify(ended));
  assert.equal(ended.taskId, taskId);
  assert.match(stages.join(), STAGE);
  assert.equal(questions.length, 1);
  assert.match(questions[0] ?? "", QUESTION);
  assert.match(JSON.stringify(ended.result.content), REPORT);
}

async function modernCancel(tasks: TasksClientExtension): Promise<void> {
  const taskId = await createModern(tasks);
  await tasks.cancel(taskId);
  const ended = await tasks.waitFor(taskId);
  assert.deepEqual([ended.status, ended.statusMessage], ["cancelled", CANCELLED]);
}

if (era === "legacy") {
  const client = await connectLegacy();
  await (check === "question" ? legacyQuestion(client) : legacyCancel(client));
  await client.close();
} else {
  const tasks = new TasksClientExtension();
  const client = await connectModern(tasks);
  await (check === "question" ? modernQuestion(tasks) : modernCancel(tasks));
  await client.close();
}
