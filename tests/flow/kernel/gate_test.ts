// The gate on this machine's kernel, one frame at a time.
import assert from "node:assert/strict";
import { findBypasses } from "../../../src/flow/kernel/bypasses.ts";
import { PolicyPacker } from "../../../src/flow/kernel/gate/policy.ts";
import { needs, testWith } from "../../support/needs.ts";
import { CASES } from "./cases.ts";
import { GateBench, policyOf } from "./gate_bench.ts";
import { GATE_CASES, LARGE_GATE_CASES } from "./gate_cases.ts";

testWith([needs.root()], "the gate", async ({ step }) => {
  using bench = GateBench.create();
  for (const [name, check] of Object.entries({ ...GATE_CASES, ...LARGE_GATE_CASES })) {
    bench.reset();
    await step(name, () => check(bench));
  }
  await step("the rules work as they do without it", () => {
    bench.reset();
    for (const check of Object.values(CASES)) check(bench);
  });
});

Deno.test("a shared timeline counts once towards the limit on changes", () => {
  const timeline = (start) => ({
    first: "full",
    unsetClock: "none",
    changes: Array.from({ length: 512 }, (_, index) => ({ at: start + index, access: "none" })),
  });
  const pack = (timelineOf) => {
    const entries = Array.from(
      { length: 65 },
      (_, index) => [`02:00:00:00:00:${16 + index}`, timelineOf(index)],
    );
    return new PolicyPacker().pack(policyOf(Object.fromEntries(entries)), [], {
      now: 0,
      taiOffset: 0,
    });
  };
  const shared = timeline(1);
  assert(pack(() => shared).byteLength < 8192);
  assert.throws(() => pack(timeline), /over 32768 changes/);
});

Deno.test("flow offload and a switch chip are problems that name their setting", () => {
  const bridge = { index: 1, name: "br-lan", kind: "bridge" };
  const port = (name, more) => ({
    name,
    kind: "dsa",
    master: 1,
    lower: 2,
    hasCarrier: true,
    ...more,
  });
  const textOf = (ports, flowtables = []) =>
    findBypasses(["br-lan"], [bridge, ...ports], flowtables).map(({ text }) => text).join("\n");
  assert.match(textOf([], [{ isInHardware: false }]), /^software .*flow_offloading 0/);
  assert.match(textOf([], [{ isInHardware: true }]), /^hardware .*flow_offloading_hw 0/);
  assert.match(textOf([port("lan1"), port("lan2")]), /between lan1, lan2 .*isolate 1/);
  const isolated = { isIsolated: true };
  assert.match(textOf([port("lan1", isolated), port("lan2")]), /between lan1, lan2/);
  assert.equal(textOf([port("lan1", isolated), port("lan2", isolated)]), "");
  for (const more of [{ hasCarrier: false }, { master: 7 }, { lower: 3 }, { kind: "veth" }]) {
    assert.equal(textOf([port("lan1"), port("lan2", more)]), "");
  }
});
