// Logs in to a gateway that `issuer.ts` guards, and calls a tool: `login.ts typescript|eraspan URL BINARY`.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import {
  Client,
  type OAuthClientProvider,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { consent } from "./browser.ts";

const [who, url = "", binary = ""] = process.argv.slice(2);
const TOOL = "demo__echo";

async function withSdk(): Promise<void> {
  // Nothing listens there: the redirect is read, and not followed.
  const redirectUrl = "http://127.0.0.1:1/callback";
  const kept: {
    client?: Awaited<ReturnType<OAuthClientProvider["clientInformation"]>>;
    tokens?: Awaited<ReturnType<OAuthClientProvider["tokens"]>>;
    verifier?: string;
    back?: URL;
  } = {};
  const authProvider: OAuthClientProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: "interop",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void Object.assign(kept, { client }),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void Object.assign(kept, { tokens }),
    codeVerifier: () => kept.verifier ?? "",
    saveCodeVerifier: (verifier) => void Object.assign(kept, { verifier }),
    redirectToAuthorization: async (start) => void Object.assign(kept, { back: await consent(start) }),
  };
  const newClient = () => new Client({ name: "interop", version: "1.0.0" });
  const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

  const refused = newTransport();
  await assert.rejects(newClient().connect(refused), UnauthorizedError);
  assert.ok(kept.back);
  await refused.finishAuth(kept.back.searchParams);
  const client = newClient();
  await client.connect(newTransport());
  const { content } = await client.callTool({ name: TOOL, arguments: { text: "hello" } });
  assert.deepEqual(content, [{ type: "text", text: "hello" }]);
  await client.close();
}

function expectOf(args: string[], code: number, words: RegExp): void {
  const { status, stdout, stderr } = spawnSync(binary, args, { encoding: "utf8" });
  assert.equal(status, code, stderr);
  assert.match(stdout + stderr, words);
}

async function withEraspan(): Promise<void> {
  const call = ["call", TOOL, "text=hello", "--url", url];
  expectOf(call, 3, /eraspan login/);

  // This provider gives a refresh token only to a login that asks for consent.
  const flags = ["--no-browser", "--authorize-param", "prompt=consent"];
  const login = spawn(binary, ["login", url, ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(login, "exit");
  for await (const line of createInterface(login.stderr)) {
    console.error(line);
    if (line.trim().startsWith("http")) await fetch(await consent(new URL(line)));
  }
  assert.deepEqual(await exited, [0, null]);
  expectOf(call, 0, /^hello/);

  const store = join(process.env.ERASPAN_HOME ?? "", "state/credentials");
  const file = join(store, (await readdir(store)).find((name) => /^login-.*json$/.test(name)) ?? "");
  const read = async (): Promise<{ tokens: { refresh: string } }> => JSON.parse(await readFile(file, "utf8"));
  const before = await read();
  await writeFile(file, JSON.stringify({ ...before, tokens: { ...before.tokens, access: "refused" } }));
  expectOf(call, 0, /^hello/);
  assert.notEqual((await read()).tokens.refresh, before.tokens.refresh);

  expectOf(["logout", url], 0, /^Logged out/);
  expectOf(call, 3, /eraspan login/);
}

await (who === "eraspan" ? withEraspan() : withSdk());
