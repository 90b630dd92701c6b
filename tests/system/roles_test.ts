// Roles, beside Debian's ovsdb-server: the same generated permissions and transactions go to both.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import tls from "node:tls";
import { Framer } from "../../src/base/json/framer.ts";
import { needs, testWith } from "../support/needs.ts";
import { freePort, ovsIn } from "../support/ovsdb_server.ts";
import { issue, tlsArguments } from "../support/pki.ts";
import {
  mustRun,
  OVSAGENT,
  startAgent,
  startServer,
  tempFolder,
  until,
} from "../support/processes.ts";
import { Random, rounds } from "../support/random.ts";

const NEEDS = [needs.program("ovsdb-server"), needs.program("openssl")];
const read = Deno.readTextFileSync;

const many = (key, value, max = "unlimited") => ({ type: { key, value, min: 0, max } });
const DATA_COLUMNS = {
  owner: { type: "string" },
  deputy: many("string", undefined, 1),
  members: many("string"),
  ids: many("string", "string"),
  few: many("string", "string", 3),
  n: { type: "integer" },
};
const SCHEMA = {
  name: "D",
  version: "1.0.0",
  tables: {
    A: { columns: DATA_COLUMNS },
    B: { columns: DATA_COLUMNS },
    Root: { columns: { remotes: many({ type: "uuid", refTable: "Remote" }) } },
    Remote: { columns: { target: { type: "string" }, role: { type: "string" } } },
    RBAC_Role: {
      columns: {
        name: { type: "string" },
        permissions: many("string", { type: "uuid", refTable: "RBAC_Permission", refType: "weak" }),
      },
    },
    RBAC_Permission: {
      columns: {
        authorization: many("string"),
        insert_delete: { type: "boolean" },
        update: many("string"),
      },
    },
  },
};
const NAMES = ["alice", "alice", "bob, jr. id:1", ""];
const PLACES = ["owner", "owner", "deputy", "members", "ids:k", "ids:j", "ids:k:x", "few:k"]
  .concat(["", "ids", "ids:", "owner:k", "n", "absent", ":ids::k"]);

/** Gives `call`, which resolves to a whole reply. */
async function connect(socket, readyEvent = "connect") {
  await once(socket, readyEvent);
  socket.setNoDelay(true);
  const framer = new Framer({ messageBytes: Infinity, nesting: 100 });
  let waiter;
  socket.on("error", () => {}).on("close", () => waiter?.reject(new Error("closed")));
  socket.on("data", (chunk) => {
    framer.push(chunk);
    for (let message = framer.next(); message; message = framer.next()) {
      if (message.method !== "echo") waiter.resolve(message);
      else socket.write('{"id":"echo","result":[],"error":null}');
    }
  });
  return {
    call(method, params) {
      waiter = Promise.withResolvers();
      socket.write(JSON.stringify({ id: 1, method, params }));
      return waiter.promise;
    },
    close: () => socket.destroy(),
  };
}

/** Tries until the port listens. */
function connectAs(identity, port) {
  const shown = identity && { key: read(identity.privateKey), cert: read(identity.certificate) };
  const options = { host: "127.0.0.1", port, rejectUnauthorized: false, ...shown };
  return until(`port ${port}`, () => {
    const socket = (identity ? tls : net).connect(options);
    return connect(socket, identity ? "secureConnect" : "connect").catch(() => {});
  });
}

class Generator {
  random = new Random();
  #lastUuid = 0;

  uuid() {
    return `00000000-0000-4000-8000-${String(++this.#lastUuid).padStart(12, "0")}`;
  }

  some(choices, chance) {
    return [...new Set(choices)].filter(() => this.random.chance(chance));
  }

  row(chance) {
    const name = () => this.random.pick(NAMES);
    const map = () => ["map", this.some(["k", "j"], 0.7).map((key) => [key, name()])];
    const values = { owner: name(), deputy: name(), members: name(), ids: map(), few: map() };
    const pairs = Object.entries({ ...values, n: this.random.below(4) });
    return Object.fromEntries(this.some(pairs, chance));
  }

