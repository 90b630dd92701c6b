// The BPF program on this machine's kernel, one frame at a time.
import assert from "node:assert/strict";
import { PORT } from "../../../src/flow/datapath/key.ts";
import { needs, testWith } from "../../support/needs.ts";
import { udpFrame } from "../frames.ts";
import { Bench, CASES } from "./cases.ts";

testWith([needs.root()], "the BPF program", async ({ step }) => {
  using bench = new Bench();
  for (const [name, check] of Object.entries(CASES)) await step(name, () => check(bench));

  await step("each of thousands of flows is found, in an image that has had to grow", () => {
    const { halfBytes } = bench.dryRun.program;
    const ports = Array.from({ length: 4000 }, (_, index) => 2 * index);
    bench.setRules(...ports.map((port) => [`udp,tp_dst=${port}`, "drop"]));
    assert(bench.dryRun.program.halfBytes > halfBytes);
    for (let port = 0; port < 2 * ports.length; port++) {
      const outputs = bench.dryRun.copiesOf(1, udpFrame({ port }));
      assert.deepEqual(outputs.map((it) => it.port), port % 2 === 0 ? [] : [PORT.normal]);
    }
  });
});
