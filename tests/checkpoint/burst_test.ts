// A controller's burst takes one write, and the guard still knows each of its transactions.
import assert from "node:assert/strict";
import { insert, remove, update } from "../psm/support.ts";
import { sendBurst } from "../server/fake_client.ts";
import { setManager } from "../support/ovsdb_server.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import { Router, wan } from "./support.ts";

const CLOUD = "tcp:192.0.2.1:6640";
const tag = (name) => [insert("Openflow_Tag", { name, os_persist: true })];
const namesIn = (router) => router.column("Openflow_Tag", "name").join("");

async function boot(seed) {
  const router = await Router.boot({ guardSeconds: 20, seed });
  router.transact(insert("Open_vSwitch", {}), ...tag("0"));
  return Object.assign(router, { cloud: router.controller(CLOUD) });
}

/** The first client is the controller. Returns the errors, and the number of syncs. */
async function burst(router, ...clients) {
  const { syncs } = router.store.usage;
  const results = await sendBurst(router.server, clients, [router.cloud.author]);
  const errors = results.flat().map((it) => it.find((result) => result?.error)?.error ?? "");
  return [errors.join(), router.store.usage.syncs - syncs];
}

Deno.test("a controller's burst takes one sync, and is proved as one", async () => {
  await using router = await boot();
  assert.deepEqual(await burst(router, [..."abc"].map(tag)), [",,", 1]);
  assert.deepEqual(await burst(router, [..."de"].map(tag)), [",", 1]);
  assert.equal(router.status.open.remote, CLOUD);
  assert.equal(router.host.running("history").entries().length, 6);
  await router.clock.advanceAsync(1000);
  assert.deepEqual([router.status.open, router.cloud.proofsBegun], [null, 1]);
  await router.reboot();
  assert.equal(namesIn(router), "0abcde");
});

Deno.test("each transaction of a burst that was rolled back is refused by itself", async () => {
  await using router = await boot();
  router.cloud.canBeDialled = () => false;
  await burst(router, [..."abc"].map(tag));
  await router.clock.advanceAsync(21_000);
  assert.equal(namesIn(router), "0");
  assert.equal((await burst(router, [..."dbe"].map(tag)))[0], ",not allowed,");
  assert.equal(namesIn(router), "0de");
});

Deno.test("another client's rows in the same burst outlast the guard's rollback", async () => {
  for (const end of ["rollback", "reboot"]) {
    await using router = await boot();
    await burst(router, [..."abc"].map(tag), [..."xy"].map(tag));
    assert.deepEqual(await burst(router, [], [..."uv"].map(tag), [tag("w")]), [",,", 1]);
    await (end === "reboot" ? router.reboot() : router.command("rollback"));
    assert.equal(namesIn(router), "0uvwxy");
  }
});

Deno.test("a row that a controller's burst changes and changes back is the controller's", async () => {
  await using router = await boot();
  const rename = (from, name) => [update("Openflow_Tag", { name }, [["name", "==", from]])];
  await burst(router, [rename("0", "1"), rename("1", "0"), tag("a")]);
  router.transact(...rename("0", "2"));
  await router.command("rollback");
  assert.equal(namesIn(router), "0");
});

Deno.test("a controller's changes to the way back are written one by one", async () => {
  await using router = await boot();
  const manager = setManager({ target: "tcp:192.0.2.9", os_persist: true });
  assert.deepEqual(await burst(router, [[wan(1, "a")], [wan(2, "b")], manager]), [",,", 3]);
});

Deno.test("random bursts end as the same transactions do one by one, whatever follows", async () => {
  const random = new Random(SEED), table = "Openflow_Tag";
  const name = () => random.pick([..."abc"]), where = () => [["name", "==", name()]];
  const changes = [
    () => insert(table, { name: name(), os_persist: random.chance(0.9) }),
    () => update(table, { device_value: `${random.below(1e9)}` }, where()),
    () => update(table, { os_persist: random.chance(0.5) }, where()),
    () => remove(table, where()),
  ];
  const wait = (isDialled, ms) => (router) => {
    router.cloud.canBeDialled = () => isDialled;
    return router.clock.advanceAsync(ms);
  };
  const events = [
    (router) => router.reboot(),
    (router) => router.restart(),
    (router) => router.status.open ? router.command("rollback") : router.command("checkpoint", 60),
    wait(true, 1500),
    wait(false, 22_000),
  ];
  const outcomeOf = (results) => results.flat(2).map((it) => it?.error ?? it?.count);
  const stateOf = ({ database, status }) => [
    Array.from(database.table(table).rows.values(), ({ values }) => `${values}`).sort(),
    status.open,
  ];
  for (let round = 0; round < rounds(10); round++) {
    // An exact twin of a seeded row replaces that row at boot, unless a write has stored both.
    const seed = [..."ab"].map((name) =>
      insert(table, { name, cloud_value: "1", os_persist: true })
    );
    await using alone = await boot(seed);
    await using batched = await boot(seed);
    for (let step = 0; step < 12; step++) {
      const context = `seed ${SEED}, round ${round}, step ${step}`;
      const remotes = random.pick([[], [alone.cloud.author]]);
      const transactions = Array.from({ length: 4 }, () => [random.pick(changes)()]);
      const send = (router, list) => sendBurst(router.server, [list], remotes).then(outcomeOf);
      const expected = [];
      for (const it of transactions) expected.push(...await send(alone, [it]));
      assert.deepEqual(await send(batched, transactions), expected, context);
      if (random.chance(0.6)) await Promise.all([alone, batched].map(random.pick(events)));
      assert.deepEqual(stateOf(batched), stateOf(alone), context);
    }
  }
});
