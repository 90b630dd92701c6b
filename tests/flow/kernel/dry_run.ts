// Runs the BPF program on one frame with BPF_PROG_TEST_RUN. It needs root, but no interface.
import { PORT } from "../../../src/flow/packet/key.ts";
import { bpf } from "../../../src/flow/kernel/bpf.ts";
import { SharedArray } from "../../../src/flow/kernel/bpf_maps.ts";
import { ImagePacker } from "../../../src/flow/kernel/image.ts";
import { DRY_RUN_COPIES, DRY_RUN_FRAME_BYTES } from "../../../src/flow/kernel/layout.ts";
import { Program } from "../../../src/flow/kernel/program.ts";
import { Counter } from "../../../src/flow/tables/counters.ts";

const COPY_HEAD_WORDS = 5;
const COPY_WORDS = COPY_HEAD_WORDS + DRY_RUN_FRAME_BYTES / 4;

/** A port for `DryRun`: by default a member that forwards. Its interface's index is its number. */
export function dryPort(bridge, number, more = {}) {
  const state = { isMember: true, isForwarding: true, stackedVlans: [], ...more };
  return { bridge, name: `p${number}`, number, linkIndex: number, ...state };
}

/** `using dryRun = new DryRun(ruleSet, ports)`. Call `publish` after each commit of the rules. */
export class DryRun {
  #copies = new SharedArray("dry_run", 4 * (1 + DRY_RUN_COPIES * COPY_WORDS));

  constructor(ruleSet, ports, gateMaps) {
    this.gateMaps = gateMaps;
    this.ruleSet = ruleSet;
    this.packer = new ImagePacker(ruleSet.classifier, [...new Set(ports.map((it) => it.bridge))]);
    this.packer.setPorts(ports);
    this.publish();
  }

  publish() {
    const image = this.packer.pack();
    if (this.program?.fits(image)) return this.program.publish(image);
    this.program?.close();
    this.program = new Program("dry_run", image, { dryRun: this.#copies, gate: this.gateMaps });
  }

  /**
   * Returns `outputs` as {port, bytes, mark, priority}, where `normal` is PORT.normal and comes last;
   * `counted`, the program's counters that rose, by name; and `hits`, a Map from each rule that was
   * hit to how often. The kernel throws EINVAL for a frame of type IP that has no whole IP header.
   */
  send(inPort, frame, metadata) {
    const rules = [...this.ruleSet.rules.values()].filter(({ slot }) => slot !== 0);
    const packetsOf = (rule) => this.program.ruleCounters(rule.slot)[0];
    const packetsBefore = rules.map(packetsOf);
    const countersBefore = this.program.counters();
    const outputs = this.copiesOf(inPort, frame, metadata);
    const counters = this.program.counters().map((count, at) => count - countersBefore[at]);
    const counted = Object.entries(Counter).map(([name, at]) => [name, counters[at]]);
    const hits = rules.map((rule, index) => [rule, packetsOf(rule) - packetsBefore[index]]);
    return {
      outputs,
      counted: Object.fromEntries(counted.filter(([name, count]) => name !== "packets" && count)),
      hits: new Map(hits.filter(([, count]) => count > 0)),
    };
  }

  /**
   * Just the `outputs` of `send`, which is quicker with many rules. With `atRouter`, the frame is one
   * that the bridge passes up to the router.
   */
  copiesOf(inPort, frame, options = {}) {
    const { mark = 0, priority = 0, isForwarded = false, segmentBytes = 0, atRouter } = options;
    const context = new Uint32Array(45);
    context[12] = Number(isForwarded);
    context[44] = segmentBytes;
    context[2] = mark;
    context[8] = priority;
    context[9] = inPort;
    this.#copies.words[0] = 0;
    const data = Uint8Array.from(frame);
    bpf("PROG_TEST_RUN", {
      prog_fd: (atRouter ? this.program.routerGuard : this.program).fd,
      data_size_in: data.length,
      data_in: data,
      ctx_size_in: context.byteLength,
      ctx_in: context,
    });
    return Array.from({ length: this.#copies.words[0] }, (_, index) => this.#copy(index));
  }

  #copy(index) {
    const { words } = this.#copies;
    const start = 1 + index * COPY_WORDS;
    const [link, length, tag, mark, priority] = new Uint32Array(words.buffer, 4 * start, 5);
    const bytes = [...new Uint8Array(words.buffer, 4 * (start + COPY_HEAD_WORDS), length)];
    if (tag !== 0) bytes.splice(12, 0, tag >>> 24, tag >> 16 & 0xff, tag >> 8 & 0xff, tag & 0xff);
    return { port: link || PORT.normal, bytes: Uint8Array.from(bytes), mark, priority };
  }

  [Symbol.dispose]() {
    this.program.close();
    this.#copies.close();
  }
}
