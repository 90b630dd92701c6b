import assert from "node:assert/strict";
import { rowStoreAt } from "../../src/psm/format/row_store.ts";
import { insert, update } from "../psm/support.ts";
import { Router, wan } from "./support.ts";

const CLOUD = "tcp:192.0.2.1:6640", OTHER = "tcp:192.0.2.2:6640";
const boot = () => Router.boot({ guardSeconds: 90 });
const priorities = (router) => router.column("WAN_Config", "priority");

Deno.test("a controller's change is confirmed by its answer, on a new connection too", async () => {
  await using router = await boot();
  router.controller(CLOUD).transact(wan(1, "secret"));
  router.clock.advance(10_250);
  assert.deepEqual(router.status.open, { remote: CLOUD, secondsLeft: 80 });
  await router.restart(1000);
  const again = router.controller(CLOUD);
  router.clock.advance(1000);
  await again.answer();
  assert.equal(router.status.open, null);
  router.clock.advance(1000);
  assert.equal(router.clock.pending, 0);
  await router.reboot();
  assert.deepEqual(priorities(router), [1]);
});

Deno.test("a silent controller's change is undone, counting from when it took effect", async () => {
  await using router = await boot();
  const controller = router.controller(CLOUD);
  router.isInEffect = false;
  controller.transact(wan(1, "wrong"));
  router.clock.advance(200_000);
  await controller.answer();
  assert.deepEqual(router.status.open, { remote: CLOUD, secondsLeft: null });
  router.isInEffect = true;
  router.clock.advance(90_000);
  assert.deepEqual(priorities(router), [1]);
  router.clock.advance(1000);
  assert.deepEqual([priorities(router), router.status.lastRollback.cause], [[], "silence"]);
});

Deno.test("an answer that crossed with a later change does not confirm that change", async () => {
  await using router = await boot();
  const controller = router.controller(CLOUD);
  controller.transact(wan(1, "right"));
  router.clock.advance(500);
  controller.transact(wan(2, "wrong"));
  await controller.answer();
  router.clock.advance(92_000);
  assert.deepEqual(priorities(router), []);
});

Deno.test("a controller that answers is never rolled back, however changes crowd in", async () => {
  for (const busyName of [CLOUD, OTHER]) {
    await using router = await boot();
    const controller = router.controller(CLOUD), busy = router.controller(busyName);
    controller.transact(wan(0, "secret", false));
    for (let priority = 1; priority <= 200; priority++) {
      router.clock.advance(1000);
      busy.transact(update("WAN_Config", { priority }));
      await controller.answer();
    }
    router.clock.advance(1000);
    await controller.answer();
    assert.deepEqual([priorities(router), router.status], [[200], {
      open: null,
      lastRollback: null,
    }]);
  }
});

Deno.test("only that remote, or one that its change added, confirms", async () => {
  const moveTo = (target) => [
    insert("Manager", { target }, "new"),
    insert("Open_vSwitch", { manager_options: ["named-uuid", "new"] }),
  ];
  const cases = [
    ["tcp:192.0.2.2", {}, true],
    ["tcp:192.0.2.2", { role: "parental" }, false],
    ["tcp:192.0.2.2", { isDialled: false }, false],
    ["tcp:192.0.2.3", {}, false],
    ["nonsense", {}, false],
  ];
  for (const [target, author, confirms] of cases) {
    await using router = await boot();
    router.controller(CLOUD).transact(...moveTo(target));
    const other = router.controller(OTHER, author);
    router.clock.advance(1000);
    await other.answer();
    router.clock.advance(91_000);
    assert.deepEqual(router.column("Manager", "target"), confirms ? [target] : [], target);
  }
});

Deno.test("no checkpoint opens for others, for unguarded changes, or for a refused one", async () => {
  await using router = await boot();
  router.transact(wan(1, "local"));
  router.controller(CLOUD, { isDialled: false }).transact(wan(2, "listening"));
  const controller = router.controller(CLOUD);
  controller.transact(update("WAN_Config", { status: "error" }));
  controller.transact(insert("Node_Config", { module: "m", key: "k", value: "v" }));
  const other = rowStoreAt(router.path);
  other.open("write");
  const author = { kind: "client", name: CLOUD, isDialled: true };
  const deleteOne = (transaction) => {
    const table = transaction.table("WAN_Config");
    transaction.delete(table, [...table.rows.values()][0]);
  };
  assert.throws(() => router.database.write(deleteOne, author), /lock/);
  other.close();
  assert.equal(router.status.open, null);
  router.database.write(deleteOne, { ...author, role: "parental" });
  assert.deepEqual([priorities(router).length, router.status.open], [1, null]);
});

Deno.test("an echo never confirms a checkpoint that was made by hand", async () => {
  await using router = await boot();
  const controller = router.controller(CLOUD);
  controller.transact(wan(1, "first"));
  router.clock.advance(1000);
  await router.command("confirm");
  await router.command("checkpoint", "20");
  controller.transact(wan(2, "second"));
  router.clock.advance(19_000);
  await controller.answer();
  router.clock.advance(1000);
  assert.deepEqual([priorities(router), router.status.lastRollback.cause], [[1], "timeout"]);
});

Deno.test("a controller that answers is not rolled back while flash refuses to confirm", async () => {
  await using router = await boot();
  const controller = router.controller(CLOUD);
  controller.transact(wan(1, "stored"));
  router.isFlashReadOnly = true;
  for (let second = 0; second < 100; second++) {
    router.clock.advance(1000);
    await controller.answer();
  }
  router.isFlashReadOnly = false;
  controller.transact(wan(2, "later"));
  router.clock.advance(1000);
  await controller.answer();
  assert.deepEqual([priorities(router), router.status], [[1, 2], {
    open: null,
    lastRollback: null,
  }]);
});
