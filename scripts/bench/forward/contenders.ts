/** The two switches, each between two hosts of its own, with the same rules. @module */
import { OvsdbClient } from "../../../src/client/client.ts";
import { runTool, scratchFolder, spawnTool } from "../../build/task.ts";
import { Namespace } from "./namespace.ts";
import { Vswitchd } from "./vswitchd.ts";

export interface Network {
  readonly middle: Namespace;
  readonly left: Namespace;
  readonly right: Namespace;
}

export const RIGHT_ADDRESS = "10.0.0.2";
const PORTS = ["p1", "p2"];
const RULE_COUNT = 1000;

/** A firewall's mixture of masks. The traffic matches only the last rule, so it meets them all. */
const RULES = Array.from({ length: RULE_COUNT }, (_, index) => {
  const high = index >> 8;
  const low = index & 0xff;
  const matches = [
    `dl_src=02:ff:00:00:${high.toString(16)}:${low.toString(16)}`,
    `ip,nw_dst=11.${high}.${low}.0/24`,
    `tcp,nw_src=12.0.${high}.${low},tp_dst=443`,
    `udp,tp_dst=${20_000 + index}`,
    `ipv6,ipv6_dst=2001:db8:${index}::/48`,
  ];
  return index === RULE_COUNT - 1
    ? { priority: 1, rule: "dl_vlan=0xffff", action: "normal" }
    : { priority: 10 + index, rule: matches[index % matches.length], action: "drop" };
});

export async function makeNetwork(stack: AsyncDisposableStack): Promise<Network> {
  const create = async () => stack.use(await Namespace.create());
  const middle = await create();
  const left = await create();
  const right = await create();
  await middle.plug(PORTS[0], left, "10.0.0.1/24");
  await middle.plug(PORTS[1], right, `${RIGHT_ADDRESS}/24`);
  return { middle, left, right };
}

/** Starts a program that ends when the stack does. */
export function startOn(stack: AsyncDisposableStack, command: string[]): void {
  const child = spawnTool(["setpriv", "--pdeathsig", "KILL", ...command], { stdout: "null" });
  stack.defer(async () => {
    child.kill("SIGKILL");
    await child.status;
  });
}

export async function startOurs(
  stack: AsyncDisposableStack,
  { middle }: Network,
  program: string,
  workers: number,
): Promise<OvsdbClient> {
  const folder = scratchFolder();
  const config = `${folder}/ovsagent.jsonc`;
  const bridges = { br0: { ports: PORTS } };
  const settings = { runDir: ".", stateDir: "state", bridges, workers, logLevel: "warn" };
  Deno.writeTextFileSync(config, JSON.stringify(settings));
  startOn(stack, middle.wrap(program, "--config", config, "serve"));
  await runTool([program, "--config", config, "psm", "--restore"]); // Waits until it serves.
  const client = stack.use(await OvsdbClient.connect(`${folder}/db.sock`));
  await client.transact(
    "Open_vSwitch",
    RULES.map((rule, index) => (
      {
        op: "insert",
        table: "Openflow_Config",
        row: { ...rule, bridge: "br0", token: `r${index}` },
      }
    )),
  );
  return client;
}

export async function startTheirs(stack: AsyncDisposableStack, { middle }: Network): Promise<void> {
  const vswitchd = stack.use(new Vswitchd(scratchFolder(), middle));
  await vswitchd.start({ settings: ["other_config:userspace-tso-enable=true"] });
  await vswitchd.addBridge("netdev", PORTS);
  await vswitchd.replaceFlows(
    RULES.map(({ priority, rule, action }) => `priority=${priority},${rule},actions=${action}`),
  );
}
