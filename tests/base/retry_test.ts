import assert from "node:assert/strict";
import { Backoff, retry } from "../../src/base/retry.ts";
import { FakeClock } from "../support/fake_clock.ts";

Deno.test("a back-off's waits double up to the limit", () => {
  const clock = new FakeClock();
  const backoff = new Backoff(clock, { firstMs: 1000, maxMs: 5000 });
  const times = [];
  const attempt = () => {
    times.push(clock.now());
    backoff.wait(attempt);
  };
  backoff.wait(attempt);
  clock.advance(20_000);
  assert.deepEqual(times, [1000, 3000, 7000, 12_000, 17_000]);
});

Deno.test("a back-off follows a lower limit, and starts over when skipped", () => {
  const clock = new FakeClock();
  const backoff = new Backoff(clock, { firstMs: 1000, maxMs: 60_000 });
  const times = [];
  const attempt = () => times.push(clock.now());
  for (let i = 0; i < 5; i++) backoff.wait(attempt);
  backoff.setMax(3000);
  clock.advance(20_000);
  backoff.wait(attempt);
  backoff.skip();
  backoff.skip();
  backoff.wait(attempt);
  clock.advance(20_000);
  assert.deepEqual(times, [3000, 20_000, 21_000]);
});

Deno.test("jitter only ever shortens a wait, by its share at most", () => {
  const clock = new FakeClock();
  const times = [];
  for (let i = 0; i < 100; i++) {
    const backoff = new Backoff(clock, { firstMs: 1000, maxMs: 1000, jitter: 0.25 });
    backoff.wait(() => times.push(clock.now()));
  }
  clock.advance(1000);
  assert.equal(new Set(times).size, 100);
  assert(times[0] >= 750);
});

Deno.test("retry() gives up at its deadline, and at once for another error", async () => {
  const clock = new FakeClock();
  const options = { clock, intervalMs: 40, patienceMs: 100, isPassing: (it) => it === "busy" };
  const times = [];
  const busy = () => {
    times.push(clock.now());
    return Promise.reject("busy");
  };
  const outcome = retry(options, busy).catch((error) => error);
  await clock.advanceAsync(1000);
  assert.equal(await outcome, "busy");
  assert.deepEqual(times, [0, 40, 80, 120]);
  await assert.rejects(retry(options, () => Promise.reject(new Error("broken"))), /broken/);
  assert.equal(await retry(options, () => 7), 7);
});
