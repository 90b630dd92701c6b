// Access as time passes, and as the clock and the zone are set.
import assert from "node:assert/strict";
import { BERLIN, Router, seconds, startManager } from "./support.ts";

const DAY_MS = 86_400_000;

/** As after a power cut: the date is that of the newest file, and NTP has not answered. */
async function bootUnset(router, date) {
  router.home.isClockSet = false;
  await router.stop();
  router.home.setDate(Date.parse(date));
  await router.reboot();
}

Deno.test("the state row follows a bedtime to the second, and the zone as it changes", async () => {
  await using manager = await startManager("2027-03-27T20:59:00Z");
  const { clock, home, mac, state } = manager;
  manager.edits().set(mac, { schedule: ["9pm-7am"] });
  clock.advance(59_999);
  assert.deepEqual(state(), ["full", "default", seconds("2027-03-27T21:00Z")]);
  clock.advance(2);
  assert.deepEqual(state(), ["none", "schedule", seconds("2027-03-28T07:00Z")]);
  home.zoneRule = BERLIN; // Summer time starts tonight.
  clock.advance(2000);
  assert.deepEqual(state(), ["none", "schedule", seconds("2027-03-28T05:00Z")]);
  assert.equal(home.accessOf(mac, Date.parse("2027-03-28T05:00Z")), "full");
  home.setDate(Date.parse("2026-12-24T12:00Z"));
  clock.advance(2000);
  assert.deepEqual(state(), ["full", "default", seconds("2026-12-24T20:00Z")]);
});

Deno.test("the gate's week is renewed, and only while a row depends on the time", async () => {
  await using manager = await startManager("2027-01-04T12:00Z");
  const { clock, home, mac } = manager;
  manager.edits().set(mac, { access: "local" });
  const { policy } = home, timers = clock.pending;
  clock.advance(60_000);
  assert.equal(home.policy, policy);
  manager.edits().set(mac, { schedule: ["sun 9pm-7am"] });
  assert.equal(clock.pending, timers + 1);
  home.skip(DAY_MS / 1000);
  clock.advance(2000);
  assert(home.policy.devices.get(mac).repeatsFrom >= seconds("2027-01-05T12:00Z"));
});

Deno.test("until NTP answers, schedules block, for ten minutes at most", async () => {
  await using router = await Router.boot();
  await router.call("set", { who: "PS5", schedule: ["9pm-7am"] });
  await router.call("set", { who: "tablet", schedule: ["9pm-7am"] });
  await router.call("resume", { who: "tablet", seconds: 600 });
  await bootUnset(router, "2027-01-04T12:00Z");
  const all = async () => [
    await router.standing("PS5"),
    await router.standing("tablet"),
    await router.standing("nas"),
  ];
  assert.deepEqual(await all(), ["none schedule", "none schedule", "full default"]);
  const { until } = await router.call("device", { who: "PS5" });
  assert(Math.abs(until - seconds("2027-01-04T12:09:50Z")) < 10);
  assert.match(await router.cli("status"), /NTP has not set the clock yet/);
  assert.deepEqual((await router.call("status")).problems, []);
  await router.call("resume", { who: "tablet", seconds: 1200 });
  assert.equal(await router.standing("tablet"), "full default");

  router.home.skip(600);
  assert.deepEqual(await all(), Array(3).fill("full default"));
  assert.deepEqual((await router.call("status")).problemKinds, ["clock"]);
  await bootUnset(router, "2027-01-04T12:00Z");
  router.home.isClockSet = true;
  assert.equal(await router.standing("PS5"), "full default");
});

Deno.test("a pause for a time keeps its length when the clock is set, across a restart too", async () => {
  for (const [uptime, restarts] of [[20, false], [20, true], [3600, false]]) {
    await using router = await Router.boot();
    const { home } = router;
    await router.call("pause", { who: "PS5", seconds: 3600 });
    await bootUnset(router, "2027-01-01T00:00Z");
    home.skip(uptime);
    assert.match(
      (await router.call("pause", { who: "tablet", seconds: 1800 })).note,
      /NTP has not/,
    );
    home.skip(300);
    if (restarts) await router.stop();
    home.setDate(Date.parse("2027-01-09T09:00Z"));
    if (restarts) await router.start();
    assert.deepEqual([await router.standing("tablet"), await router.standing("PS5")], [
      "none paused",
      "full default",
    ]);
    home.isClockSet = true;
    await router.reboot();
    const { until } = await router.call("device", { who: "tablet" });
    assert(Math.abs(until - seconds("2027-01-09T09:25Z")) < 20, `${until}`);
  }
});

Deno.test("off OpenWrt the clock is trusted, so setting it ends a pause", async () => {
  await using router = await Router.boot();
  await router.call("pause", { who: "tablet", seconds: 1800 });
  router.home.setDate(router.home.dateMs + DAY_MS);
  assert.equal(await router.standing("tablet"), "full default");
});

Deno.test("a rollback to before the clock was set does not end a pause", async () => {
  await using router = await Router.boot();
  await bootUnset(router, "2027-01-01T00:00Z");
  await router.call("pause", { who: "tablet", seconds: 1800 });
  await router.call("checkpoint");
  await router.call("pause", { who: "tablet", seconds: 3600 });
  router.home.setDate(Date.parse("2027-01-09T09:00Z"));
  await router.standing("tablet");
  await router.call("rollback");
  assert.equal(await router.standing("tablet"), "none paused");
  const [{ until }] = await router.rows("Device_Config");
  assert(Math.abs(until - seconds("2027-01-09T09:30Z")) < 20, `${until}`);
});
