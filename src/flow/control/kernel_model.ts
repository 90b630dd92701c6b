/**
 * Predicts what the BPF program and a Linux bridge would do with a frame, for `flow trace` and
 * `flow replay`. It runs the Workers' code on the main thread, since a kernel bridge has no Worker.
 * @module
 */
import { addressKey, type BridgeView } from "../packet/bridge_view.ts";
import { Pipeline } from "../packet/pipeline.ts";
import { replay, type ReplayJob, type ReplayTally } from "../packet/replayer.ts";
import { type Trace, trace, type TraceJob } from "../packet/tracer.ts";
import { vlanSetOf } from "../packet/vlan_set.ts";
import { refusalOf } from "../kernel/gate/copies.ts";
import type { KernelGate } from "../kernel/gate/gate.ts";
import type { GateView } from "../kernel/gate/verdict.ts";
import { type KernelPort, readLearntAddresses } from "../kernel/ports.ts";
import { readLinks } from "../../base/netlink/links.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import type { ClassifierWriter } from "../tables/classifier_writer.ts";
import { Counter } from "../tables/counters.ts";
import { EPOCH } from "../tables/layout.ts";
import { admitted, withAccess } from "./access_model.ts";

export class KernelModel {
  #pipeline: Pipeline | undefined;

  /** Replayed frames are counted in `counters`. */
  constructor(
    private readonly writer: ClassifierWriter,
    private readonly counters: Float64Array,
    private readonly gate: KernelGate | undefined,
  ) {}

  trace(job: TraceJob): Trace[] {
    const view = this.gate?.view();
    const traces = trace(this.#pipelineFor(job.bridge, view), job)!;
    return view === undefined ? traces : traces.map((it) => withAccess(it, view));
  }

  replay(job: ReplayJob): ReplayTally {
    const view = this.gate?.view();
    const frames = view === undefined ? job.frames : admitted(job, view);
    const refused = job.frames.length - frames.length;
    const tally = replay(this.#pipelineFor(job.bridge, view), { ...job, frames })!;
    tally.dropped += refused;
    this.counters[Counter.packets] += refused;
    this.counters[Counter.access] += refused;
    return tally;
  }

  /** The pipeline is used before any commit can happen, so it never has to wait for new tables. */
  #pipelineFor(bridge: BridgeView, view: GateView | undefined): Pipeline {
    const { memory, tables } = this.writer;
    this.#pipeline ??= new Pipeline(memory, this.counters);
    this.#pipeline.classifier.attach({ epoch: memory[EPOCH], classifiers: tables });
    const { key: arrival, translator } = this.#pipeline;
    const members = [...bridge.members, ...bridge.kernel!.blocked];
    translator.refusalOf = view && ((key, port) => refusalOf(view, members, arrival, key, port));
    return this.#pipeline;
  }
}

export function viewOfKernelBridge(index: number, ports: readonly KernelPort[]): BridgeView {
  const numbersOf = (some: readonly KernelPort[]) => some.map(({ number }) => number);
  const members = ports.filter((port) => port.isMember);
  const learnt = readLearntAddresses(ports).map(({ mac, vlan, port }) =>
    [addressKey(mac, vlan), port] as const
  );
  const links = withNetlink(readLinks);
  const isHairpin = (port: KernelPort) =>
    links.some((link) => link.index === port.linkIndex && link.isHairpin);
  return {
    index,
    ports: numbersOf(ports.filter((port) => port.isForwarding)),
    members: numbersOf(members.filter((port) => port.isForwarding)),
    stackedVlans: new Map(members.map((port) => [port.number, vlanSetOf(port.stackedVlans)])),
    kernel: {
      blocked: numbersOf(members.filter((port) => !port.isForwarding)),
      hairpin: numbersOf(members.filter(isHairpin)),
      isolated: numbersOf(members.filter((port) => port.isIsolated)),
      learnt: new Map(learnt),
    },
  };
}
