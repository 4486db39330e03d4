// Tests the status page in headless Chromium: `node status-page.ts BINARY [--screenshot FILE]`.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { after, type TestFn, test as testWithOptions } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { chromium, type Locator, type Page } from "playwright-core";
import { demo, failing, serve } from "./gateway.ts";

const LIMIT_MS = 30_000;
const HOSTILE_NAME = `<img src=x onerror=alert(1)> "a/b?c#d" ${"long".repeat(6)}`;
const HOSTILE_STDERR = `</script><img src=y onerror=alert(2)>${"wide".repeat(40)}`;

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { screenshot: { type: "string" } },
});
assert(positionals[0], "usage: node status-page.ts BINARY [--screenshot FILE]");
const binary = resolve(positionals[0]);

function test(name: string, body: TestFn): void {
  testWithOptions(name, { timeout: 2 * LIMIT_MS }, body);
}

function findChromium(): string {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = process.env.CHROMIUM || folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert(found, "put `chromium` on PATH, or its path in CHROMIUM");
  return found;
}

function row(page: Page, name: string): Locator {
  return page.locator("tbody").filter({ has: page.locator(".name").getByText(name, { exact: true }) });
}

function shows(within: Locator, selector: string, text: string | RegExp): Promise<void> {
  return within.locator(selector).filter({ hasText: text }).first().waitFor();
}

function sidewaysScroll(page: Page): Promise<number> {
  return page.locator("html").evaluate((html) => html.scrollWidth - html.clientWidth);
}

const browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-quic"] });
const context = await browser.newContext({ locale: "en-US", viewport: { width: 1100, height: 600 } });
context.setDefaultTimeout(LIMIT_MS);
const gateway = await serve(binary, {
  legacy: demo(binary, "legacy"),
  modern: demo(binary, "modern"),
  [HOSTILE_NAME]: failing(HOSTILE_STDERR),
});
const page = await context.newPage();
const requested: string[] = [];
const faults: string[] = [];
page.on("request", (request) => requested.push(request.url()));
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => {
  if (/Content.Security.Policy/i.test(message.text())) faults.push(message.text());
});
after(() => Promise.all([browser.close(), gateway.stop()]));

/** The demo's counter lives in its process, so a restart sets it back. */
const increment = async () => Number(await gateway.call("legacy__increment"));

test("shows the endpoint, and each server's state, era and tools", async () => {
  await page.goto(gateway.origin);
  for (const era of ["legacy", "modern"]) {
    await shows(row(page, era), ".state", "ready");
    await shows(row(page, era), ".era", era);
    await shows(row(page, era), ".reason", /\S/);
    await shows(row(page, era), ".tools", /^4$/);
  }
  await shows(row(page, "modern"), ".revision", "2026-07-28");
  await shows(row(page, HOSTILE_NAME), ".state", "failed");
  assert.equal(await page.locator("#endpoint").textContent(), `${gateway.origin}/mcp`);
});

test("counts a call live, keeping the focus and the selection", async () => {
  const modern = row(page, "modern");
  await shows(modern, ".calls", /^0$/);
  await modern.getByRole("button", { name: "Restart" }).focus();
  await modern.locator(".revision").evaluate((element) => getSelection()?.selectAllChildren(element));
  assert.equal(await gateway.call("modern__echo", { text: "hello" }), "hello");
  await shows(modern, ".calls", /^1$/);
  await shows(modern, ".latency", /\d m?s$/);
  const kept = await page.evaluate(() => [document.activeElement?.ariaLabel, String(getSelection())]);
  assert.deepEqual(kept, ["Restart modern", "2026-07-28"]);
});

test("keeps a server's text as text", async () => {
  await shows(row(page, HOSTILE_NAME), ".note", HOSTILE_STDERR);
  await page.getByRole("button", { name: `Details of ${HOSTILE_NAME}` }).click();
  await shows(row(page, HOSTILE_NAME), ".log", HOSTILE_STDERR);
  assert.equal(await page.locator("img").count(), 0);
});

test("puts a failed server first, and says once why it failed", async () => {
  assert.equal(await page.locator("tbody .name").first().textContent(), HOSTILE_NAME);
  assert.equal((await page.locator("main").innerText()).split("it exited").length - 1, 1);
});

test("shows a server's tools, the clients, and calls without their arguments", async () => {
  await page.getByRole("button", { name: "Details of legacy" }).click();
  await shows(row(page, "legacy"), ".tool-list dt", "increment");
  await gateway.call("legacy__echo", { text: "confidential" });
  await shows(page.locator("#calls"), "li", /ok.*legacy\s*echo\s*by status-page/s);
  await shows(page.locator("#clients"), "li", /status-page 1\.0\.0.*2 calls/s);
  assert(!(await page.content()).includes("confidential"));
});

test("does not scroll sideways at 360 px", async () => {
  await page.setViewportSize({ width: 360, height: 720 });
  assert.equal(await sidewaysScroll(page), 0);
});

