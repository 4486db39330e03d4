// Loaded with `node --import` before a server that would listen on every interface. Keeps it on
// loopback and prints its address, which a server given port 0 does not know.

import { type AddressInfo, Server } from "node:net";

// Giving `listen` a host would put off the binding, and some servers read their port straight after
// that call. So the address is replaced one step further in, where Node binds.
const BIND = "_listen2";
const bind: unknown = Reflect.get(Server.prototype, BIND);
if (typeof bind !== "function") throw new Error("this Node.js cannot be kept on loopback; use version 22");

function bindToLoopback(
  this: Server,
  _host: unknown,
  port: number,
  _family: unknown,
  ...rest: unknown[]
): void {
  if (!(port >= 0)) throw new Error(`expected a port, not ${port}`);
  this.once("listening", () => console.error(`http://127.0.0.1:${(this.address() as AddressInfo).port}/`));
  Reflect.apply(bind as () => void, this, ["127.0.0.1", port, 4, ...rest]);
}

Reflect.set(Server.prototype, BIND, bindToLoopback);
