// The status page. What a server wrote reaches the document through `setText` or an attribute's value only.

/**
 * @typedef {object} Server
 * @property {string} name
 * @property {string} state
 * @property {string | null} era
 * @property {string | null} revision
 * @property {string | null} transport
 * @property {string | null} reason Why this era.
 * @property {number | null} tools
 * @property {string | null} error Why it is failed now.
 * @property {number} calls
 * @property {number} errors
 * @property {number | null} latencyMs
 * @property {Pick<LoggedEvent, "time" | "message"> | null} lastError
 */

/**
 * @typedef {object} LoggedEvent
 * @property {number | string} id
 * @property {string} time
 * @property {string} category
 * @property {string} level
 * @property {string | null} [server]
 * @property {string} message
 * @property {number | null} [count]
 */

/**
 * @typedef {object} Client
 * @property {string} id
 * @property {string | null} name
 * @property {string | null} version
 * @property {string | null} principal
 * @property {keyof typeof CLIENT_KINDS} kind
 * @property {string} revision
 * @property {number} calls
 * @property {string} lastSeen
 */

/**
 * @typedef {object} Call
 * @property {number} id
 * @property {string} time
 * @property {string} server
 * @property {string} method
 * @property {string | null} name
 * @property {string | null} client
 * @property {string | null} principal
 * @property {string} outcome
 * @property {number} durationMs
 */

/**
 * @typedef {object} Details
 * @property {{name: string, description: string}[] | null} tools
 * @property {string[] | null} log
 */

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {Server[]} servers
 * @property {Client[]} clients
 * @property {Call[]} calls Oldest first.
 * @property {LoggedEvent[]} events Oldest first.
 */

const POLL_MS = 1000;
const REPLY_LIMIT_MS = 5000;
const FEW_SERVERS = 8;
const STATES = ["ready", "starting", "idle", "login", "failed"];
const ABSENT = "–";
const CLIENT_KINDS = {
  stream: "Stream",
  session: "Session",
  named: "Named requests",
  anonymous: "Anonymous requests",
};

// A proxy may serve this page at a sub-path, with or without the last slash.
const base = location.origin + location.pathname.replace(/\/?$/, "/");
const tokenKey = `eraspan-token:${base}`;
const tokenInput = /** @type {HTMLInputElement} */ (find("#token"));
const filterInput = /** @type {HTMLInputElement} */ (find("#filter"));
const numbers = new Intl.NumberFormat();
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

let token = withStorage((storage) => storage.getItem(tokenKey)) ?? "";
/** @type {Server[]} */
let servers = [];
/** @type {Date | undefined} */
let lastHeard;
let polling = false;

