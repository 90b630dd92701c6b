/** The demo's router: a real agent, with stand-ins for OpenWrt's services. @module */
import { UserError } from "../../src/base/errors.ts";
import { printError } from "../../src/base/output.ts";
import { scratchFolder } from "../build/task.ts";
import { DEFAULT_HEAP_MB, v8Flags } from "../v8_flags.ts";
import { startChild } from "./child.ts";
import { makeRealLan } from "./real_lan.ts";
import { startOpenWrt, type Ubusd } from "./stand_ins.ts";

export interface DemoRouter {
  /** Whether its LAN is real. */
  readonly isReal: boolean;
  readonly ubusd: Ubusd;
  readonly configPath: string;
  readonly socket: string;
  readonly agentPid: number;
  readonly ended: Promise<Deno.CommandStatus>;
}

interface Options {
  readonly isReal: boolean;
  /** The number of devices in a made-up home. */
  readonly size?: number;
}

/** Resolves once the agent is on ubus. It all ends with this process. */
export async function startDemoRouter({ isReal, size = 14 }: Options): Promise<DemoRouter> {
  const folder = scratchFolder();
  const { ubusd, ubusSocket, wan } = await startOpenWrt(folder);
  const leases = `${folder}/dhcp.leases`;
  const space = isReal ? await makeRealLan(leases).catch(explainFallback) : undefined;
  const config = {
    runDir: "run",
    stateDir: "state",
    logLevel: "warn",
    ubusSocket,
    wan,
    devices: { leases },
    // Without root, the rules run on a bridge that has no ports.
    bridges: { "br-lan": space === undefined ? { ports: [] } : { kernel: true } },
  };
  const configPath = `${folder}/ovsagent.jsonc`;
  Deno.writeTextFileSync(configPath, JSON.stringify(config));
  const args = space === undefined ? [configPath, `${size}`] : [configPath];
  const flags = [`--v8-flags=${v8Flags(`${DEFAULT_HEAP_MB}`)}`];
  const agent = startChild("agent.ts", args, { space, flags });
  let hasEnded = false;
  const ended = agent.status.finally(() => hasEnded = true);
  while (!ubusd.objects.includes("ovsagent")) {
    if (hasEnded) throw new UserError("the agent could not start");
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  const socket = `${folder}/run/db.sock`;
  return { isReal: space !== undefined, ubusd, configPath, socket, agentPid: agent.pid, ended };
}

/** Root in a container often may not make namespaces, or lacks `ip`. */
function explainFallback(error: unknown): undefined {
  if (!(error instanceof UserError)) throw error;
  printError(`There can be no real LAN here: ${error.message}\n`);
}
