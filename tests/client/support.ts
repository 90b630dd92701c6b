// Servers for the client's tests, and a relay that can cut a connection.
import { connect } from "../../src/client/mod.ts";
import { needs, testWith } from "../support/needs.ts";
import { startAgent, startOracle, tempFolder } from "../support/processes.ts";

const many = (key, value) => ({ type: { key, value, min: 0, max: "unlimited" } });
const optional = (key) => ({ type: { key, min: 0, max: 1 } });

export const SCHEMA = {
  name: "Open_vSwitch",
  tables: {
    Host: {
      isRoot: true,
      columns: {
        name: { type: "string" },
        count: { type: "integer" },
        load: { type: "real" },
        mode: optional({ type: "string", enum: ["set", ["ap", "sta"]] }),
        tags: many("string"),
        options: many("string", "integer"),
        ports: many({ type: "uuid", refTable: "Port" }),
      },
    },
    Port: { columns: { number: { type: "integer" } } },
    Total: {
      isRoot: true,
      indexes: [["name"]],
      columns: {
        name: { type: "string" },
        sum: { type: "integer" },
      },
    },
  },
};

const SERVERS = {
  "the agent": [[], (folder, schema) => startAgent(folder, { schema })],
  "ovsdb-server": [[needs.program("ovsdb-server")], startOracle],
};

/**
 * Runs each of `steps` on one server of each kind, with the rows deleted between. A step gets
 * `open(options)` for a client that dials through `relay`, `other` that dials the server itself, and
 * `errors`, which holds what the clients reported.
 */
export function testOnBothServers(name, steps) {
  for (const [serverName, [needed, start]] of Object.entries(SERVERS)) {
    testWith(needed, `${name}, on ${serverName}`, async (t) => {
      using folder = tempFolder();
      Deno.writeTextFileSync(`${folder.path}/schema.json`, JSON.stringify(SCHEMA));
      await using server = await start(folder.path, `${folder.path}/schema.json`);
      for (const [stepName, step] of Object.entries(steps)) {
        await t.step(stepName, async () => {
          using clients = new DisposableStack();
          const relay = clients.use(
            new Relay(`${folder.path}/${crypto.randomUUID()}`, server.socket),
          );
          const errors = [];
          const onError = (error) => errors.push(error);
          const dial = async (path, options) =>
            clients.use(await connect(`unix:${path}`, { onError, ...options }));
          const other = await dial(server.socket);
          await other.transact((tx) => ["Host", "Total"].map((table) => tx.delete(table, {})));
          await step({
            open: (options) => dial(relay.path, options),
            other,
            relay,
            errors,
            server,
          });
        });
      }
    });
  }
}

/** Passes bytes between clients and a server. */
export class Relay {
  /** While true, each new connection is closed at once. */
  isDown = false;
  /** Gets each piece of text on its way, and gives what to pass on. */
  toServer = (text) => text;
  toClient = (text) => text;
  #sockets = new Set();
  #listener;

  constructor(path, serverPath) {
    this.path = path;
    this.#listener = Deno.listen({ transport: "unix", path });
    this.#accept(serverPath);
  }

  cut() {
    for (const socket of this.#sockets) socket.close();
    this.#sockets.clear();
  }

  [Symbol.dispose]() {
    this.isDown = true;
    this.#listener.close();
    this.cut();
  }

  async #accept(path) {
    for await (const client of this.#listener) {
      const server = await Deno.connect({ transport: "unix", path });
      this.#sockets.add(client).add(server);
      if (this.isDown) this.cut();
      this.#pass(client, server, "toServer");
      this.#pass(server, client, "toClient");
    }
  }

  async #pass(from, to, filter) {
    const decoder = new TextDecoder();
    const chunk = new Uint8Array(65536);
    try {
      for (let count; (count = await from.read(chunk)) !== null;) {
        const text = decoder.decode(chunk.subarray(0, count), { stream: true });
        let bytes = new TextEncoder().encode(this[filter](text));
        while (bytes.length > 0) bytes = bytes.subarray(await to.write(bytes));
      }
    } catch { /* It was cut. */ }
    for (const socket of [from, to]) if (this.#sockets.delete(socket)) socket.close();
  }
}
