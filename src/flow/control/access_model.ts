/** Applies the devices' access to traces and replays, since in the kernel it comes before the rules. @module */
import { type GateView, judge, type Verdict } from "../kernel/gate/verdict.ts";
import { MAX_FRAME_BYTES } from "../limits.ts";
import { isForStackedVlan } from "../packet/bridge_view.ts";
import { ETHERNET_BYTES, Frame } from "../packet/frame.ts";
import { KEY_WORDS, PORT, PORT_WORD } from "../packet/key.ts";
import { parsePacket } from "../packet/packet.ts";
import type { CapturedFrame } from "../packet/pcap.ts";
import type { ReplayJob } from "../packet/replayer.ts";
import type { Step, Trace } from "../packet/tracer.ts";

const OUTCOMES = {
  pass: "which lets this pass",
  routerOnly: "so normal leads only to the router",
  drop: "so this is dropped before any rule",
};

/** Returns the trace with the gate's step in front, or with only that step if the gate drops. */
export function withAccess(trace: Trace, view: GateView): Trace {
  const [first] = trace.steps;
  if (!("key" in first)) return trace;
  const verdict = judge(first.key, view);
  const step: Step = { depth: 0, text: describe(verdict), fields: verdict.fields };
  if (verdict.outcome === "drop") return { steps: [step], outputs: [] };
  const isForAll = verdict.outcome === "pass";
  const outputs = trace.outputs.filter(({ port }) => isForAll || port === PORT.local);
  return { steps: [step, ...trace.steps], outputs };
}

function describe({ outcome, device }: Verdict): string {
  if (device === undefined) return "access: no device's access stops this";
  return `access: ${device.mac} has the access ${device.access}, ${OUTCOMES[outcome]}`;
}

/** Returns the job's frames, without those that the gate would drop. */
export function admitted({ bridge, inPort, frames }: ReplayJob, view: GateView): CapturedFrame[] {
  const frame = new Frame(1);
  const key = new Int32Array(KEY_WORDS);
  return frames.filter(({ bytes, length }) => {
    if (length < ETHERNET_BYTES || length > MAX_FRAME_BYTES) return true;
    frame.load(bytes, length);
    key[PORT_WORD] = inPort;
    if (isForStackedVlan(bridge, inPort, frame) || !parsePacket(frame, key)) return true;
    return judge(key, view).outcome !== "drop";
  });
}
