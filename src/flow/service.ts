/** Joins the switch to the database: rows become rules, and their outcomes become rows. @module */
import type { Logger } from "../base/logger.ts";
import type { Database } from "../ovsdb/database.ts";
import type { ControlCommand } from "../base/control_command.ts";
import { type BridgeSettings, numberBridges } from "./bridge.ts";
import { flowCommands } from "./control/commands.ts";
import { readStatus } from "./control/inspect.ts";
import { CONFIG_TABLE, RuleRows } from "./database/rule_rows.ts";
import { StateRows } from "./database/state_rows.ts";
import type { FlowStatus } from "./status.ts";
import { Switch } from "./switch.ts";

export interface FlowOptions {
  readonly database: Database;
  readonly bridges: BridgeSettings;
  readonly workers: number;
  readonly logger: Logger;
}

export interface FlowService {
  readonly commands: ControlCommand[];
  status(): FlowStatus;
  stop(): Promise<void>;
}

/** Resolves once the rules are installed, their state is written and the Workers run. */
export async function startFlows(options: FlowOptions): Promise<FlowService> {
  const { database, logger } = options, bridges = numberBridges(options.bridges);
  const datapath = new Switch(bridges, options.workers, logger);
  const ruleRows = new RuleRows(datapath.ruleSet, bridges);
  const stateRows = new StateRows(database, datapath.ruleSet, logger);

  const commit = () => {
    for (const { uuid, error } of datapath.commit()) {
      stateRows.markDue(uuid);
      if (error) logger.warn(`${CONFIG_TABLE} ${uuid} is not installed: ${error.reason}`);
    }
  };
  const load = () => {
    if (database.table(CONFIG_TABLE) === undefined) {
      logger.warn(`the schema has no ${CONFIG_TABLE} table, so bridges switch without rules`);
    }
    ruleRows.load(database);
    commit();
    stateRows.load(bridges);
    database.defer(() => stateRows.write());
  };
  const stopObserving = database.observe({
    committed({ changes }) {
      let rulesChanged = false;
      for (const change of changes) {
        rulesChanged = ruleRows.apply(change) || rulesChanged;
        stateRows.apply(change);
      }
      if (rulesChanged) commit();
      if (stateRows.isDue) database.defer(() => stateRows.write());
    },
    converted: load,
  });
  const stop = () => {
    stopObserving();
    return datapath.stop();
  };
  try {
    load();
    await datapath.start();
  } catch (error) {
    await stop();
    throw error;
  }
  return { commands: flowCommands(datapath), status: () => readStatus(datapath), stop };
}
