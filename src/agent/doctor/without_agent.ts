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
import { type Finding, skipped } from "./finding.ts";
import { checkSystem } from "./machine.ts";
import type { Router } from "./router.ts";
import { configurationFault } from "./service.ts";

export function examineWithoutConfig(fault: UserError): Finding[] {
  return [
    { name: "system", ...checkSystem({ root: "" }) },
    { name: "configuration", ...configurationFault(fault) },
    { name: "the rest", ...skipped("The other checks need the configuration") },
  ];
}

export async function examineWithoutAgent(
  config: Config,
  whyDown: string,
  who?: string,
  root = "",
): Promise<Finding[]> {
  const bus = new Bus(config.ubusSocket, leanClock, silentLogger);
  try {
    return await examine({ root, config, bus, whyDown, ...await bootInMemory(config) }, who);
  } finally {
    bus.close();
  }
}

async function bootInMemory(
  config: Config,
): Promise<Pick<Router, "database" | "problems" | "whyNoBoot">> {
  try {
    checkPaths(config);
    return await dryRunRestore(config, (_, __, { database, host }) => {
      // Asking would create a missing `stateDir`, which has no rows to have problems with.
      const problems = exists(config.stateDir) ? host.problems() : [];
      return { database: new PlainDatabase(database, AGENT), problems };
    });
  } catch (error) {
    if (error instanceof UserError) return { problems: [], whyNoBoot: error };
    throw error;
  }
}
