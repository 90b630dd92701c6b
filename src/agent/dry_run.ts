/** A boot in memory alone, for commands that judge the stored rows while no agent runs. @module */
import { systemClock } from "../base/clock.ts";
import { silentLogger as logger } from "../base/logger.ts";
import { ManagerHost } from "../manager/host.ts";
import { rowStoreAt } from "../psm/format/row_store.ts";
import type { Persister } from "../psm/persister.ts";
import { Server } from "../server/server.ts";
import type { Config } from "./config.ts";
import { addManagers } from "./managers.ts";
import { startPersistence } from "./persistence.ts";
import { startDatabase } from "./startup.ts";

/** Restores as the next boot would, and runs `use`. The managers check rows, but never start. */
export async function dryRunRestore<T>(
  config: Config,
  use: (persister: Persister) => T | Promise<T>,
): Promise<T> {
  const startup = await startDatabase({ ...config, databaseFile: "" }, logger);
  const { database } = startup;
  const server = new Server({ limits: config.limits, logger, persists: true });
  server.addDatabase(database);
  const host = new ManagerHost(database, systemClock, logger);
  await addManagers({ config, database, server, host });
  const store = rowStoreAt(config.stateDir);
  const options = { store, unsavedList: undefined, afterErase() {}, logger };
  return await use(await startPersistence(config, startup, host, options));
}
