// A rollback reaches what is not in the database, and survives a schema that has changed meanwhile.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { encodeUtf8 } from "../../src/base/text.ts";
import { storeAt } from "../../src/osps/stores.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { readRows, RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { amended, insert, remove, update } from "../psm/support.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import { Router, wan } from "./support.ts";

const ENDS = [(router) => router.command("rollback"), (router) => router.reboot()];
const withPriority = (priority) => [["priority", "==", priority]];
const stored = (router) => [...readRows(rowStoreAt(router.path))];
const request = (key) => insert("Node_Config", { module: "PSM", key, value: "true" });

async function bootWithStored(...rows) {
  const router = await Router.boot(), store = rowStoreAt(router.path);
  store.batch(() => rows.forEach((row) => new RowStore(store).add(encodeContent(row))));
  await router.reboot();
  return router;
}

function isInAFile(router, text) {
  return readdirSync(router.path, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile()).map((it) => readFileSync(`${it.parentPath}/${it.name}`))
    .some((bytes) => bytes.includes(text) || bytes.includes(btoa(text)));
}

Deno.test("held rows and unrestored columns come back", async () => {
  const changes = [
    (router) => router.command("psm/discard", "--all"),
    (router) => router.transact(remove("WAN_Config")),
    (router) => router.transact(request("erase_wan_ps")),
  ];
  for (const end of ENDS) {
    for (const change of changes) {
      await using router = await bootWithStored(
        { table: "WAN_Config", row: { type: "a later type", priority: 1, os_persist: true } },
        { table: "WAN_Config", row: { type: "dhcp", priority: 2, later: 1, os_persist: true } },
      );
      const state =
        () => [stored(router), router.column("WAN_Config", "priority"), router.host.problems()];
      const before = state();
      await router.command("checkpoint", "90");
      await change(router);
      await setImmediate();
      assert.notDeepEqual(stored(router), before[0]);
      await end(router);
      assert.deepEqual(state(), before);
    }
  }
});

Deno.test("a held row is held again after the rollback of an identical row's insert", async () => {
  const row = { target: "tcp:192.0.2.1", os_persist: true };
  const afterRestart = async (router) => {
    await router.restart();
    await router.command("rollback");
  };
  for (const end of [...ENDS, afterRestart]) {
    for (const others of [[], [wan(1, "a")]]) {
      await using router = await bootWithStored({ table: "Manager", row });
      const state = () => [stored(router), router.host.problems()];
      const before = state();
      await router.command("checkpoint", "90");
      router.transact(
        { ...insert("Manager", row), "uuid-name": "m" },
        insert("Open_vSwitch", { manager_options: ["named-uuid", "m"] }),
        ...others,
      );
      assert.deepEqual(router.host.problems(), []);
      await end(router);
      assert.deepEqual(state(), before);
    }
  }
});

Deno.test("a row like a deleted seeded one outlasts the rollback of its rewriting", async () => {
  const tag = insert("Openflow_Tag", { name: "a", os_persist: true });
  await using router = await Router.boot({ seed: [tag] });
  const rewrite = () => [remove("Openflow_Tag"), tag].forEach((it) => router.transact(it));
  rewrite();
  await router.reboot();
  await router.command("checkpoint", "90");
  rewrite();
  for (const end of ENDS) {
    await end(router);
    assert.deepEqual(router.column("Openflow_Tag", "name"), ["a"]);
  }
});

Deno.test("rows that have moved up into a deleted row's place come back once each", async () => {
  await using router = await Router.boot();
  router.transact(...[1, 2, 3, 4].map((priority) => wan(priority, "a")));
  await router.command("checkpoint", "90");
  const moveUp = {
    op: "mutate",
    table: "WAN_Config",
    where: [],
    mutations: [["priority", "-=", 1]],
  };
  router.transact(remove("WAN_Config", withPriority(1)), moveUp);
  for (const end of ENDS) {
    await end(router);
    assert.deepEqual(router.column("WAN_Config", "priority"), [1, 2, 3, 4]);
  }
});

Deno.test("a rollback undoes random changes among rows that are much alike", async () => {
  const random = new Random(SEED), priority = () => random.below(4);
  const change = () =>
    random.pick([
      wan(priority(), "a"),
      remove("WAN_Config", withPriority(priority())),
      update("WAN_Config", { priority: priority() }, withPriority(priority())),
    ]);
  await using router = await Router.boot();
  for (let round = 0; round < rounds(60); round++) {
    router.transact(remove("WAN_Config"), ...[0, 1, priority()].map((it) => wan(it, "a")));
    const before = router.column("WAN_Config", "priority");
    await router.command("checkpoint", "90");
    for (let step = 0; step < 4; step++) router.transact(change());
    for (const end of ENDS) {
      await end(router);
      const context = `seed ${SEED}, round ${round}`;
      assert.deepEqual(router.column("WAN_Config", "priority"), before, context);
    }
  }
});

