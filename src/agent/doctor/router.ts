/** What the doctor's checks can look at. They only read. @module */
import type { UserError } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import type { JsonObject } from "../../base/json/json.ts";
import type { Members } from "../../base/values.ts";
import { kernelBridgeNames } from "../../flow/settings.ts";
import type { Command } from "../../manager/command.ts";
import type { ManagerDatabase, Problem } from "../../manager/manager.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import type { Config } from "../config.ts";
import type { AgentStatus } from "../status.ts";

/** All that is known when the configuration cannot be read. */
export interface Machine {
  /** Stands for `/` in the paths of the system's own files. Empty except in tests. */
  readonly root: string;
}

export interface Router extends Machine {
  readonly config: Config;
  readonly bus: Bus;
  /** The served rows, or else those of the next boot. Undefined if a boot would fail. */
  readonly database?: ManagerDatabase;
  /** The tables whose stored rows are not in `database`, to save memory. */
  readonly unreadTables?: readonly string[];
  readonly whyNoBoot?: UserError;
  /** The agent's problems. While it is down, those of the next boot's restore. */
  readonly problems: readonly Problem[];
  /** Undefined while the agent is down. */
  readonly agent?: RunningAgent;
  /** Why the agent could not be asked. */
  readonly whyDown?: UserError;
}

export interface RunningAgent {
  readonly status: AgentStatus;
  /** Rejects with a UserError if the command refuses. */
  call<Result>(command: Command<never, Members, Result>, args?: JsonObject): Promise<Result>;
}

export function isOpenWrt({ root }: Machine): boolean {
  return exists(`${root}/etc/openwrt_release`);
}

/** Returns a system file's text without the space around it, or "" if it cannot be read. */
export function systemFile({ root }: Machine, path: string): string {
  try {
    return Deno.readTextFileSync(root + path).trim();
  } catch {
    return "";
  }
}

/** Returns what a feature's manager has put in `status`. */
export function statusOf<Status>({ agent }: Router, feature: string): Status | undefined {
  return agent && Reflect.get(agent.status, feature);
}

export function rowsOf<Row>({ database }: Router, table: string): Row[] {
  return database?.rows<Row>(table) ?? [];
}

export function kernelBridges({ config }: Router): string[] {
  return kernelBridgeNames(config);
}

/** The end of a fix that sends the reader to the agent's log. */
export function readTheLog(machine: Machine): string {
  return isOpenWrt(machine) ? "read `logread -e ovsagent`" : "read the agent's log";
}

export function restartIt(machine: Machine): string {
  return isOpenWrt(machine) ? "run `/etc/init.d/ovsagent restart`" : "restart `ovsagent serve`";
}

export function restartInLuci(service: string): string {
  return `restart ${service} under System, Startup`;
}
