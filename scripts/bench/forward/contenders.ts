/** The switches, each between two hosts of its own. @module */
import { UserError } from "../../../src/base/errors.ts";
import { OvsdbClient } from "../../../src/client/client.ts";
import type { JsonObject } from "../../../src/base/json/json.ts";
import { runTool, scratchFolder, spawnTool } from "../../build/task.ts";
import { Namespace } from "./namespace.ts";
import type { BenchRule } from "./rule_mix.ts";
import { Vswitchd } from "./vswitchd.ts";

export interface Network {
  readonly middle: Namespace;
  readonly left: Namespace;
  readonly right: Namespace;
}

export interface RunningAgent {
  readonly pid: number;
  readonly client: OvsdbClient;
  readonly controlSocket: string;
}

export const RIGHT_ADDRESS = "10.0.0.2";
const PORTS = ["p1", "p2"];
export const WORKERS_BRIDGE = { ports: PORTS };
export const KERNEL_BRIDGE = { kernel: true, portNumbers: { p1: 1, p2: 2 } };
const RULES_PER_TRANSACTION = 1000;

/** The right host runs an iperf3 server. */
export async function makeNetwork(stack: AsyncDisposableStack): Promise<Network> {
  const create = async () => stack.use(await Namespace.create());
  const middle = await create();
  const left = await create();
  const right = await create();
  await middle.plug(PORTS[0], left, "10.0.0.1/24");
  await middle.plug(PORTS[1], right, `${RIGHT_ADDRESS}/24`);
  startOn(stack, right.wrap("iperf3", "--server"));
  return { middle, left, right };
}

/** Starts a program that ends when the stack does, and returns its pid. */
function startOn(stack: AsyncDisposableStack, command: string[]): number {
  const child = spawnTool(["setpriv", "--pdeathsig", "KILL", ...command], { stdout: "null" });
  stack.defer(async () => {
    child.kill("SIGKILL");
    await child.status;
  });
  return child.pid;
}

export async function addLinuxBridge({ middle }: Network): Promise<void> {
  await middle.ip(
    "link add name br0 up type bridge",
    ...PORTS.map((it) => `link set ${it} master br0`),
  );
  // As on OpenWrt, bridged frames skip the IP firewall, which would slow the plain bridge too.
  const turnOff =
    "for f in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $f ] || echo 0 > $f; done";
  await runTool(middle.wrap("sh", "-c", turnOff));
}

export async function addNftables({ middle }: Network, ruleset: string): Promise<void> {
  const path = `${scratchFolder()}/rules.nft`;
  Deno.writeTextFileSync(path, ruleset);
  await runTool(middle.wrap("nft", "--file", path));
}

/** `settings` are added to its configuration. The rules are for the bridge `br0`. */
export async function startAgent(
  stack: AsyncDisposableStack,
  namespace: Namespace,
  program: string,
  settings: JsonObject,
  rules: readonly BenchRule[],
): Promise<RunningAgent> {
  const folder = scratchFolder();
  const config = `${folder}/ovsagent.jsonc`;
  const common = { runDir: ".", stateDir: "state", logLevel: "warn" };
  Deno.writeTextFileSync(config, JSON.stringify({ ...common, ...settings }));
  const pid = startOn(stack, namespace.wrap(program, "--config", config, "serve"));
  await runTool([program, "--config", config, "psm", "--restore"]); // Waits until it serves.
  const client = stack.use(await OvsdbClient.connect(`${folder}/db.sock`));
  const inserts = rules.map((rule, index) => (
    { op: "insert", table: "Openflow_Config", row: { ...rule, bridge: "br0", token: `r${index}` } }
  ));
  while (inserts.length > 0) {
    await client.transact("Open_vSwitch", inserts.splice(0, RULES_PER_TRANSACTION));
  }
  const [{ rows }] = await client.transact("Open_vSwitch", [
    { op: "select", table: "Openflow_State", where: [["success", "==", false]] },
  ]);
  if (rows!.length > 0) throw new UserError(`${rows!.length} rules are not in force`);
  return { pid, client, controlSocket: `${folder}/ovsagent.ctl` };
}

export async function startVswitchd(
  stack: AsyncDisposableStack,
  { middle }: Network,
  rules: readonly BenchRule[],
): Promise<void> {
  const vswitchd = stack.use(new Vswitchd(scratchFolder(), middle));
  await vswitchd.start({ settings: ["other_config:userspace-tso-enable=true"] });
  await vswitchd.addBridge("netdev", PORTS);
  await vswitchd.replaceFlows(
    rules.map(({ priority, rule, action }) => `priority=${priority},${rule},actions=${action}`),
  );
}