  /** Replaces every role, permission and row. */
  world() {
    const tables = ["A", "B", "RBAC_Role", "RBAC_Permission"];
    const operations = tables.map((table) => ({ op: "delete", table, where: [] }));
    const insert = (table, row) => {
      const uuid = this.uuid();
      operations.push({ op: "insert", table, uuid, row });
      return ["uuid", uuid];
    };
    for (const name of this.some(["first", "second"], 0.9)) {
      const permissions = this.some(["A", "B", "RBAC_Permission"], 0.8).map((table) => {
        const permission = {
          authorization: ["set", this.some(PLACES, 0.2)],
          insert_delete: this.random.chance(0.7),
          update: ["set", this.some([...Object.keys(DATA_COLUMNS), "ids:k", "update"], 0.6)],
        };
        return [table, insert("RBAC_Permission", permission)];
      });
      insert("RBAC_Role", { name, permissions: ["map", permissions] });
    }
    for (const table of "AAAABBBB") insert(table, this.row(0.8));
    return operations;
  }

  operation() {
    const { random } = this;
    const table = random.pick(["A", "B"]);
    const where = this.some([["n", "==", random.below(4)], ["owner", "==", "alice"]], 0.7);
    const mutations = [["n", "+=", 1], ["ids", "insert", ["map", [["k", "alice"]]]]];
    const everyone = { update: ["set", Object.keys(DATA_COLUMNS)] };
    return random.pick([
      { op: "insert", table, uuid: this.uuid(), row: this.row(0.7) },
      { op: "update", table, where, row: this.row(0.25) },
      { op: "mutate", table, where, mutations: this.some(mutations, 0.6) },
      { op: "delete", table, where },
      random.pick([
        { op: "update", table: "RBAC_Permission", where: [], row: everyone },
        { op: "delete", table: "RBAC_Role", where: [] },
        { op: "update", table, where, row: { n: "not a number" } },
        { op: "select", table, where, columns: ["n"], sort: ["n"] },
        { op: "comment", comment: "c" },
      ]),
    ]);
  }
}

/** A server with four remotes, and a client for each way in. */
async function startSide(command, folder, identities, stack) {
  Deno.mkdirSync(folder);
  const ovs = ovsIn(folder);
  Deno.writeTextFileSync(`${folder}/schema`, JSON.stringify(SCHEMA));
  await ovs.mustRun("ovsdb-tool", "create", "conf.db", "schema");
  const remotes = ["--remote=punix:db.sock", "--remote=db:D,Root,remotes"];
  const line = [...command, ...remotes, ...tlsArguments(identities.server)];
  const server = stack.use(await startServer(line, `${folder}/db.sock`, ovs.options));
  const owner = await connect(net.connect(server.socket));
  const clients = [];
  stack.defer(() => [owner, ...clients].forEach((client) => client.close()));
  const ways = [["pssl", "first"], ["pssl", "second"], ["pssl", ""], ["ptcp", "first"]];
  for (const [method, role] of ways) {
    const port = freePort();
    const row = { target: `${method}:${port}:127.0.0.1`, role };
    await owner.call("transact", [
      "D",
      { op: "insert", table: "Remote", row, "uuid-name": "r" },
      { op: "insert", table: "Root", row: { remotes: ["named-uuid", "r"] } },
    ]);
    if (method === "ptcp") clients.push(await connectAs(undefined, port));
    else clients.push(await connectAs(identities.alice, port));
    if (method === "pssl" && role) clients.push(await connectAs(identities.bob, port));
  }
  return { owner, clients };
}

/** Without the details, whose words differ, and with rows in a fixed order. */
function outcomesOf({ result, error }) {
  return error?.error ?? result.map((outcome) => {
    const rows = outcome?.rows?.map((row) => JSON.stringify(Object.entries(row).sort())).sort();
    return outcome?.error ?? rows ?? outcome;
  });
}

