// Loaded with `node --import` before a server that would listen on every interface. Keeps it on
// loopback and prints its address, which a server given port 0 does not know.

import { type AddressInfo, Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (this: Server, ...args: unknown[]): Server {
  const port = Number(args[0] ?? 0);
  if (!Number.isInteger(port)) throw new Error(`expected a port, not ${JSON.stringify(args[0])}`);
  const onListening = args.find((argument): argument is () => void => typeof argument === "function");
  this.once("listening", () => console.error(`http://127.0.0.1:${(this.address() as AddressInfo).port}/`));
  return Reflect.apply(listen, this, [{ port, host: "127.0.0.1" }, onListening]);
};