/** @param {string} selector @param {ParentNode} within */
function find(selector, within = document) {
  const element = within.querySelector(selector);
  if (!(element instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    // Where the browser forbids storage, the token lasts until the page is reloaded.
    return undefined;
  }
}

/**
 * Leaves equal text alone, so that a selection survives and a screen reader does not repeat it.
 * @param {string} selector @param {string | null | undefined} text @param {ParentNode} within
 */
function setText(selector, text, within = document) {
  const element = find(selector, within);
  if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
  return element;
}

/** @param {Date} date */
function formatTime(date) {
  if (Number.isNaN(date.getTime())) return ABSENT;
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? clock.format(date) : `${calendar.format(date)} ${clock.format(date)}`;
}

/** @param {number | null} milliseconds */
function formatLatency(milliseconds) {
  if (milliseconds === null) return ABSENT;
  const [amount, unit] = milliseconds < 1000 ? [milliseconds, "ms"] : [milliseconds / 1000, "s"];
  return `${numbers.format(Number(amount.toPrecision(amount < 10 ? 2 : 3)))} ${unit}`;
}

/**
 * Keeps one copy of `template` per item in `parent`. Moving a node drops its focus, so rows stay put if they can.
 * @template T
 * @param {HTMLElement} parent @param {string} template @param {Map<string, T>} items
 * @param {(row: HTMLElement, item: T) => void} fill
 */
function showRows(parent, template, items, fill) {
  const blank = find("*", /** @type {HTMLTemplateElement} */ (find(template)).content);
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  for (const row of /** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll(":scope > [data-key]"))) {
    const key = row.dataset.key ?? "";
    if (items.has(key)) rows.set(key, row);
    else row.remove();
  }
  let next = parent.querySelector(":scope > [data-key]");
  for (const [key, item] of items) {
    const row = rows.get(key) ?? document.importNode(blank, true);
    row.dataset.key = key;
    fill(row, item);
    if (row === next) next = row.nextElementSibling;
    else parent.insertBefore(row, next);
  }
}

/** @param {HTMLElement} row @param {Server} server */
function fillServer(row, server) {
  const wanted = filterInput.value.trim().toLowerCase();
  row.hidden = !`${server.name} ${server.state}`.toLowerCase().includes(wanted);
  setText(".name", server.name, row);
  setText(".transport", server.transport, row);
  setText(".state", server.state === "login" ? "needs login" : server.state, row).dataset.state =
    server.state;
  setText(".era", server.era ?? ABSENT, row);
  setText(".revision", server.revision, row);
  setText(".reason", server.reason, row);
  setText(".tools", server.tools === null ? ABSENT : numbers.format(server.tools), row);
  setText(".calls", numbers.format(server.calls), row);
  setText(".errors", numbers.format(server.errors), row).classList.toggle("bad", server.errors > 0);
  setText(".latency", formatLatency(server.latencyMs), row);
  setText(".error", server.error, row);
  // The last error of a server that is down is a part of its error.
  const lastError = server.error ? null : server.lastError;
  find(".last-error", row).hidden = !lastError;
  setText(".message", lastError?.message, row);
  setText("time", lastError && formatTime(new Date(lastError.time)), row).title = lastError?.time ?? "";
  find(".notes", row).hidden = !(server.error || lastError || find(".refusal", row).textContent);
  const button = find(".restart", row);
  button.setAttribute("aria-label", `Restart ${server.name}`);
  button.onclick = () => restart(server.name, row);
  const [expander, details] = [find(".expand", row), find(".details", row)];
  expander.setAttribute("aria-label", `Details of ${server.name}`);
  expander.onclick = () => {
    details.hidden = !details.hidden;
    expander.ariaExpanded = String(!details.hidden);
    refreshDetails(row);
  };
}

/** Shows a server's tools and log, if they are open. @param {HTMLElement} row */
async function refreshDetails(row) {
  if (find(".details", row).hidden) return;
  const response = await send("GET", `servers/${encodeURIComponent(row.dataset.key ?? "")}/details`).catch(
    () => null,
  );
  if (!response?.ok) return;
  /** @type {Details} */
  const { tools, log } = await response.json();
  const byName = new Map(tools?.map((tool) => [tool.name, tool]));
  showRows(find(".tool-list", row), "#tool-template", byName, (item, tool) => {
    setText("code", tool.name, item);
    setText("dd", tool.description, item);
  });
  const whyNone = tools ? "It has no tools." : "Its tools are not known while it is not running.";
  setText(".no-tools", byName.size > 0 ? "" : whyNone, row);
  const view = find(".log", row);
  const follows = view.scrollTop + view.clientHeight >= view.scrollHeight - 2;
  setText(".log", log ? log.join("\n") || "It has written nothing." : "Only a program has a log.", row);
  if (follows) view.scrollTop = view.scrollHeight;
}

/** @param {string | null} name @param {string | null} principal */
function formatCaller(name, principal) {
  return [name ?? "Unnamed", principal && `(${principal})`].filter(Boolean).join(" ");
}

/** @param {HTMLElement} row @param {Client} client */
function fillClient(row, client) {
  const name = client.name && `${client.name} ${client.version ?? ""}`.trim();
  setText(".server", formatCaller(name, client.principal), row);
  setText(".kind", CLIENT_KINDS[client.kind], row);
  setText(".revision", client.revision, row);
  setText(".total", `${numbers.format(client.calls)} ${client.calls === 1 ? "call" : "calls"}`, row);
  setText("time", formatTime(new Date(client.lastSeen)), row).title = client.lastSeen;
}

/** @param {HTMLElement} row @param {Call} call */
function fillCall(row, call) {
  setText("time", formatTime(new Date(call.time)), row).title = call.time;
  setText(".outcome", call.outcome.replace("_", " "), row).dataset.outcome = call.outcome;
  setText(".took", formatLatency(call.durationMs), row);
  setText(".server", call.server, row);
  setText(".message", call.name ?? call.method, row);
  setText(".caller", `by ${formatCaller(call.client, call.principal)}`, row);
}

/** Why a server is down stands in its own row. @param {LoggedEvent[]} events Newest first. */
function withoutRepeats(events) {
  const down = new Set(servers.filter((server) => server.error).map((server) => server.name));
  return events.filter(
    (event) => !(event.level === "error" && event.category === "lifecycle" && down.has(event.server ?? "")),
  );
}

/** @param {HTMLElement} row @param {LoggedEvent} event */
function fillEvent(row, event) {
  const count = event.count ?? 1;
  setText("time", formatTime(new Date(event.time)), row).title = event.time;
  setText(".level", event.level, row).dataset.level = event.level;
  setText(".server", event.server, row);
  setText(".category", event.category, row);
  setText(".message", event.message, row);
  setText(".count", count > 1 ? `${numbers.format(count)} times` : "", row);
}

function showServers() {
  const table = find("#servers");
  showRows(table, "#server-template", new Map(servers.map((server) => [server.name, server])), fillServer);
  table.hidden = !table.querySelector("tbody:not([hidden])");
  const whyEmpty = servers.length > 0 ? "No server matches the filter." : "No servers are configured.";
  setText("#no-servers", table.hidden ? whyEmpty : "");
  if (servers.length > FEW_SERVERS) find("#finder").hidden = false;
}

/** @param {Status} status */
function showStatus(status) {
  servers = status.servers.toSorted((one, other) => Number(!one.error) - Number(!other.error));
  showServers();
  for (const row of find("#servers").querySelectorAll("tbody")) refreshDetails(row);
  const clients = new Map(status.clients.map((client) => [client.id, client]));
  showRows(find("#clients"), "#client-template", clients, fillClient);
  setText("#no-clients", clients.size === 0 ? "No client is connected." : "");
  const calls = new Map(status.calls.toReversed().map((call) => [String(call.id), call]));
  showRows(find("#calls"), "#call-template", calls, fillCall);
  setText("#no-calls", calls.size === 0 ? "Nothing has been called yet." : "");
  const events = new Map(
    withoutRepeats(status.events.toReversed()).map((event) => [String(event.id), event]),
  );
  showRows(find("#events"), "#event-template", events, fillEvent);
  setText("#no-events", events.size === 0 ? "Nothing has happened yet." : "");
  setText("#version", status.version);

  /** @param {string} state */
  const count = (state) => servers.filter((server) => server.state === state).length;
  const summary = STATES.filter(count).map(
    (state) => `${count(state)} ${state === "login" ? "to log in" : state}`,
  );
  setText("#summary", summary.join(" · "));
  document.title = count("failed") > 0 ? `${count("failed")} failed · eraspan` : "eraspan";
  find("#token-form").hidden = true;
  find("#report").hidden = false;
}

/** @param {string} label @param {string} state @param {string} trouble */
function showConnection(label, state, trouble = "") {
  setText("#connection", label).dataset.state = state;
  setText("#unreachable", trouble);
  find("#report").classList.toggle("stale", trouble !== "");
  if (state !== "ready") document.title = `${label} · eraspan`;
}

/** @param {string} refusal */
function askForToken(refusal) {
  showConnection("Locked", "idle");
  find("#report").hidden = true;
  find("#token-form").hidden = false;
  setText("#token-error", token && refusal);
  token = "";
  withStorage((storage) => storage.removeItem(tokenKey));
  tokenInput.focus();
  tokenInput.select();
}

/** @param {string} method @param {string} path @param {Record<string, string>} headers */
function send(method, path, headers = {}) {
  // A header holds bytes, and `fetch` refuses any character above 255.
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const signal = AbortSignal.timeout(REPLY_LIMIT_MS);
  return fetch(base + path, { method, headers, signal, cache: "no-store" });
}

/** Shows the status once, and returns whether to go on. */
async function refresh() {
  let cause = "The gateway cannot be reached.";
  try {
    const response = await send("GET", "status");
    if (response.status === 401 || (response.status === 403 && token)) {
      const isUnknown = response.status === 401;
      askForToken(isUnknown ? "The gateway did not accept that token." : "That token is not an admin's.");
      return false;
    }
    cause = `The gateway's status cannot be read (HTTP ${response.status}).`;
    showStatus(await response.json());
    showConnection("Live", "ready");
    lastHeard = new Date();
  } catch {
    const age = lastHeard ? ` What you see is from ${formatTime(lastHeard)}.` : "";
    showConnection("Offline", "failed", `${cause}${age} Still trying.`);
  }
  return true;
}

async function poll() {
  if (polling) return;
  polling = true;
  while (!document.hidden && (await refresh())) await new Promise((resume) => setTimeout(resume, POLL_MS));
  polling = false;
}

/** @param {string} name @param {HTMLElement} row */
async function restart(name, row) {
  const button = find(".restart", row);
  if (button.ariaDisabled) return;
  // Unlike `disabled`, this keeps the keyboard's focus.
  button.ariaDisabled = "true";
  setText("#announcement", "");
  const path = `servers/${encodeURIComponent(name)}/restart`;
  const refusal = await send("POST", path, { "X-Eraspan-Restart": "1" })
    .then(async (response) =>
      response.ok ? "" : (await response.text()).trim() || `HTTP ${response.status}`,
    )
    .catch(() => "the gateway did not answer");
  setText(".refusal", refusal && `Could not restart: ${refusal}`, row);
  setText("#announcement", refusal ? `Could not restart ${name}: ${refusal}` : `Restarting ${name}`);
  showServers();
  setTimeout(() => button.removeAttribute("aria-disabled"), POLL_MS);
}

async function copyEndpoint() {
  try {
    await navigator.clipboard.writeText(`${base}mcp`);
    setText("#copy", "Copied");
    setText("#announcement", "Copied the endpoint");
  } catch {
    // Browsers have no clipboard for plain HTTP beyond loopback.
    getSelection()?.selectAllChildren(find("#endpoint"));
    setText("#copy", "Selected");
    setText("#announcement", "Selected the endpoint, for you to copy");
  }
  setTimeout(() => setText("#copy", "Copy"), 2 * POLL_MS);
}

setText("#endpoint", `${base}mcp`);
find("#copy").addEventListener("click", copyEndpoint);
filterInput.addEventListener("input", showServers);
find("#token-form").addEventListener("submit", (event) => {
  event.preventDefault();
  token = tokenInput.value.trim();
  withStorage((storage) => storage.setItem(tokenKey, token));
  setText("#token-error", "");
  poll();
});
document.addEventListener("visibilitychange", () => {
  if (token || find("#token-form").hidden) poll();
});
poll();
