/** A boot in memory alone. The managers are created and check rows, but never start. @module */
import { thisBoot } from "../base/boot.ts";
import { exists } from "../base/files.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { StateFile } from "../features/checkpoint/state_file.ts";
import { hasTls } from "../net/tls_settings.ts";
import { AGENT_STORE_NAME, storeFolder, whenUnlocked } from "../osps/stores.ts";
import type { Schema } from "../ovsdb/schema.ts";
import { rowStoreAt } from "../psm/format/row_store.ts";
import { UndoableStore } from "../psm/format/undoable_store.ts";
import type { Persister } from "../psm/persister.ts";
import { assemble } from "./assemble.ts";
import type { Config } from "./config.ts";
import type { AgentParts } from "./parts.ts";
import { checkPaths } from "./paths.ts";
import { startPersistence } from "./persistence.ts";
import { startDatabase } from "./startup.ts";

/**
 * Throws the UserError with which a start would fail. It stops short of the restore, which holds a
 * bad row and never fails over it, and would need memory that the running agent is using.
 */
export async function checkStart(config: Config, logger: Logger): Promise<void> {
  checkPaths(config);
  const { startup } = await bootInMemory(config, logger);
  await whenUnlocked(() => rowStoreAt(config.stateDir).exists());
  if (config.tls !== undefined && hasTls()) {
    await (await import("./tls_check.ts")).checkTlsFiles(config, startup.database);
  }
}

/**
 * Restores as the next boot would, and runs `use`. Tools judge stored rows so while no agent runs.
 * What they write joins a checkpoint that the stopped agent has left open, as if it were running.
 */
export async function dryRunRestore<T>(
  config: Config,
  use: (
    persister: Persister,
    isUndoable: boolean,
    parts: Pick<AgentParts, "database" | "host">,
  ) => T | Promise<T>,
  storeFor = (_: Schema) =>
    new UndoableStore(storeFolder(config.stateDir, { preserved: true }), AGENT_STORE_NAME),
): Promise<T> {
  const { startup, host } = await bootInMemory(config, silentLogger);
  const store = storeFor(startup.database.schema);
  const { open } = exists(config.databaseFile) ? new StateFile(config.runDir, thisBoot).read() : {};
  const isByHand = open?.remotes.length === 0;
  if (open) store.beginCheckpoint(open.id, { isOwners: () => isByHand, needsId: () => false });
  const options = { store, unsavedList: undefined, afterErase() {}, logger: silentLogger };
  const persister = await startPersistence(config, startup, host, options);
  return await use(persister, isByHand, { database: startup.database, host });
}

async function bootInMemory(config: Config, logger: Logger) {
  const startup = await startDatabase({ ...config, databaseFile: "" }, logger);
  const { server, host } = await assemble(config, startup, { logger });
  server.addDatabase(startup.database);
  return { startup, host };
}
