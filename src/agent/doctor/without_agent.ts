/** The doctor while no agent answers. A boot in memory stands in for the agent's rows. @module */
import { leanClock } from "../../base/clock.ts";
import { UserError } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import { silentLogger } from "../../base/logger.ts";
import { PlainDatabase } from "../../manager/plain_database.ts";
import { Bus } from "../../openwrt/ubus/bus.ts";
import { AGENT } from "../../ovsdb/change_set.ts";
import type { Config } from "../config.ts";
import { dryRunRestore } from "../dry_run.ts";
import { checkPaths } from "../paths.ts";
import { examine } from "./examine.ts";
import { failed, type Finding, findingOf, skipped } from "./finding.ts";
import { checkSystem } from "./machine.ts";
import { PartialStore } from "./partial_store.ts";
import { isOpenWrt, type Router } from "./router.ts";
import { configurationFault } from "./service.ts";

export function examineWithoutConfig(fault: UserError): Finding[] {
  if (isDenied(fault)) return examineWithoutRights(fault);
  return stopAt(findingOf("configuration", configurationFault(fault)), "the configuration");
}

/** To a user who may not look, a healthy router would seem to have many faults. */
function examineWithoutRights({ message }: UserError): Finding[] {
  const verdict = failed(`This user cannot check the agent: ${message}`, "run this as root");
  return stopAt(findingOf("user", verdict), "the rights of the agent's user");
}

function isDenied({ cause }: UserError): boolean {
  return cause instanceof Deno.errors.PermissionDenied;
}

function stopAt(finding: Finding, missing: string): Finding[] {
  return [
    findingOf("system", checkSystem({ root: "" })),
    finding,
    findingOf("the rest", skipped(`The other checks need ${missing}`)),
  ];
}

export async function examineWithoutAgent(
  config: Config,
  whyDown: UserError,
  who?: string,
  root = "",
): Promise<Finding[]> {
  // After a boot without the agent there is no socket to be refused by, but procd runs it as root.
  if (isDenied(whyDown) || (isOpenWrt({ root: "" }) && Deno.uid() !== 0)) {
    return examineWithoutRights(whyDown);
  }
  const bus = new Bus(config.ubusSocket, leanClock, silentLogger);
  try {
    return await examine({ root, config, bus, whyDown, ...await bootInMemory(config) }, who);
  } finally {
    bus.close();
  }
}

async function bootInMemory(
  config: Config,
): Promise<Pick<Router, "database" | "problems" | "whyNoBoot" | "unreadTables">> {
  let store: PartialStore;
  try {
    checkPaths(config);
    return await dryRunRestore(config, (_, __, { database, host }) => {
      // Asking would create a missing `stateDir`, which has no rows to have problems with.
      const problems = exists(config.stateDir) ? host.problems() : [];
      return {
        database: new PlainDatabase(database, AGENT),
        problems,
        unreadTables: store.leftOut,
      };
    }, (schema) => store = new PartialStore(config, schema));
  } catch (error) {
    if (error instanceof UserError) return { problems: [], whyNoBoot: error };
    throw error;
  }
}
