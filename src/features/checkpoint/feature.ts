/** Two features that cover the same tables: checkpoints with the guard, and `history`. @module */
import { object, optional } from "../../base/values.ts";
import type { FlowManager } from "../../flow/service.ts";
import type { CommandSet } from "../../manager/command.ts";
import { type ConfigWith, defineFeature } from "../../manager/feature.ts";
import type { ManagerHost } from "../../manager/host.ts";
import type { Database } from "../../ovsdb/database.ts";
import type { FlashReserve } from "../../psm/flash_reserve.ts";
import type { UndoableStore } from "../../psm/format/undoable_store.ts";
import type { Controllers } from "../../server/remotes/controllers.ts";
import {
  checkpointCommand,
  confirmCommand,
  historyCommand,
  rollbackCommand,
  seconds,
} from "./commands.ts";
import { renderCheckpointStatus } from "./reports.ts";

function settings() {
  return {
    guard: optional(
      "Undo a controller's change if the router cannot dial the controller after it.",
      object({ seconds: seconds("How long it has to answer, once the change has taken effect.") }),
    ),
  };
}

interface Parts {
  readonly config: ConfigWith<typeof settings>;
  readonly database: Database;
  readonly resumed: boolean;
  readonly store?: UndoableStore;
  readonly reserve: FlashReserve;
  readonly host: ManagerHost;
  loadSeed(): Promise<() => Database>;
}

function tool(name: "checkpoint" | "confirm" | "rollback" | "history", summary: string) {
  return { [name]: { summary, load: async () => (await import("./tools.ts"))[name] } };
}

export const checkpointFeature = defineFeature({
  name: "checkpoint",
  settings,
  async create(context, { config, database, resumed, store, reserve, host, loadSeed }: Parts) {
    if (store === undefined) return undefined;
    const { CheckpointManager } = await import("./service.ts");
    return new CheckpointManager({
      database,
      store,
      reserve,
      resumed,
      runDir: config.runDir,
      guardSeconds: config.guard?.seconds,
      // The remotes are added after this feature, so they are looked up when they are needed.
      controllers: {
        controller: (name) => (host.find("remotes") as Controllers | undefined)?.controller(name),
      },
      flowSwitch: () => (host.find("flows") as FlowManager | undefined)?.flowSwitch,
      loadSeed,
      hasTakenEffect: (tables) => host.hasTakenEffect(tables),
    }, context);
  },
  commands: [checkpointCommand, confirmCommand, rollbackCommand],
  tools: {
    ...tool("checkpoint", "remember the rows, and put them back unless confirmed in time"),
    ...tool("confirm", "keep the changes since the checkpoint"),
    ...tool("rollback", "put the checkpoint's rows back now"),
  },
  render: renderCheckpointStatus,
});

export const historyFeature = defineFeature({
  name: "history",
  create: async (context, { commands }: { commands: CommandSet }) =>
    new (await import("./history.ts")).History(context, () => commands.current),
  commands: [historyCommand],
  tools: tool("history", "who changed which rows and columns"),
});
