// Clients that misbehave, against the real process with its heap cap and the default limits.
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { encodeUtf8 } from "../../src/base/text.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { Framer } from "../../src/base/json/framer.ts";
import { stringifyJson } from "../../src/base/json/json.ts";
import { op, SCHEMA, set } from "../support/database.ts";
import { startAgent, tempFolder, until } from "../support/processes.ts";

const request = (method, ...params) => JSON.stringify({ method, params, id: 0 });
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/**
 * Runs `attack` while a bystander keeps calling, and while the agent's memory is watched. A peak
 * depends on when V8 collects, so the bound is a tenth above the highest in docs/performance.md.
 */
function survives(name, attack, mostMib = 88) {
  Deno.test(`the agent survives ${name}`, async () => {
    using folder = tempFolder();
    Deno.writeTextFileSync(`${folder.path}/schema.json`, JSON.stringify(SCHEMA));
    await using agent = await startAgent(folder.path, { schema: "schema.json" });
    using bystander = await OvsdbClient.connect(agent.socket);
    using sockets = new DisposableStack();
    let peakMib = 0;
    const sampler = setInterval(() => {
      const status = agent.running ? Deno.readTextFileSync(`/proc/${agent.pid}/status`) : "";
      peakMib = Math.max(peakMib, (/RssAnon:\s*(\d+)/.exec(status)?.[1] ?? 0) / 1024);
    }, 2);
    const transact = (...operations) => bystander.transact("Test", operations);
    const connect = async () =>
      sockets.adopt(await Deno.connect({ transport: "unix", path: agent.socket }), close);
    try {
      await attack({ agent, folder, connect, transact });
      assert.deepEqual(await transact(op.select("Tie", [])), [{ rows: [] }]);
    } finally {
      clearInterval(sampler);
    }
    console.log(`peak anonymous memory: ${peakMib.toFixed(0)} MiB`);
    assert(peakMib <= mostMib, `${peakMib} MiB`);
    assert.doesNotMatch(agent.stderr, /^error|\n +at /m);
  });
}

function close(socket) {
  try {
    socket.close();
  } catch {
    // The test closed it already.
  }
}

/** Returns false if the server has closed the connection. */
async function send(socket, data) {
  try {
    const bytes = typeof data === "string" ? encodeUtf8(data) : data;
    for (let done = 0; done < bytes.length;) done += await socket.write(bytes.subarray(done));
    return true;
  } catch {
    return false;
  }
}

async function receive(socket) {
  const bytes = new Uint8Array(4096);
  return new TextDecoder().decode(bytes.subarray(0, await socket.read(bytes)));
}

async function fill(transact, rows) {
  for (let done = 0; done < rows; done += 1000) {
    await transact(...times(1000, (i) => op.insert("Item", { name: `row ${done + i}` })));
  }
}

survives("endless strings, endless nesting and invalid UTF-8", async ({ connect }) => {
  const endless = async (start, filler) => {
    const socket = await connect(), chunk = encodeUtf8(filler.repeat(65536));
    for (await send(socket, start); await send(socket, chunk););
    return await receive(socket);
  };
  assert.match(await endless('{"', "x"), /limits\.messageBytes/);
  assert.match(await endless("[", "["), /limits\.nesting/);
  assert.match(await endless("[", "[],"), /limits\.messageValues/);
  for (const reply of await Promise.all(times(100, () => endless('{"', "x")))) {
    assert.match(reply, /limits\.(messageBytes|bufferBytes)/);
  }
  const socket = await connect();
  await send(socket, Uint8Array.of(0x5b, 0xc3, 0x28, 0x5d));
  assert.match(await receive(socket), /not valid JSON/);
});

async function echoLargest(agent) {
  using client = await OvsdbClient.connect(agent.socket);
  const shapes = [
    times(120_000, () => []),
    times(60_000, () => 2n ** 60n),
    [`€${"x".repeat(4_100_000)}`],
    [Object.fromEntries(times(120_000, (i) => [`k${i}`, 0.5]))],
  ];
  for (const params of shapes) {
    assert(stringifyJson(await client.call("echo", params)) === stringifyJson(params));
  }
}

survives("the largest messages that it takes", async ({ agent }) => {
  // The garbage of one must not add to the next.
  for (let round = 0; round < 2; round++) await echoLargest(agent);
});

survives("large requests that each leave a byte behind", async ({ connect }) => {
  for (let i = 0; i < 30; i++) {
    const socket = await connect();
    await send(socket, `${request("list_dbs", "x".repeat(3_000_000))}{`);
    assert.match(await receive(socket), /_Server/);
  }
});

survives(
  "one byte at a time, and requests whose replies are never read",
  async ({ connect, transact }) => {
    await fill(transact, 10_000);
    const slow = await connect();
    for (const byte of encodeUtf8(request("echo", "é"))) await send(slow, Uint8Array.of(byte));
    assert.match(await receive(slow), /"result":\["é"\]/);
    const greedy = request("transact", "Test", op.select("Item", [])).repeat(100);
    for (let i = 0; i < 12; i++) await send(await connect(), greedy);
    for (let i = 0; i < 10; i++) await transact(op.update("Item", "row 1", { count: i }));
  },
);

