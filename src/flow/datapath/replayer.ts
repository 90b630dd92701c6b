/** A Worker's side of `flow replay`. Frames are counted and cached, but not sent or learnt from. @module */
import { MAX_FRAME_BYTES } from "../limits.ts";
import { argumentOf, Op, opOf, wordsOf } from "./opcodes.ts";
import type { CapturedFrame } from "./pcap.ts";
import { PLAN_END, PLAN_START } from "../tables/cache.ts";
import { Frame } from "./frame.ts";
import type { Pipeline, Sink } from "./pipeline.ts";

export interface ReplayJob {
  readonly bridge: number;
  readonly inPort: number;
  /** Those still to do, last first. */
  readonly frames: CapturedFrame[];
  tally?: ReplayTally;
}

export interface ReplayTally {
  /** Packets and bytes, by the slot of each rule that was hit. Slot 0 is "no rule". */
  readonly bySlot: Map<number, [packets: number, bytes: number]>;
  /** Packets, by the port that they would leave on. */
  readonly byPort: Map<number, number>;
  dropped: number;
}

let scratchFrame: Frame | undefined;

/** Undefined if it must be given the job again, to finish it, once new tables have been attached. */
export function replay(pipeline: Pipeline, job: ReplayJob): ReplayTally | undefined {
  const frame = scratchFrame ??= new Frame(1), { plan } = pipeline.translator;
  const tally: ReplayTally = job.tally ??= { bySlot: new Map(), byPort: new Map(), dropped: 0 };
  let copies = 0;
  const sink: Sink = {
    isLive: false,
    send(_bridge, port) {
      copies++;
      tally.byPort.set(port, (tally.byPort.get(port) ?? 0) + 1);
    },
    flush() {},
  };
  if (!pipeline.classifier.refresh()) return undefined;
  for (; job.frames.length > 0; job.frames.pop()) {
    const { bytes, length } = job.frames.at(-1)!;
    frame.load(bytes, Math.min(length, MAX_FRAME_BYTES + 1));
    copies = plan[PLAN_END] = 0;
    if (!pipeline.process(frame, job.bridge, job.inPort, sink)) return undefined;
    if (copies === 0) tally.dropped++;
    for (const slot of slotsIn(plan)) {
      const [packets, total] = tally.bySlot.get(slot) ?? [0, 0];
      tally.bySlot.set(slot, [packets + 1, total + length]);
    }
  }
  return tally;
}

function slotsIn(plan: Int32Array): number[] {
  const slots: number[] = [];
  for (let at = PLAN_START; at < plan[PLAN_END]; at += wordsOf(opOf(plan[at]))) {
    if (opOf(plan[at]) === Op.count) slots.push(argumentOf(plan[at]));
  }
  return slots.length > 0 ? slots : [0];
}
