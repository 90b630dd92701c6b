// Runs inside a VM, for kernel_bridge_test.ts. It prints what it learnt of the kernel as JSON.
import assert from "node:assert/strict";
import { systemClock } from "../../../src/base/clock.ts";
import { numberBridges } from "../../../src/flow/bridge.ts";
import { detachEverywhere } from "../../../src/flow/kernel/attachments.ts";
import { programInfo } from "../../../src/flow/kernel/bpf.ts";
import { KernelGate } from "../../../src/flow/kernel/gate/gate.ts";
import { WEEK_SECONDS } from "../../../src/flow/kernel/gate_types.ts";
import { hasTcx } from "../../../src/flow/kernel/hooks.ts";
import { isOurProgram } from "../../../src/flow/kernel/program_name.ts";
import { vlanSetOf } from "../../../src/flow/packet/vlan_set.ts";
import { PortSet } from "../../../src/flow/workers/ports/port_set.ts";
import { Switch } from "../../../src/flow/switch.ts";
import { Bench, CASES } from "../../flow/kernel/cases.ts";
import { GateBench, policyOf, STRANGER } from "../../flow/kernel/gate_bench.ts";
import { GATE_CASES, packet } from "../../flow/kernel/gate_cases.ts";

const FIRST_HOST = "02:00:00:00:00:01";
const [bridge] = numberBridges(new Map([["br-lan", { ports: [], kernel: true }]]));

/** Whether the host behind `port` gets an answer from the router. */
function isAnswered(port, waitSeconds, address = "10.0.0.254") {
  const host = `--net=/proc/${Deno.env.get(port)}/ns/net`;
  // An earlier lookup that is about to give up would take this ping with it.
  command("nsenter", host, "ip", "neighbour", "flush", "nud", "incomplete");
  const args = [host, "ping", "-c1", `-W${waitSeconds}`];
  return new Deno.Command("nsenter", { args: [...args, address] }).outputSync().success;
}

function command(program, ...args) {
  assert(new Deno.Command(program, { args }).outputSync().success, `${program} ${args}`);
}

function ip(line) {
  command("ip", ...line.split(" "));
}

function setTaiOffset(seconds) {
  const ADJ_TAI = 0x80;
  const { symbols } = Deno.dlopen("libc.so.6", {
    adjtimex: { parameters: ["buffer"], result: "i32" },
  });
  // `struct timex` has `modes` first, and `constant` seventh.
  const timex = new BigInt64Array(26);
  timex[0] = BigInt(ADJ_TAI);
  timex[6] = BigInt(seconds);
  assert(symbols.adjtimex(timex) >= 0);
}

/** `access` is that of the host behind lan1, and may be a timeline. */
function gateWith(access) {
  const gate = new KernelGate({ bridgeNames: ["br-lan"], failure() {} });
  gate.setPolicy(policyOf({ [FIRST_HOST]: access }));
  return gate;
}

/** Leaves the rules in the kernel, as a stopped agent does. Returns the first rule's packets. */
async function runSwitch(rules, check, gate) {
  const logger = { info() {}, warn: console.error, error: console.error };
  const options = {
    stateDir: "/state",
    runDir: "/",
    logger,
    clock: systemClock,
    onFailureChanged() {},
    gate,
  };
  const datapath = new Switch({ bridges: [bridge], workers: 0, ...options });
  rules.forEach(([match, actions], index) => {
    const token = `${index}`;
    datapath.ruleSet.setRule(token, { bridge, table: 0, priority: 1, match, actions, token });
  });
  const [rule] = datapath.commit();
  await datapath.start();
  assert.deepEqual(datapath.kernel.problems(), []);
  check(datapath, rule);
  const { packets } = datapath.ruleSet.traffic(rule);
  await datapath.stop();
  return packets;
}

const bench = new Bench();
for (const check of Object.values(CASES)) check(bench);
const gateBench = GateBench.create();
for (const check of Object.values(GATE_CASES)) {
  gateBench.reset();
  check(gateBench);
}

