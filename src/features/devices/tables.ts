/** The tables of the devices feature. @module */
import type { Access } from "./reports.ts";

export const CONFIG_TABLE = "Device_Config";
export const GROUP_TABLE = "Device_Group";
export const STATE_TABLE = "Device_State";
/** The tables whose rows decide access. */
export const OWN_TABLES = [CONFIG_TABLE, GROUP_TABLE];

/** The group of every device that has no row. */
export const NEW_GROUP = "new";

/** The columns that decide access, which a device and a group both have. */
export interface AccessColumns {
  readonly access?: Access;
  readonly schedule: readonly string[];
  readonly paused?: boolean;
  readonly until?: number;
}

export interface ConfigRow extends AccessColumns {
  readonly _uuid: string;
  readonly mac: string;
  readonly name?: string;
  readonly group?: string;
  readonly os_persist: boolean;
}

export interface GroupRow extends AccessColumns {
  readonly _uuid: string;
  readonly name: string;
  readonly os_persist: boolean;
}
