/** Removes what an earlier run knew of the LAN, once `devices` is turned off. @module */
import type { Manager, ManagerDatabase } from "../../../manager/manager.ts";
import { STATE_TABLE } from "../tables.ts";
import type { SavedLan } from "./saved_lan.ts";
import { LEASE_TABLE } from "./state_rows.ts";

export function cleanUpLan(db: ManagerDatabase, saved: SavedLan, filledLeases: boolean): Manager {
  return {
    tables: [],
    reconcile() {
      db.sync(STATE_TABLE, [], []);
      if (filledLeases) db.sync(LEASE_TABLE, [], []);
      saved.remove();
    },
  };
}
