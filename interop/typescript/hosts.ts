// Has real hosts call tools after `eraspan connect`: `node hosts.ts BINARY NODE_MODULES [HOST…]`.
// `cargo xtask hosts` starts it in a network namespace that has only loopback.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { SETUPS, type Servers } from "./host-setups.ts";
import { type Step, startModel } from "./scripted-model.ts";

const LIMIT_MS = 120_000;

const [binary, modules, ...chosen] = process.argv.slice(2);
assert(binary && modules, "usage: node hosts.ts BINARY NODE_MODULES [HOST…]");
assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "a host may run only where there is no network");
for (const name of chosen) assert(name in SETUPS, `${name} is none of ${Object.keys(SETUPS).join(", ")}`);

// Each result says something that no request holds.
const STEPS: Step[] = [
  { tool: /legacy_+get.sum$/, input: { a: 4000, b: 711 }, expected: "is 4711" },
  { tool: /modern_+echo$/, input: { message: "new era" }, expected: "Echo: new era" },
];

/** A server of each era. Each adds a line to `starts` whenever it is started. */
function servers(starts: string): Servers {
  const counted = (...words: string[]) => ({
    command: "sh",
    args: ["-c", `echo >> ${starts}; exec ${[process.execPath, ...words].join(" ")}`],
  });
  const everything = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";
  return {
    legacy: counted(join(import.meta.dirname, everything)),
    modern: counted(join(import.meta.dirname, "modern-server.ts"), "stdio"),
  };
}

for (const [host, setUp] of Object.entries(SETUPS)) {
  if (chosen.length > 0 && !chosen.includes(host)) continue;
  test(host, async (t) => {
    const home = await mkdtemp(join(tmpdir(), "eraspan-host-"));
    const [cwd, starts] = [join(home, "project"), join(home, "starts")];
    const model = await startModel();
    t.after(() => rm(home, { recursive: true, force: true, maxRetries: 5 }).finally(model.close));
    const setup = setUp(modules, model.origin, servers(starts));
    const env = { HOME: home, PATH: process.env.PATH, ...setup.env };
    const run = (...[program = "", ...args]: string[]) => {
      const running = promisify(execFile)(program, args, { cwd, env, timeout: LIMIT_MS });
      running.child.stdin?.end();
      return running;
    };
    /** Returns how many servers were started. */
    const session = async (steps: Step[]) => {
      await writeFile(starts, "");
      model.script(steps);
      const { stdout, stderr } = await run(...setup.command, "Use the tools.");
      assert.deepEqual(model.missing(), [], `${stdout}\n${stderr}`);
      return (await readFile(starts, "utf8")).length;
    };
    const file = join(home, setup.file);
    await Promise.all([mkdir(cwd), mkdir(dirname(file), { recursive: true })]);
    await writeFile(file, setup.content);
    await run(binary, "connect", host, "--yes");

    await t.test("calls a server of each era", async () => assert.equal(await session(STEPS), 2));
    await t.test("starts no server when it opens again", async () => assert.equal(await session([]), 0));
    await t.test("starts only the server that it calls", async () =>
      assert.equal(await session(STEPS.slice(0, 1)), 1),
    );
    await t.test("is rid of eraspan after disconnect", async () => {
      await run(binary, "disconnect", host, "--yes");
      assert(!(await readFile(file, "utf8")).includes(binary));
      assert((await session([])) >= 2, "the host starts its servers itself");
    });
  });
}
