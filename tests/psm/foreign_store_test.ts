// Other programs change the store under a running agent.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { rowStoreAt } from "../../src/psm/format/row_store.ts";
import { mustRun, until } from "../support/processes.ts";
import { PPPOE, RealRouter } from "./real_router.ts";
import { insert, pppoe, Router, update } from "./support.ts";

Deno.test("an unpacked backup and an osps erase win, end a checkpoint, and can be undone", async () => {
  await using router = await RealRouter.boot();
  const tar = (mode) => mustRun(["tar", mode, "backup.tar", "state"], { cwd: router.path });
  const tag = (name) => router.ovsh("i", "Openflow_Tag", `name:=${name}`, "os_persist:=true");
  await router.ovsh("i", ...PPPOE("backed-up"));
  await tar("cf");
  await router.ovsh("i", "Openflow_Tag", "name:=volatile");
  await router.cli("checkpoint");
  await router.ovsh("u", ...PPPOE("newer"));
  await tag("newer");

  await tar("xf");
  await tag("waited");
  assert.deepEqual(await router.rows("Openflow_Tag", "name"), ["volatile", "waited"]);
  assert.match(
    (await router.rows("WAN_Config", "other_config")).join("|"),
    /^[^|]*backed-up[^|]*$/,
  );
  const { healthy, checkpoint, persistence: { replacedRows } } = await router.status();
  assert.deepEqual([healthy, checkpoint.open], [true, null]);
  assert.match(await router.cli("status"), /replaced the store.*run\/psm-replaced\.json/);
  assert.match(Deno.readTextFileSync(replacedRows[0]), /"password","newer"/);

  await router.cli("osps", "-p", "erase", "ovsdb_persist");
  await until(
    "the erase to win",
    async () => (await router.rows("WAN_Config", "type")).length === 0,
  );
  assert.equal(Deno.statSync(router.store).size, 0);
  await router.cli("psm", "import", replacedRows[0]);
  assert.deepEqual(await router.rows("Openflow_Tag", "name"), ["volatile", "waited"]);
  await router.cli("psm", "erase");
  assert.deepEqual([await router.filesWith("newer"), await router.filesWith("backed-up")], [[], [
    "backup.tar",
  ]]);
});

/** Lets the agent look at its store for that long. */
async function wait(router, seconds) {
  for (let ms = 0; ms < 1000 * seconds; ms += 250) {
    router.clock.advance(250);
    for (let turn = 0; turn < 5; turn++) await setImmediate();
  }
}

const priorities = (router) => router.column("WAN_Config", "priority");
const wan = (priority) => pppoe("p", { priority });

async function routerWith(...numbers) {
  const router = await Router.boot();
  for (const priority of numbers) router.transact(insert("WAN_Config", wan(priority)));
  return router;
}

for (const [backedUp, present] of [[[1], [1, 2]], [[1, 2], [1]], [[3], []], [[3], [4]]]) {
  Deno.test(`a backup of rows ${backedUp} wins over rows [${present}], even after a gap`, async () => {
    using source = await routerWith(...backedUp);
    for (const hasGap of [false, true]) {
      using router = await routerWith(...present);
      Deno.mkdirSync(`${router.stateDir}/pdata`, { recursive: true });
      if (hasGap && present.length > 0) Deno.removeSync(router.storePath);
      await wait(router, 5);
      Deno.copyFileSync(source.storePath, router.storePath);
      await until(
        "the backup",
        async () => (await wait(router, 1), `${priorities(router)}` === `${backedUp}`),
      );
      assert.deepEqual(Deno.readFileSync(router.storePath), Deno.readFileSync(source.storePath));
    }
  });
}

Deno.test("a store that is half written, or still open, is left alone, and writes fail", async () => {
  using source = await routerWith(1, 2);
  const backup = Deno.readFileSync(source.storePath);
  for (
    const [length, cause] of [[100, /incomplete/], [0, /open for writing/], [
      backup.length / 2,
      /open for writing/,
    ]]
  ) {
    using router = await routerWith(3);
    const file = Deno.openSync(router.storePath, { write: true, truncate: true });
    file.writeSync(backup.subarray(0, length));
    assert.match(
      router.host.problems()[0].text,
      /has replaced .* wait until it has stopped changing/,
    );
    await wait(router, 3);
    const { error, details } = router.database.transact([update("WAN_Config", { priority: 4 })]).at(
      -1,
    );
    assert.deepEqual([error, priorities(router)], ["I/O error", [3]]);
    assert.match(details, cause);
    assert.deepEqual(router.host.problems(), [{ kind: "persist", text: details }]);
    router.transact(insert("Openflow_Tag", { name: "volatile" }));

    file.writeSync(backup.subarray(length));
    file.close();
    await until("the backup", async () => (await wait(router, 1), priorities(router).length === 2));
    assert.deepEqual([priorities(router), router.host.problems()], [[1, 2], []]);
  }
});

Deno.test("a missing store is a problem, and the next write stores every row, held ones too", async () => {
  using router = await routerWith(1);
  await router.import('{"format":"ovsagent-psm-1","rows":[{"table":"Unknown","row":{}}]}');
  Deno.removeSync(router.stateDir, { recursive: true });
  await wait(router, 5);
  assert.match(router.host.problems()[0].text, /has been removed/);
  assert.throws(() => Deno.statSync(router.storePath), Deno.errors.NotFound);
  router.transact(insert("WAN_Config", wan(2)));
  assert.deepEqual([priorities(await router.reboot()), (await router.list()).length], [[1, 2], 3]);
});

Deno.test("what OpenSync's daemon does costs no row and delays no write", async () => {
  using router = await routerWith(1, 2);
  router.transact(insert("Node_Config", { module: "m", key: "k", value: "v", persist: true }));
  await router.import('{"format":"ovsagent-psm-1","rows":[{"table":"Unknown","row":{}}]}');
  const store = rowStoreAt(router.stateDir);
  const keyOf = (text) => Object.entries(router.records()).find(([, it]) => it.includes(text))[0];
  // It writes each record by itself, and knows only the rows with os_persist that it has seen.
  const drop = (text) => {
    const key = keyOf(text);
    store.batch(() => store.delete(key));
  };
  const { key, main } = encodeContent({ table: "WAN_Config", row: wan(7) });
  for (
    const daemonsWrite of [
      () => (drop("Unknown"), drop("Node_Config")),
      () => (store.batch(() => store.set(key, main)), drop('"priority":2')),
      () => (drop('"priority":7'), drop("Node_Config"), store.batch(() => store.prune())),
    ]
  ) {
    daemonsWrite();
    assert(router.host.problems().every(({ kind }) => kind !== "persist"));
    await wait(router, 5);
    assert.deepEqual([priorities(router), router.status().replacedRows], [[1, 2], []]);
  }
  await router.reboot();
  assert.deepEqual([priorities(router), router.column("Node_Config", "key")], [[1, 2], ["k"]]);
});
