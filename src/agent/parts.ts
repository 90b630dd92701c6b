/** What the agent hands to its features. Each feature names only the parts that it needs. @module */
import type { CommandSet } from "../manager/command.ts";
import type { ManagerHost } from "../manager/host.ts";
import type { Problem } from "../manager/manager.ts";
import type { Bus } from "../openwrt/ubus/bus.ts";
import type { Database } from "../ovsdb/database.ts";
import type { FlashReserve } from "../psm/flash_reserve.ts";
import type { UndoableStore } from "../psm/format/undoable_store.ts";
import type { Server } from "../server/server.ts";

export interface AgentParts {
  readonly database: Database;
  /** The database comes from the log of an earlier run. */
  readonly resumed: boolean;
  readonly server: Server;
  readonly host: ManagerHost;
  readonly commands: CommandSet;
  /** The one connection to ubusd. It dials when it is first used. */
  readonly bus: Bus;
  /** The persistent rows on flash. Undefined in a dry run. */
  readonly store?: UndoableStore;
  /** For the owner's commands on full flash. It is empty until a feature fills it. */
  readonly reserve: FlashReserve;
  /** Resolves to a function that applies the seed to a new database, as a boot would. */
  loadSeed(): Promise<() => Database>;
  /** Returns every problem that `status` shows. */
  problems(): Problem[];
}
