// How each real host is pointed at a scripted model, and how its own file lists two servers.

import { join } from "node:path";

export type Servers = Record<string, { command: string; args: string[] }>;

export interface Setup {
  /** The host's own file, from the home folder. */
  file: string;
  content: string;
  env: Record<string, string>;
  /** It runs one prompt, which is the last word, and ends. */
  command: string[];
}

const KEY = "no-real-key";
const PLATFORM = `linux-${process.arch}`;

function mapValues<T>(servers: Servers, map: (server: Servers[string]) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, map(server)]));
}

/** `modules` is the `node_modules` of the hosts. No install script has run, so two are named by their platform's package. */
export const SETUPS: Record<string, (modules: string, model: string, servers: Servers) => Setup> = {
  "claude-code": (modules, model, servers) => ({
    file: ".claude.json",
    content: JSON.stringify({ hasCompletedOnboarding: true, mcpServers: servers }, null, 2),
    env: {
      ANTHROPIC_API_KEY: KEY,
      ANTHROPIC_BASE_URL: model,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      ENABLE_TOOL_SEARCH: "false",
      // Otherwise its first turn does not wait for the servers.
      MCP_CONNECTION_NONBLOCKING: "false",
    },
    command: [
      join(modules, `@anthropic-ai/claude-code-${PLATFORM}/claude`),
      `--allowedTools=${Object.keys(servers).map((name) => `mcp__${name}`)}`,
      "--permission-mode=manual",
      "--print",
    ],
  }),

  codex: (modules, model, servers) => ({
    file: ".codex/config.toml",
    content: [
      'model = "scripted"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false',
      "[features]\napps = false\nplugins = false",
      `[model_providers.scripted]\nname = "scripted"\nbase_url = "${model}/v1"\nwire_api = "responses"`,
      ...Object.entries(servers).map(
        ([name, { command, args }]) =>
          `[mcp_servers.${name}]\ncommand = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\n` +
          'required = true\ndefault_tools_approval_mode = "approve"',
      ),
    ].join("\n\n"),
    env: {},
    command: [join(modules, ".bin/codex"), "exec", "--skip-git-repo-check"],
  }),

  gemini: (modules, model, servers) => ({
    file: ".gemini/settings.json",
    content: JSON.stringify({
      general: { enableAutoUpdate: false },
      privacy: { usageStatisticsEnabled: false },
      security: { auth: { selectedType: "gemini-api-key" } },
      mcpServers: mapValues(servers, (server) => ({ ...server, trust: true })),
    }),
    env: { GEMINI_API_KEY: KEY, GEMINI_CLI_TRUST_WORKSPACE: "true", GOOGLE_GEMINI_BASE_URL: model },
    command: [join(modules, ".bin/gemini"), "--model=gemini-2.5-pro", "--prompt"],
  }),

  opencode: (modules, model, servers) => ({
    file: ".config/opencode/opencode.json",
    content: JSON.stringify({
      $schema: "https://opencode.ai/config.json",
      autoupdate: false,
      provider: { anthropic: { options: { apiKey: KEY, baseURL: `${model}/v1` }, models: { scripted: {} } } },
      mcp: mapValues(servers, ({ command, args }) => ({ type: "local", command: [command, ...args] })),
    }),
    env: { OPENCODE_DISABLE_DEFAULT_PLUGINS: "1", OPENCODE_DISABLE_MODELS_FETCH: "1" },
    command: [
      join(modules, `opencode-${PLATFORM}/bin/opencode`),
      ...["run", "--pure", "--title=test", "--model=anthropic/scripted"],
    ],
  }),
};