Deno.test("what a restart restores under a checkpoint stays on flash after the rollback", async () => {
  for (const changes of [[], [wan(3, "unconfirmed")]]) {
    await using router = await bootWithStored(
      { table: "WAN_Config", row: { type: "lte", priority: 1, os_persist: true } },
      { table: "WAN_Config", row: { type: "dhcp", priority: 2, later: 7, os_persist: true } },
    );
    const before = stored(router);
    await router.command("checkpoint", "90");
    router.transact(...changes);
    router.schema = parseSchema(amended(BUILTIN_SCHEMA, ({ WAN_Config: { columns } }) => {
      Object.assign(columns, { type: { type: "string" }, later: { type: "integer" } });
    }));
    await router.restart();
    await router.restart();
    await router.command("rollback");
    assert.deepEqual(stored(router), before);
    assert.deepEqual(router.column("WAN_Config", "priority"), [1, 2]);
    assert.deepEqual(router.column("WAN_Config", "later"), [0, 7]);
  }
});

Deno.test("an erase request's stores and rows come back, and a confirm leaves no copy", async () => {
  for (const end of [...ENDS, undefined]) {
    await using router = await Router.boot();
    const stores = ["pm_gw_offline_store", "pm_last_parent_store"].map((it) =>
      storeAt(router.path, it)
    );
    for (const store of stores) store.batch(() => store.set("psk", encodeUtf8("wifi secret")));
    const keys = () => stores.map((store) => store.read(() => store.keys()));
    router.transact(
      wan(1, "hunter2"),
      insert("Node_Config", { module: "PM", key: "gw_offline_mon", value: "true" }),
    );
    await router.command("checkpoint", "90");
    router.transact(request("erase_all_ps"));
    await setImmediate();
    assert.deepEqual([keys(), router.column("WAN_Config", "priority")], [[[], []], []]);
    await router.restart();
    if (end === undefined) {
      await router.command("confirm");
      assert(!isInAFile(router, "hunter2") && !isInAFile(router, "wifi secret"));
      continue;
    }
    stores[0].batch(() => stores[0].set("since", encodeUtf8("stays")));
    await end(router);
    assert.deepEqual(keys(), [["psk", "since"], ["psk"]]);
    assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
    assert.equal(router.column("Node_Config", "key").includes("gw_offline_mon"), end === ENDS[0]);
    assert(!readFileSync(router.storePath).includes(btoa("wifi secret")));
  }
});

Deno.test("an erased store that is locked at the rollback comes back later", async () => {
  await using router = await Router.boot();
  const store = storeAt(router.path, "pm_last_parent_store");
  store.batch(() => store.set("parent", encodeUtf8("gateway")));
  await router.command("checkpoint", "90");
  router.transact(request("erase_topology_snapshot_ps"));
  await setImmediate();
  store.open("write");
  await router.command("rollback");
  assert.match(router.host.problems()[0].text, /cannot put back an erased store yet/);
  store.close();
  router.clock.advance(1000);
  assert.deepEqual([store.read(() => store.keys()), router.host.problems()], [["parent"], []]);
});

Deno.test("values that a newer schema refuses stop no other row, and stay on flash", async () => {
  await using router = await Router.boot();
  router.transact(wan(100, "changed"), wan(200, "deleted"), wan(3, "plain"));
  const before = stored(router);
  await router.command("checkpoint", "90");
  router.transact(
    update("WAN_Config", { priority: 1, enable: false }, withPriority(100)),
    remove("WAN_Config", [["priority", "!=", 1]]),
  );
  router.schema = parseSchema(amended(BUILTIN_SCHEMA, ({ WAN_Config }) => {
    WAN_Config.columns.priority = { type: { key: { type: "integer", maxInteger: 10 } } };
  }));
  await router.restart();
  await router.command("rollback");
  assert.deepEqual(router.column("WAN_Config", "priority"), [1, 3]);
  assert.deepEqual(router.column("WAN_Config", "enable"), [true, true]);
  assert.deepEqual(stored(router), before);
  assert.deepEqual(router.host.problems().map(({ kind }) => kind), ["restore", "restore"]);
});

Deno.test("a newer index or maxRows that the old rows break does not stop a rollback", async () => {
  for (const rule of [{ indexes: [["priority"]] }, { maxRows: 1 }]) {
    await using router = await Router.boot();
    router.transact(wan(1, "first"), wan(1, "second"));
    const before = stored(router);
    await router.command("checkpoint", "90");
    router.transact(remove("WAN_Config"), wan(2, "new"));
    router.schema = parseSchema(
      amended(BUILTIN_SCHEMA, (it) => Object.assign(it.WAN_Config, rule)),
    );
    await router.restart();
    await router.command("rollback");
    assert.deepEqual([router.column("WAN_Config", "priority"), stored(router)], [[1], before]);
  }
});

Deno.test("nothing revives the rows of a rollback that flash refused", async () => {
  const writes = [
    () => {},
    (router) => router.restart(),
    (router) => router.store.batch(() => {}),
    (router) => router.command("psm/discard", "--all"),
  ];
  for (const write of writes) {
    await using router = await bootWithStored({ table: "Later", row: {} });
    router.transact(wan(1, "old"));
    await router.command("checkpoint", "90");
    router.transact(remove("WAN_Config"), wan(2, "unconfirmed"));
    router.isFlashReadOnly = true;
    await router.command("rollback");
    await router.command("checkpoint", "90");
    router.isFlashReadOnly = false;
    await write(router);
    await router.command("confirm");
    await router.reboot();
    assert.deepEqual(router.column("WAN_Config", "priority"), [1]);
  }
});