// The program reads TAI, whose offset from Unix time an NTP daemon may set at any moment.
const inAnHour = [{ at: Date.now() / 1000 + 3600, access: "none" }];
gateBench.gate.setPolicy(policyOf({}, { first: "full", unsetClock: "none", changes: inAnHour }));
setTaiOffset(7200);
gateBench.follow();
assert.equal(gateBench.outcome(packet({ from: STRANGER, to: FIRST_HOST })), "pass");
const { verifiedInstructions } = programInfo(gateBench.dryRun.program.fd);

const dropped = await runSwitch([["in_port=lan1,icmp", "drop"]], () => {
  assert(isAnswered("lan2", 60));
  assert(!isAnswered("lan1", 1));
  assert(isAnswered("lan1", 60, "10.0.100.254"), "the guest VLAN is not br-lan's");
});
assert.equal(dropped, 1);

// A second run takes the first one's place. Its rules outlive it, until they are detached.
await runSwitch([["in_port=LOCAL,icmp,nw_dst=10.0.0.2", "drop"], ["in_port=lan1", "LOCAL"]], () => {
  assert(isAnswered("lan1", 60));
});
assert(!isAnswered("lan2", 1));
assert.deepEqual(detachEverywhere(isOurProgram).sort(), ["br-lan", "lan1", "lan2"]);
assert(isAnswered("lan2", 60));

// A paused device reaches the router, but not its neighbour. The counts pass to the next run.
let counted = 0;
for (const access of ["none", "full"]) {
  const gate = gateWith(access);
  await runSwitch([["udp", "drop"]], () => {
    assert(gate.readCounts().get(FIRST_HOST).up >= counted);
    assert(isAnswered("lan1", 60));
    assert.equal(isAnswered("lan1", access === "none" ? 2 : 60, "10.0.0.2"), access === "full");
    counted = gate.readCounts().get(FIRST_HOST).up;
    assert(counted >= 98);
  }, gate);
}

// A bedtime follows the clock with no agent, into a later week too.
const start = Math.floor(Date.now() / 1000) + 3600;
const changes = [{ at: start, access: "none" }, { at: start + 3600, access: "full" }];
const bedtime = { first: "full", unsetClock: "none", changes, repeatsFrom: start };
await runSwitch([["udp", "drop"]], () => {}, gateWith(bedtime));
for (const [offset, isFree] of [[60, false], [4000, true], [9 * WEEK_SECONDS + 60, false]]) {
  command("date", "-s", `@${start + offset}`);
  assert.equal(isAnswered("lan1", isFree ? 60 : 2, "10.0.0.2"), isFree);
}
assert.deepEqual(detachEverywhere(isOurProgram).sort(), ["br-lan", "lan1", "lan2"]);

// The Workers leave such frames alone too.
ip("link set lan1 nomaster");
const log = { info() {}, warn() {}, error: console.error };
const ports = new PortSet(numberBridges(new Map([["br0", { ports: ["lan1"] }]])), 1, log);
ports.start(() => {});
assert.deepEqual(ports.ports[0].stackedVlans, vlanSetOf([0x8100_0064]));
ports.close();
ip("link set lan1 master br-lan");

// Outside a bridge, the VLAN device leads to the router itself, so the port's rules apply.
ip("link set lan1.100 nomaster");
ip("address flush dev br-guest");
ip("address add 10.0.100.254/24 dev lan1.100");
await runSwitch([["in_port=lan1,icmp", "drop"]], () => {
  assert(!isAnswered("lan1", 2, "10.0.100.254"));
});

ip("link set br-lan type bridge vlan_filtering 1");
await runSwitch([["in_port=lan1", "LOCAL"]], (datapath, rule) => {
  assert.match(datapath.limitations()(rule).join(), /LOCAL bypasses the bridge's VLAN filtering/);
});

console.log(JSON.stringify({ hasTcx: hasTcx(), verifiedInstructions }));
