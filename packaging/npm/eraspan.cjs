#!/usr/bin/env node
// Starts the eraspan binary of this platform's package, and stands in for it: the same streams, signals and exit code.

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];
const POLL_INTERVAL_MS = 500;

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @returns {string} */
function findBinary() {
  const name = `eraspan-${process.platform}-${process.arch}`;
  try {
    return require.resolve(`${name}/eraspan${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    return fail(
      `the package ${name} is not installed; install eraspan again with its optional dependencies, ` +
        "or build it with cargo if there is none for this system",
    );
  }
}

const binary = findBinary();
// The binary ends when this process is gone, since a SIGKILL cannot be passed on.
const env = { ...process.env, ERASPAN_LAUNCHER_PID: String(process.pid) };
const child = spawn(binary, process.argv.slice(2), { env, stdio: "inherit" });
for (const signal of SIGNALS) {
  // On Windows the console has signalled the binary too, and `kill` would end it at once.
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
// npx starts us through a shell, and a signal to npx ends only that shell.
if (process.env.npm_command === "exec") {
  const shell = process.ppid;
  const endWithShell = () => process.ppid === shell || child.killed || child.kill("SIGTERM");
  setInterval(endWithShell, POLL_INTERVAL_MS).unref();
}
child.on("error", (error) => fail(`${binary} cannot be started: ${error.message}`));
child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
