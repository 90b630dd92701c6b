import assert from "node:assert/strict";
import { Backoff } from "../../../src/server/remotes/backoff.ts";

Deno.test("waits double up to the limit, follow a lower limit, and start over when skipped", () => {
  let attempts = 0;
  const backoff = new Backoff(() => attempts++);
  const wait = () => (backoff.wait(), backoff.delayMs);
  backoff.setMax(5000);
  assert.deepEqual(Array.from({ length: 5 }, wait), [1000, 2000, 4000, 5000, 5000]);
  backoff.setMax(3000);
  assert.equal(backoff.delayMs, 3000);
  backoff.skip();
  backoff.skip();
  assert.deepEqual([attempts, wait()], [1, 1000]);
  backoff.cancel();
});
