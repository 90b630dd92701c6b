import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { renderHistoryEntry } from "../../src/features/checkpoint/reports.ts";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { amended, insert, optional, reference, remove, setOf, update } from "../psm/support.ts";
import { Router, wan } from "./support.ts";

const withPriority = (priority) => [["priority", "==", priority]];
const CONNECTION = [
  insert("Manager", { target: "tcp:192.0.2.1:6640", inactivity_probe: 2n ** 62n }, "manager"),
  insert("SSL", { private_key: "/key" }, "ssl"),
  insert("Open_vSwitch", {
    manager_options: ["named-uuid", "manager"],
    ssl: ["named-uuid", "ssl"],
  }),
];

function filesHolding(router, text) {
  return readdirSync(router.path, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .filter(({ parentPath, name }) => readFileSync(`${parentPath}/${name}`).includes(text))
    .map(({ name }) => name).sort();
}

Deno.test("a rollback restores the guarded tables exactly, in one transaction", async () => {
  await using router = await Router.boot();
  router.transact(...CONNECTION, wan(1, "kept"), wan(2, "volatile", false), wan(3, "deleted"));
  const before = router.contents();
  await router.command("checkpoint", "90");
  router.transact(update("Open_vSwitch", { manager_options: ["set", []], ssl: ["set", []] }));
  router.transact(remove("WAN_Config", withPriority(3)), wan(4, "new"), wan(5, "brief"));
  router.transact(remove("WAN_Config", withPriority(5)), update("WAN_Config", { enable: false }));
  router.transact(update("WAN_Config", { os_persist: false }, withPriority(1)));
  let commits = 0;
  router.database.observe({ committed: () => commits++ });
  await router.command("rollback");
  assert.deepEqual([router.contents(), commits], [before, 1]);
  assert.deepEqual(router.status, {
    open: null,
    lastRollback: { cause: "command", secondsAgo: 0 },
  });
  await router.reboot();
  assert.deepEqual(router.column("WAN_Config", "priority"), [1, 3]);
  assert.equal(router.status.lastRollback, null);
});

Deno.test("a rollback leaves ephemeral columns and unguarded ones as they are", async () => {
  await using router = await Router.boot();
  router.transact(...CONNECTION, wan(1, "secret"));
  await router.command("checkpoint", "90");
  router.transact(
    update("WAN_Config", { status: "error", enable: false }),
    update("Open_vSwitch", { next_cfg: 7, ssl: ["set", []] }),
    insert("Node_Config", { module: "m", key: "stored", value: "v", persist: true }),
    insert("Node_Config", { module: "m", key: "k", value: "v" }),
  );
  await router.command("rollback");
  const columns = [["WAN_Config", "status"], ["WAN_Config", "enable"], [
    "Open_vSwitch",
    "next_cfg",
  ]];
  assert.deepEqual(columns.flatMap((it) => router.column(...it)), ["error", true, 0]);
  assert.deepEqual(router.column("Node_Config", "key"), ["k"]);
  assert.deepEqual(router.column("SSL", "private_key"), ["/key"]);
});

Deno.test("a rollback mends the references between guarded and unguarded rows", async () => {
  const schema = amended(BUILTIN_SCHEMA, (tables) => {
    tables.Note = { columns: { text: { type: "string" }, next: optional(reference("Note")) } };
    tables.WAN_Config.columns.note = optional(reference("Note"));
    tables.Node_Config.columns.links = setOf(reference("WAN_Config"));
  });
  await using router = await Router.boot({ schema });
  const [old] = router.transact(
    insert("WAN_Config", { type: "dhcp", note: ["named-uuid", "first"] }),
    insert("Note", { text: "first", next: ["named-uuid", "second"] }, "first"),
    insert("Note", { text: "second" }, "second"),
    insert("Node_Config", { module: "m", key: "k", value: "v" }),
  );
  await router.command("checkpoint", "90");
  const [added] = router.transact(wan(2, "new"), update("WAN_Config", { note: ["set", []] }));
  router.transact(update("Node_Config", { links: ["set", [old, added]] }));
  assert.deepEqual(router.column("Note", "text"), []);
  await router.command("rollback");
  assert.deepEqual(router.column("Note", "text"), ["first", "second"]);
  assert.deepEqual(router.column("Node_Config", "links"), [old[1]]);
});

Deno.test("the end of its time rolls back once, and a restart keeps the deadline", async () => {
  await using router = await Router.boot();
  router.transact(wan(1, "old"), wan(2, "volatile", false));
  const before = router.contents();
  await router.command("checkpoint", "90");
  router.transact(remove("WAN_Config", withPriority(2)), wan(3, "new"));
  router.clock.advance(30_000);
  await router.restart(20_000);
  assert.deepEqual(router.status.open, { remote: null, secondsLeft: 40 });
  router.transact(update("WAN_Config", { enable: false }));
  router.clock.advance(39_999);
  assert.deepEqual(router.column("WAN_Config", "priority"), [1, 3]);
  router.clock.advance(1);
  assert.deepEqual(router.contents(), before);
  router.transact(wan(4, "later"));
  await router.restart(5000);
  await assert.rejects(
    router.command("confirm"),
    /no checkpoint is open; rolled back 5 s ago: the/,
  );
  await router.reboot();
  assert.deepEqual(router.column("WAN_Config", "priority"), [1, 4]);
});

Deno.test("a deadline that passed while the agent was down is met before it serves", async () => {
  for (const [downMs, bootId, cause] of [[91_000, "first", "timeout"], [0, "second", "reboot"]]) {
    await using router = await Router.boot();
    await router.command("checkpoint", "90");
    router.transact(wan(1, "new"));
    router.bootId = bootId;
    await router.restart(downMs);
    assert.deepEqual(router.column("WAN_Config", "priority"), []);
    assert.equal(router.status.lastRollback.cause, cause);
  }
});

Deno.test("a reboot rolls back once, unless the checkpoint was confirmed", async () => {
  await using router = await Router.boot();
  router.transact(wan(1, "old"));
  await router.command("checkpoint", "90");
  router.transact(remove("WAN_Config"), wan(2, "unconfirmed"));
  await router.reboot();
  assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
  assert.equal(router.status.lastRollback.cause, "reboot");
  assert.deepEqual(filesHolding(router, "unconfirmed"), []);
  await router.command("checkpoint", "90");
  router.transact(remove("WAN_Config"), wan(3, "confirmed"));
  await router.command("confirm");
  assert.deepEqual(filesHolding(router, '"old"'), []);
  router.clock.advance(100_000);
  await router.reboot();
  assert.deepEqual([router.column("WAN_Config", "priority"), router.status.lastRollback], [
    [3],
    null,
  ]);
});

Deno.test("flash is written only for persistent rows: one sync each, and one to confirm", async () => {
  await using router = await Router.boot();
  router.transact(wan(1, "old"));
  const syncsOf = async (operation) => {
    const { syncs } = router.store.usage;
    await router.command("checkpoint", "90");
    router.transact(operation);
    await router.command("confirm");
    return router.store.usage.syncs - syncs;
  };
  assert.equal(await syncsOf(wan(2, "volatile", false)), 0);
  assert.equal(await syncsOf(update("WAN_Config", { enable: false })), 2);
});

Deno.test("rows that another program changed under a checkpoint are kept whole", async () => {
  for (const start of ["reboot", "restart"]) {
    await using router = await Router.boot();
    router.transact(wan(1, "first"), wan(2, "second"));
    await router.command("checkpoint", "90");
    router.transact(wan(3, "third"));
    const store = rowStoreAt(router.path);
    store.batch(() => {
      assert(store.keys().every((key) => key.length < 64 || /^[\da-f]{64}$/.test(key)));
      const isFirst = (key) => new TextDecoder().decode(store.get(key)).includes("first");
      store.delete(store.keys().find(isFirst));
    });
    await router[start]();
    router.clock.advance(100_000);
    assert.deepEqual(router.column("WAN_Config", "priority"), [2, 3]);
    assert.match(router.log.join(), /another program has changed .* since its checkpoint/);
  }
});

Deno.test("psm erase clears a checkpoint's passwords, and ends it", async () => {
  await using router = await Router.boot();
  router.transact(wan(1, "hunter2"));
  await router.command("checkpoint", "90");
  router.transact(remove("WAN_Config"));
  assert.deepEqual(filesHolding(router, "hunter2"), ["checkpoint", "ovsdb_persist"]);
  await router.command("psm/erase");
  assert.deepEqual([filesHolding(router, "hunter2"), router.status.open], [[], null]);
});

Deno.test("a checkpoint refuses a conversion, and changes past its limit", async () => {
  await using router = await Router.boot();
  router.database.maxBytes = 20_000;
  await router.command("checkpoint", "90");
  assert.throws(() => router.database.convert(BUILTIN_SCHEMA), /a checkpoint is open/);
  let failure;
  while (failure === undefined) {
    router.database.transact([remove("WAN_Config")]);
    failure = router.database.transact([wan(1, "brief", false)])[1];
  }
  assert.match(failure.details, /the checkpoint holds too many rows \(limits.databaseBytes\)/);
  await router.command("rollback");
  router.transact(wan(1, "fits again"));
});

Deno.test("a rollback fits in a database that has filled up, and waits for flash", async () => {
  await using router = await Router.boot();
  router.database.maxBytes = 20_000;
  router.transact(wan(1, "x".repeat(5000)));
  await router.command("checkpoint", "90");
  router.transact(remove("WAN_Config"));
  const filler = insert("Node_Config", { module: "m", key: "k", value: "v" });
  while (!router.database.transact([filler])[0].error);
  const other = rowStoreAt(router.path);
  other.open("write");
  router.clock.advance(91_000);
  assert.match(router.host.problems()[0].text, /^checkpoint: cannot roll back: .*lock/);
  other.close();
  router.clock.advance(30_000);
  assert.deepEqual([router.column("WAN_Config", "priority"), router.host.problems()], [[1], []]);
});

Deno.test("history names who changed which columns, and holds no value", async () => {
  await using router = await Router.boot();
  const controller = router.controller("ssl:192.0.2.1:443", { commonName: "cloud" });
  await router.command("checkpoint", "90");
  controller.transact({ op: "comment", comment: "ticket 7" }, wan(10, "hunter2"));
  controller.transact(update("WAN_Config", { status: "error" }));
  controller.transact(insert("Node_Config", { module: "m", key: "k", value: "v" }));
  controller.transact(update("WAN_Config", { status: "success", priority: 11 }));
  await router.command("rollback");
  const lines = (await router.command("history")).flatMap(renderHistoryEntry);
  const uuid = lines[3];
  assert.match(uuid, /^ {4}[\da-f-]{36}$/);
  assert.deepEqual(lines.map((line) => line.replace(/^\d\S+Z +/, "")), [
    "ssl:192.0.2.1:443 (CN cloud)",
    "  comment: ticket 7",
    "  WAN_Config: insert 1 (enable, priority, type, other_config, os_persist)",
    uuid,
    "ssl:192.0.2.1:443 (CN cloud)",
    "  WAN_Config: update 1 (priority)",
    uuid,
    "ovsagent (rollback)",
    "  comment: somebody asked for the rollback",
    "  WAN_Config: delete 1 (enable, priority, type, other_config, os_persist)",
    uuid,
  ]);
});

Deno.test("history keeps the last 256 transactions, and fewer if they are large", async () => {
  await using router = await Router.boot();
  router.transact(wan(0, "secret", false));
  const historyAfter = async (commentOf) => {
    for (let priority = 1; priority <= 300; priority++) {
      router.transact(
        { op: "comment", comment: commentOf(priority) },
        update("WAN_Config", { priority }),
      );
    }
    return JSON.stringify(await router.command("history"));
  };
  const comments = JSON.parse(await historyAfter(String)).map(({ comment }) => comment);
  assert.deepEqual([comments.length, comments[0], comments.at(-1)], [256, "45", "300"]);
  assert((await historyAfter(() => "\x01".repeat(100_000))).length < 257 * 1024);
});

Deno.test("a rollback brings back what went with the row that holds the Manager rows", async () => {
  const schema = amended(BUILTIN_SCHEMA, (tables) => {
    tables.Note = { columns: { text: { type: "string" } } };
    tables.Open_vSwitch.columns.notes = setOf(reference("Note"));
  });
  await using router = await Router.boot({ schema });
  router.transact(...CONNECTION);
  router.transact(
    insert("Note", { text: "kept" }, "note"),
    update("Open_vSwitch", { notes: ["named-uuid", "note"] }),
  );
  const before = router.contents();
  await router.command("checkpoint", "90");
  router.transact(remove("Open_vSwitch"));
  await router.command("rollback");
  assert.deepEqual(router.contents(), before);
});

Deno.test("a rollback undoes an import that reached only flash before a kill", async () => {
  await using router = await Router.boot();
  router.transact(wan(1, "old"));
  await router.command("checkpoint", "90");
  const row = { type: "dhcp", priority: 2, os_persist: true };
  router.store.batch(() =>
    new RowStore(router.store).add(encodeContent({ table: "WAN_Config", row }))
  );
  await router.restart();
  assert.deepEqual(router.column("WAN_Config", "priority"), [1, 2]);
  await router.command("rollback");
  assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
  await router.reboot();
  assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
});

Deno.test("a rollback does not wait for flash that cannot be written", async () => {
  const sequels = [
    [(router) => router.reboot(), [1]],
    [(router) => router.restart(), [1]],
    [(router) => router.transact(wan(3, "later")), [1, 3]],
  ];
  for (const [sequel, expected] of sequels) {
    await using router = await Router.boot();
    router.transact(wan(1, "old"));
    await router.command("checkpoint", "90");
    router.transact(remove("WAN_Config"), wan(2, "unconfirmed"));
    router.isFlashReadOnly = true;
    router.clock.advance(90_000);
    assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
    assert.deepEqual(router.host.problems().map(({ kind }) => kind), ["persist"]);
    router.isFlashReadOnly = false;
    await sequel(router);
    assert.deepEqual(router.column("WAN_Config", "priority"), expected);
    await router.reboot();
    assert.deepEqual(router.column("WAN_Config", "priority"), expected);
    assert.deepEqual(filesHolding(router, "unconfirmed"), []);
  }
});

Deno.test("a new checkpoint does not adopt the rows of a rollback that flash refused", async () => {
  for (const end of ["confirm", "rollback"]) {
    await using router = await Router.boot();
    router.transact(wan(1, "old"));
    await router.command("checkpoint", "90");
    router.transact(remove("WAN_Config"), wan(2, "unconfirmed"));
    router.isFlashReadOnly = true;
    await router.command("rollback");
    await router.command("checkpoint", "90");
    router.isFlashReadOnly = false;
    await router.restart();
    assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
    router.transact(wan(3, "later"));
    await router.restart();
    await router.command(end);
    await router.reboot();
    assert.deepEqual(router.column("WAN_Config", "priority"), end === "confirm" ? [1, 3] : [1]);
    assert.deepEqual(filesHolding(router, "unconfirmed"), []);
  }
});

Deno.test("a change can be made again after a rollback that flash refused", async () => {
  const ends = [["confirm reboot", 2], ["restart confirm reboot", 2], ["rollback reboot", 1]];
  for (const [steps, expected] of [...ends, ["confirm restart", 2], ["reboot", 1]]) {
    await using router = await Router.boot();
    router.transact(wan(1, "old"));
    const change = async () => {
      await router.command("checkpoint", "90");
      router.transact(remove("WAN_Config"), wan(2, "new"));
    };
    await change();
    router.isFlashReadOnly = true;
    await router.command("rollback");
    router.isFlashReadOnly = false;
    await change();
    for (const step of steps.split(" ")) await (router[step]?.() ?? router.command(step));
    assert.deepEqual(router.column("WAN_Config", "priority"), [expected], steps);
  }
});

Deno.test("a rollback with nothing to undo still clears a deleted row's password", async () => {
  for (const end of [(router) => router.command("rollback"), (router) => router.reboot()]) {
    await using router = await Router.boot();
    router.transact(wan(1, "old"));
    await router.command("checkpoint", "90");
    router.transact(wan(2, "brief"));
    router.transact(remove("WAN_Config", withPriority(2)));
    await end(router);
    assert.deepEqual(filesHolding(router, "brief"), []);
  }
});