/**
 * Reads a stalled monitor of `Item` until its copy of the rows equals `expected`, or the server
 * closes it. It sends nothing, since any request would make the server catch up by another path.
 */
async function resumeMonitor(socket, expected) {
  const framer = new Framer({ messageBytes: Infinity, nesting: 64 });
  const chunk = new Uint8Array(1 << 20), rows = {};
  const watchdog = setTimeout(() => socket.close(), 30_000);
  try {
    for (let size; (size = await socket.read(chunk)) !== null;) {
      framer.push(chunk.subarray(0, size));
      for (let message; (message = framer.next()) !== undefined;) {
        if (message.error) continue; // The reason for a drop.
        const updates = (message.result ?? message.params[1]).Item;
        for (const uuid in updates) rows[uuid] = { _uuid: ["uuid", uuid], ...updates[uuid].new };
        if (isDeepStrictEqual(rows, expected)) return "caught up";
      }
    }
    return "dropped";
  } catch (cause) {
    throw new Error("the monitor neither caught up nor was dropped", { cause });
  } finally {
    clearTimeout(watchdog);
  }
}

survives("monitors that stop reading", async ({ agent, connect, transact }) => {
  await fill(transact, 2000);
  const sockets = [];
  for (let i = 0; i < 30; i++) {
    sockets.push(await connect());
    await send(sockets[i], request("monitor", "Test", 0, { Item: {} }));
    await transact(op.update("Item", [], { count: i }));
  }
  for (let i = 0; i < 20; i++) {
    await transact(op.update("Item", [], { status: `${i}`.repeat(200) }));
  }
  const [{ rows }] = await transact({ op: "select", table: "Item", where: [] });
  const expected = Object.fromEntries(rows.map((row) => [row._uuid[1], row]));
  const outcomes = new Set();
  for (const socket of sockets) outcomes.add(await resumeMonitor(socket, expected));
  // Together they need more than the server's budget, so it must drop some, but not all.
  assert.deepEqual(outcomes, new Set(["caught up", "dropped"]));
  assert.match(agent.stderr, /connection dropped: .*limits\.bufferBytes/);
});

survives("a client that hogs the loop", async ({ connect, transact }) => {
  await fill(transact, 10_000);
  const scan = op.select("Item", [["count", ">", 0]]), hog = await connect();
  await send(hog, request("transact", "Test", ...times(20_000, () => scan)));
  await until("the refusal", async () => /limits\.requestSteps/.test(await receive(hog)));
  const flooder = await connect(), step = op.mutate("Item", "row 0", ["ratio", "+=", 1]);
  await send(flooder, request("transact", "Test", ...times(5, () => scan), step).repeat(150));
  const [{ rows }] = await transact(op.select("Item", "row 0", "ratio"));
  assert(rows[0].ratio < 150, "the bystander was served only after the whole flood");
});

survives(
  "too many connections, each with all the waits and monitors it may have",
  async ({ connect }) => {
    const wait = { op: "wait", table: "Item", where: [], until: "!=", rows: [] };
    const where = (i) => [["count", "==", i]];
    const greed = (n) =>
      [
        ...times(64, (id) => JSON.stringify({ method: "transact", params: ["Test", wait], id })),
        ...times(
          256,
          (i) => request("monitor_cond", "Test", i, { Item: { where: where(256 * n + i) } }),
        ),
      ].join("");
    for (let n = 0; n < 100; n++) await send(await connect(), greed(n));
    let last;
    for (let n = 0; n < 600; n++) last = await connect();
    assert.match(await receive(last), /limits\.connections/);
  },
);

survives(
  "a database filled to its limit, changed whole, and resumed",
  async ({ agent, folder, transact }) => {
    const full = /limits\.databaseBytes/;
    await assert.rejects(fill(transact, Infinity), full);
    for (let count = 1; count <= 3; count++) await transact(op.update("Item", [], { count }));
    await assert.rejects(
      transact(op.mutate("Item", [], ["numbers", "insert", set(...times(50_000, Number))])),
      full,
    );
    await assert.rejects(transact(op.update("Item", [], { status: "\x01".repeat(1000) })), full);
    using copy = tempFolder();
    Deno.mkdirSync(`${copy.path}/run`);
    Deno.copyFileSync(`${folder.path}/run/conf.db`, `${copy.path}/run/conf.db`);
    await using resumed = await startAgent(copy.path, { schema: `${folder.path}/schema.json` });
    const rowsOf = async ({ cli }) =>
      JSON.parse((await cli("status", "--json")).stdout).database.rows;
    assert.equal(await rowsOf(resumed), await rowsOf(agent));
  },
);

// Each limit is sized on its own, so together they take more. They must still fit the heap.
survives("several of these at once", async ({ agent, connect, transact }) => {
  await assert.rejects(fill(transact, Infinity), /limits\.databaseBytes/);
  const stalled = await connect();
  await send(stalled, request("monitor", "Test", 0, { Item: { columns: ["name", "count"] } }));
  await stalled.read(new Uint8Array(1));
  await transact(op.update("Item", [], { count: 1 }));
  await echoLargest(agent);
}, 96);
