/**
 * Builds the server, the managers and the commands around a database. Nothing outside the process
 * is touched yet, so the start, `serve --check` and a dry run all take this same path.
 * @module
 */
import { leanClock, systemClock } from "../base/clock.ts";
import { UserError } from "../base/errors.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { CommandSet } from "../manager/command.ts";
import type { Feature } from "../manager/feature.ts";
import { ManagerHost } from "../manager/host.ts";
import type { Problem } from "../manager/manager.ts";
import { Bus } from "../openwrt/ubus/bus.ts";
import { FlashReserve } from "../psm/flash_reserve.ts";
import type { UndoableStore } from "../psm/format/undoable_store.ts";
import { Server } from "../server/server.ts";
import type { MemoryHooks } from "../server/server_state.ts";
import type { Config } from "./config.ts";
import { FEATURES } from "./features.ts";
import type { AgentParts } from "./parts.ts";
import { CORE_STATUS_NAMES } from "./status.ts";

export interface AssemblyOptions {
  readonly logger: Logger;
  readonly store?: UndoableStore;
  readonly memory?: MemoryHooks;
  /** Returns the problems that belong to no manager. */
  ownProblems?(): Problem[];
}

/** Throws a UserError for a configuration that could never work. */
export async function assemble(
  config: Config,
  { database, resumed }: Pick<AgentParts, "database" | "resumed">,
  { logger, store, memory, ownProblems = () => [] }: AssemblyOptions,
): Promise<AgentParts> {
  const host = new ManagerHost(database, systemClock, logger, CORE_STATUS_NAMES);
  const commands = new CommandSet(() => host.announceNews(true));
  const { limits } = config;
  const server = new Server({ limits, logger, persists: true, isStrict: true, memory, commands });
  const bus = new Bus(config.ubusSocket, leanClock, logger);
  const problems = () => [...host.problems(), ...ownProblems()];
  const loadSeed = async () => {
    const { seededDatabase } = await import("./seed.ts");
    return () => seededDatabase(config.seed, database.schema, silentLogger);
  };
  const parts = {
    config,
    database,
    resumed,
    server,
    host,
    bus,
    store,
    reserve: new FlashReserve(config.stateDir),
    problems,
    commands,
    loadSeed,
  };
  for (const feature of FEATURES) await addFeature(feature, parts);
  return parts;
}

async function addFeature(
  feature: Feature<AgentParts>,
  parts: AgentParts & { readonly config: Config },
): Promise<void> {
  const { name, whyOff = `${name} is turned off` } = feature;
  const { host, commands, config } = parts;
  const isOn = feature.isOn?.(config) ?? true;
  const create = isOn ? feature.create : feature.cleanUp;
  if (create !== undefined) await host.add(name, (context) => create(context, parts));
  for (const command of feature.commands ?? []) {
    commands.add(command, () => {
      if (!isOn) throw new UserError(whyOff);
      return host.running(name);
    });
  }
}