test("follows the light and dark preference", async () => {
  const colours = async (colorScheme: "light" | "dark") => {
    await page.emulateMedia({ colorScheme });
    return page.locator("body").evaluate((body) => {
      const { color, backgroundColor } = getComputedStyle(body);
      return { color, backgroundColor };
    });
  };
  const [dark, light] = [await colours("dark"), await colours("light")];
  assert.notEqual(dark.color, light.color);
  assert.notEqual(dark.backgroundColor, light.backgroundColor);
});

test("a page of another origin cannot restart a server", async (t) => {
  const site = createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
  t.after(() => site.close().closeAllConnections());
  await once(site, "listening");
  const other = await context.newPage();
  t.after(() => other.close());
  await other.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}/`);
  const before = await increment();
  const url = `${gateway.origin}/servers/legacy/restart`;

  const accepted = await other.evaluate(async (url) => {
    await fetch(url, { method: "POST", mode: "no-cors" }).catch(() => undefined);
    const reply = fetch(url, { method: "POST", headers: { "X-Eraspan-Restart": "1" } });
    return reply.then(({ ok }) => ok).catch(() => false);
  }, url);
  assert.equal(accepted, false);
  // The reply to the plain POST is unreadable, so give a restart half a second to show itself.
  assert.equal(await gateway.call("legacy__work"), "done");
  assert.equal(await increment(), before + 1);
});

test("the button restarts a server, whatever its name", async () => {
  await increment();
  for (const name of [HOSTILE_NAME, "legacy"]) {
    const reply = page.waitForResponse(/\/restart$/);
    await page.getByRole("button", { name: `Restart ${name}` }).click();
    assert.equal((await reply).status(), 202);
  }
  // The restart goes on after its reply, and may cut a call short.
  const deadline = Date.now() + LIMIT_MS;
  while ((await increment().catch(() => 0)) !== 1) {
    assert(Date.now() < deadline, "the old process still answers");
    await sleep(100);
  }
  await shows(row(page, "legacy"), ".state", "ready");
});

test("shows why a restart was refused", async () => {
  await page.route("**/restart", (route) => route.fulfill({ status: 409, body: "<b>not now</b>" }));
  await page.getByRole("button", { name: "Restart modern" }).click();
  await shows(row(page, "modern"), ".refusal", "<b>not now</b>");
});

test("says so while the gateway cannot be reached", async () => {
  const alert = page.getByRole("alert").filter({ hasText: "cannot be reached" });
  await page.route("**/status", (route) => route.abort());
  await alert.waitFor();
  await page.unrouteAll();
  await alert.waitFor({ state: "hidden" });
});

test("stays within its origin and its content security policy", () => {
  assert.deepEqual(new Set(requested.map((url) => new URL(url).origin)), new Set([gateway.origin]));
  assert.deepEqual(faults, []);
});

test("asks for the token, and keeps it for the tab", async (t) => {
  const token = crypto.randomUUID();
  const guarded = await serve(binary, { modern: demo(binary, "modern") }, token);
  t.after(() => guarded.stop());
  const enter = async (text: string) => {
    await page.getByLabel("Token").fill(text);
    await page.keyboard.press("Enter");
  };
  assert.equal((await page.goto(guarded.origin))?.status(), 401);
  await enter("wrong ✗");
  await page.getByRole("alert").filter({ hasText: "did not accept" }).waitFor();
  assert.equal(await page.locator("tbody").count(), 0);
  assert.equal(await sidewaysScroll(page), 0);
  await enter(token);
  await shows(row(page, "modern"), ".state", "ready");
  await page.reload();
  const reply = page.waitForResponse(/\/restart$/);
  await page.getByRole("button", { name: "Restart modern" }).click();
  assert.equal((await reply).status(), 202);
});

const { screenshot } = values;
if (screenshot) {
  test("saves a picture of an everyday setup", async (t) => {
    const everyday = await serve(binary, {
      docs: demo(binary, "modern"),
      notes: demo(binary, "legacy"),
      everything: { command: join(import.meta.dirname, "node_modules/.bin/mcp-server-everything") },
      archive: { ...demo(binary, "modern"), idleTimeout: "1s" },
      tickets: failing("TICKETS_API_KEY is not set"),
    });
    t.after(() => everyday.stop());
    const viewport = { width: 1100, height: 1000 };
    const view = await browser.newPage({ locale: "en-US", viewport, deviceScaleFactor: 2 });
    await view.goto(everyday.origin);
    for (const [name, calls] of Object.entries({ docs: 128, notes: 46, everything: 17 })) {
      await shows(row(view, name), ".state", "ready");
      for (let call = 0; call < calls; call++) {
        await everyday.call(`${name}__echo`, { [name === "everything" ? "message" : "text"]: "hello" });
      }
    }
    await shows(row(view, "everything"), ".calls", /^17$/);
    await shows(row(view, "archive"), ".state", "idle");
    await shows(row(view, "tickets"), ".state", "failed");
    await view.screenshot({ path: screenshot });
  });
}
