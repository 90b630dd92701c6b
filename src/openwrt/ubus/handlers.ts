/** What a feature hands to the bus: the methods of an object, and listeners. @module */
import type { Table } from "./blob.ts";

export interface UbusMethod {
  /** What `ubus -v list` shows. ubusd does not check calls against it, so `run` must. */
  readonly args: Record<string, "string" | "integer" | "boolean" | "array" | "table">;
  /**
   * Returns a refusal as `{ error: { code, message } }`, because `ubus call` and LuCI hide the data
   * of a call that failed. An exception counts as a bug. `loginToken` comes with a call from the web,
   * and is as secret as a password.
   */
  run(args: Table, loginToken?: string): Table | Promise<Table>;
}

/** Receives an event or a notification. */
export type UbusListener = (name: string, data: Table) => void;
