/**
 * An applier makes one of the router's programs follow the rows of one table. It only judges rows
 * and tells the program. Gathering bursts, `status` and `reason`, retries, the guard and cleaning up
 * are the same for all, and are done for it.
 * @module
 */
import type { Clock } from "../../base/clock.ts";
import type { Logger } from "../../base/logger.ts";
import { RunFile } from "../../base/run_file.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import type { AppliedRow, Holders, Round } from "./round.ts";

/** Its methods reject with a UserError if the program is not there to be told. */
export interface Applier<Row extends AppliedRow = AppliedRow> {
  /** Calls `wake` when something that `plan` reads may have changed. Returns the undo. */
  watch(wake: () => void): () => void;
  /**
   * Refuses the bad rows of `round`, and changes nothing. Returns the function that puts the rest in
   * force, in place of whatever was. That function does nothing if they are in force already.
   */
  plan(round: Round<Row>): Promise<() => Promise<void>>;
  /** Removes what stays in the router even when there are no rows. Only then is there no trace. */
  unhook?(): void;
}

export const PAUSE_MS = 50;
/** For each applier's table, the rows that have lost a clash. See latecomers.ts. */
export const LATECOMERS_TABLE = "Outranked_Rows";

export interface ApplierContext {
  readonly bus: Bus;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly runDir: string;
  /** Waits `PAUSE_MS`, between two looks at something. Rejects once the agent is stopping. */
  pause(): Promise<void>;
}

export interface ApplierDefinition<Name extends string = string> {
  /** The feature's name, and its key in the configuration. */
  readonly name: Name;
  /** It has the ephemeral columns `status` and `reason`. */
  readonly table: string;
  /** What the key in the configuration turns on. */
  readonly description: string;
  /** By column, the one spelling that the database keeps of a value, as for a MAC address. */
  readonly spellings?: Readonly<Record<string, (typed: string) => string>>;
  load(): Promise<new (context: ApplierContext) => Applier>;
}

export interface Applied {
  readonly ubusSocket: string;
  readonly holders: Holders;
}

/** This file exists while the router may have anything from the applier. */
export function appliedFile(runDir: string, name: string): RunFile<Applied> {
  return new RunFile(`${runDir}/${name}.applied`);
}
