import assert from "node:assert/strict";
import { Probe } from "../../src/net/probe.ts";
import { FakeClock } from "../support/fake_clock.ts";

function probed(intervalMs) {
  const clock = new FakeClock();
  const events = [];
  const peer = {
    isIgnored: false,
    unsentBytes: 0,
    write: (text) => events.push(`${JSON.parse(text).method} at ${clock.now()}`),
    fail: () => events.push(`dropped at ${clock.now()}`),
  };
  const probe = new Probe(peer, clock);
  probe.setInterval(intervalMs);
  return { clock, events, peer, probe };
}

Deno.test("a silent peer is asked after one interval, and dropped after another", () => {
  const { clock, events } = probed(5000);
  clock.advance(60_000);
  assert.deepEqual(events, ["echo at 5000", "dropped at 10050"]);
});

Deno.test("any word from the peer starts the interval again, even at the last moment", () => {
  const { clock, events, probe } = probed(5000);
  clock.advance(4000);
  probe.heard();
  clock.advance(10_020);
  probe.heard();
  clock.advance(6000);
  assert.deepEqual(events, ["echo at 9000", "echo at 19020"]);
});

Deno.test("a peer is not probed while we do not read from it, nor with an interval of 0", () => {
  const { clock, events, peer, probe } = probed(5000);
  peer.isIgnored = true;
  clock.advance(60_000);
  peer.isIgnored = false;
  probe.setInterval(0);
  clock.advance(60_000);
  assert.deepEqual(events, []);
  assert.equal(clock.pending, 0);
});

Deno.test("no echo goes behind a backlog, and a peer that never reads it is still dropped", () => {
  const { clock, events, peer } = probed(5000);
  peer.unsentBytes = 1;
  clock.advance(60_000);
  assert.deepEqual(events, ["dropped at 10050"]);
});
