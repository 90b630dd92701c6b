// The BPF program with a gate, one frame at a time, in a home that is made up of addresses alone.
import assert from "node:assert/strict";
import { attribute, words } from "../../../src/base/netlink/socket.ts";
import { KernelModel } from "../../../src/flow/control/kernel_model.ts";
import { KernelGate, readMoment } from "../../../src/flow/kernel/gate/gate.ts";
import { PolicyPacker } from "../../../src/flow/kernel/gate/policy.ts";
import { judge } from "../../../src/flow/kernel/gate/verdict.ts";
import { Frame } from "../../../src/flow/packet/frame.ts";
import { KEY_WORDS, PORT } from "../../../src/flow/packet/key.ts";
import { parsePacket } from "../../../src/flow/packet/packet.ts";
import { hex, ip4, ip6 } from "../frames.ts";
import { Bench, TAP } from "./cases.ts";

export const ROUTER = { mac: "02:00:00:00:00:fe", ip: "10.0.0.254", ip6: "fd00::fe" };
export const FULL = "02:00:00:00:00:01";
export const LOCAL = "02:00:00:00:00:02";
export const NONE = "02:00:00:00:00:03";
export const STRANGER = "02:00:00:00:00:04";

export const always = (access) => ({ first: access, changes: [], unsetClock: access });

/** `devices` has an access or a timeline for each MAC address. */
export function policyOf(devices, others = "full", trustClockFrom = 0) {
  const timelineOf = (it) => typeof it === "string" ? always(it) : it;
  const timelines = Object.entries(devices).map(([mac, it]) => [mac, timelineOf(it)]);
  return { devices: new Map(timelines), others: timelineOf(others), trustClockFrom };
}

/** Answers a dump of addresses as the kernel does. */
function netlinkWith(addresses) {
  const replyFor = ([family, bytes]) => {
    const parts = [...words(family, 1), ...attribute(1, [Uint8Array.from(bytes)])];
    return new DataView(Uint8Array.from(parts).buffer);
  };
  const replies = addresses.map((it) => replyFor(it.includes(":") ? [10, ip6(it)] : [2, ip4(it)]));
  return { dump: () => replies };
}

export class GateBench extends Bench {
  static create() {
    const gate = new KernelGate({ bridgeNames: ["br0"], failure() {} });
    gate.open();
    return Object.assign(new GateBench(gate.maps), { gate });
  }

  /** Leaves no rule, no count and no learnt address. */
  reset(others = "full") {
    this.setRules();
    this.gate.maps.ownAddresses.replace([]);
    this.gate.maps.occupants.words.fill(0);
    this.follow();
    this.gate.setPolicy(policyOf({ [FULL]: "full", [LOCAL]: "local", [NONE]: "none" }, others));
    this.gate.forgetCounts(this.gate.readCounts().keys());
  }

  /** Tells the gate that the router has these addresses. */
  follow(mac = ROUTER.mac, ips = [ROUTER.ip, ROUTER.ip6]) {
    this.gate.follow([{ index: 1, name: "br0", kind: "bridge", mac }], netlinkWith(ips));
  }

  /** Puts a policy in force as an agent would have at that Unix time. */
  publishAt(policy, now) {
    this.gate.maps.publish(new PolicyPacker().pack(policy, [ROUTER.mac], { ...readMoment(), now }));
  }

  /** Returns "pass", "routerOnly" or "drop". There must be no rule. */
  outcome(frame, inPort = 1, options = {}) {
    const [copy] = this.dryRun.copiesOf(inPort, frame, options);
    if (copy === undefined) return "drop";
    return copy.port === PORT.normal ? "pass" : "routerOnly";
  }

  /** Asserts the outcome of the program, and of its model unless that cannot read the frame. */
  assertOutcome(frame, expected, inPort = 1) {
    assert.equal(this.outcome(frame, inPort), expected, hex(frame));
    assert.equal(this.predicted(frame, inPort) ?? expected, expected, `the model: ${hex(frame)}`);
  }

  predicted(bytes, inPort) {
    const key = new Int32Array(KEY_WORDS);
    key[0] = inPort;
    scratch.load(bytes, bytes.length);
    if (!parsePacket(scratch, key)) return undefined;
    const view = this.gate.view();
    return view === undefined ? "pass" : judge(key, view).outcome;
  }

  /** Asserts the ports that get a copy, by the program and by a trace. `normal` has no model here. */
  assertPorts(frame, expected, inPort = 1, options = {}) {
    const ports = this.dryRun.copiesOf(inPort, frame, options).map(({ port }) => port);
    assert.deepEqual(ports, expected);
    const kernel = { blocked: [4], hairpin: [], isolated: [2, 3], learnt: new Map() };
    const members = [1, 2, 3, PORT.local];
    const bridge = { index: 0, ports: [...members, TAP], members, kernel };
    const model = new KernelModel(this.ruleSet.classifier, new Float64Array(0), this.gate);
    const [{ outputs }] = model.trace({ bridge, packets: [{ inPort, bytes: frame }] });
    if (expected.includes(PORT.normal)) assert.notDeepEqual(outputs, []);
    else assert.deepEqual(outputs.map(({ port }) => port), expected, "the trace");
  }

  [Symbol.dispose]() {
    super[Symbol.dispose]();
    this.gate.close();
  }
}

const scratch = new Frame(1);
