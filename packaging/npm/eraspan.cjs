#!/usr/bin/env node
// Starts the eraspan binary of this platform's package, and stands in for it: the same streams, signals and exit code.

const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { isatty } = require("node:tty");

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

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

/**
 * Whether the binary has had this signal too. A second one would make it cut off its calls.
 * @param {NodeJS.Signals} signal
 * @returns {boolean}
 */
function comesFromTerminal(signal) {
  return process.platform === "win32" || (signal === "SIGINT" && isatty(0));
}

const binary = findBinary();
// The binary ends when this process is gone, since a SIGKILL cannot be passed on.
const env = { ...process.env, ERASPAN_LAUNCHER_PID: String(process.pid) };
const child = spawn(binary, process.argv.slice(2), { env, stdio: "inherit" });
for (const signal of SIGNALS) {
  process.on(signal, () => comesFromTerminal(signal) || child.kill(signal));
}
child.on("error", (error) => fail(`${binary} cannot be started: ${error.message}`));
child.on("exit", (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