testWith(NEEDS, "generated transactions under generated roles end as in ovsdb-server", async () => {
  await using stack = new AsyncDisposableStack();
  const { path } = stack.use(tempFolder());
  const ca = await issue(path, "CA");
  const [server, alice, bob] = await Promise.all(
    ["server", NAMES[0], NAMES[2]].map((name) => issue(path, name, { issuer: ca })),
  );
  const identities = { server, alice, bob };
  const ours = await startSide([...OVSAGENT, "ovsdb-server"], `${path}/ours`, identities, stack);
  const real = await startSide(["ovsdb-server"], `${path}/real`, identities, stack);
  const compare = async (clientOf, method, params) => {
    const replies = await Promise.all(
      [ours, real].map((side) => clientOf(side).call(method, params)),
    );
    const [got, expected] = replies.map(outcomesOf);
    assert.deepEqual(got, expected, JSON.stringify({ params, got, expected }));
    return expected;
  };
  const transact = (clientOf, operations) => compare(clientOf, "transact", ["D", ...operations]);
  const dump = ["A", "B", "RBAC_Permission"].map((table) => {
    const columns = ["_uuid", ...Object.keys(SCHEMA.tables[table].columns)];
    return { op: "select", table, where: [], columns };
  });

  const generator = new Generator();
  const { random } = generator;
  const seen = new Set();
  for (let world = 0; world < rounds(40); world++) {
    await transact(({ owner }) => owner, generator.world());
    for (let step = 0; step < 25; step++) {
      const client = random.below(ours.clients.length);
      const operations = Array.from({ length: 1 + random.below(2) }, () => generator.operation());
      const [first] = await transact(({ clients }) => clients[client], operations);
      if (client >= 4) continue; // No role, or no certificate.
      if (first === "permission error") seen.add(`${operations[0].op} refused`);
      else if (first.uuid || first.count > 0) seen.add(`${operations[0].op} done`);
    }
    await transact(({ owner }) => owner, dump);
  }
  assert.equal(seen.size, 8, `each of four operations, done and refused: ${[...seen]}`);
  const converted = await compare(({ clients }) => clients[0], "convert", ["D", SCHEMA]);
  assert.equal(converted, "permission error");
});

testWith(
  NEEDS,
  "a parental-control service changes its own tag alone, after a reboot too",
  async () => {
    using folder = tempFolder();
    const ca = await issue(folder.path, "CA");
    const service = await issue(folder.path, "parental", { issuer: ca });
    const port = freePort();
    const config = {
      remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options"],
      tls: await issue(folder.path, "router", { issuer: ca }),
    };
    const manual = read(new URL("../../docs/roles.md", import.meta.url));
    const [, recipe] = /^## A parental[^]*?```sh\n([^]*?)```/m.exec(manual);
    const grant = recipe.replace("6641", `${port}:127.0.0.1`);
    const follow = async (agent, script) => {
      const ovsh = `ovsh() { ${OVSAGENT.map((word) => `'${word}'`).join(" ")} ovsh "$@"; }`;
      const env = { OVSAGENT_CONFIG: agent.configPath };
      await mustRun(["sh", "-ec", `${ovsh}\n${script}`], { env });
    };
    {
      await using agent = await startAgent(folder.path, config);
      await follow(agent, `${grant}\novsh i Openflow_Tag name:=guests os_persist:=true`);
    }
    Deno.removeSync(`${folder.path}/run`, { recursive: true });
    await using _agent = await startAgent(folder.path, config);

    const client = await connectAs(service, port);
    const outcome = async (operation) =>
      outcomesOf(await client.call("transact", ["Open_vSwitch", operation]))[0];
    const setTag = (name, row) =>
      outcome({ op: "update", table: "Openflow_Tag", where: [["name", "==", name]], row });
    const paused = { cloud_value: "02:00:00:00:00:0a" };
    assert.deepEqual(await setTag("parental", paused), { count: 1 });
    assert.equal(await setTag("guests", paused), "permission error");
    assert.equal(await setTag("parental", { name: "guests" }), "permission error");
    const wan = { op: "insert", table: "WAN_Config", row: { type: "dhcp", os_persist: true } };
    assert.equal(await outcome(wan), "permission error");
    const unlimited = { op: "update", table: "Manager", where: [], row: { role: "" } };
    assert.equal(await outcome(unlimited), "permission error");
    assert.equal(
      await outcome({ op: "select", table: "WAN_Config", where: [] }),
      "permission error",
    );
    assert.equal((await outcome({ op: "select", table: "Openflow_Tag", where: [] })).length, 2);
    client.close();
  },
);
