/** PSM inside the agent: restores, and from then on is part of every commit. @module */
import { readIfPresent, replaceFile } from "../base/files.ts";
import type { Logger } from "../base/logger.ts";
import { whenUnlocked } from "../osps/stores.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import type { Database } from "../ovsdb/database.ts";
import type { ControlCommand } from "../base/control_command.ts";
import { psmCommands } from "./commands.ts";
import { answerRequest, newRequest, REQUEST_TABLE } from "./erase_requests.ts";
import { InProcessPersister } from "./in_process_persister.ts";
import type { PersistConfig } from "./schema.ts";
import { rowStoreAt } from "./format/row_store.ts";
import { type PsmStatus, summarize } from "./status.ts";

export interface PsmOptions {
  readonly database: Database;
  readonly runDir: string;
  readonly stateDir: string;
  readonly persist: PersistConfig;
  /** The database comes from the log of an earlier run, whose last record is `lastChanges`. */
  readonly resumed: boolean;
  readonly lastChanges?: ChangeSet;
  readonly logger: Logger;
}

export interface PsmService {
  readonly commands: ControlCommand[];
  status(): PsmStatus;
  stop(): void;
}

export async function startPsm(options: PsmOptions): Promise<PsmService> {
  const { database, stateDir, logger } = options;
  const persister = new InProcessPersister(database, rowStoreAt(stateDir), options.persist, logger);
  // Tells a later resume that these rows, such as seeded ones, were not deleted from flash.
  const unsavedList = `${options.runDir}/psm-unsaved`;
  await whenUnlocked(() => {
    if (!options.resumed) persister.restore();
    else {persister.resume(
        options.lastChanges?.changes ?? [],
        new Set(readIfPresent(unsavedList)?.split("\n")),
      );}
  });
  const { unsaved } = persister.index;
  if (unsaved.size > 0) replaceFile(unsavedList, [...unsaved.keys()].join("\n"));

  const watchRequests = ({ changes }: ChangeSet) => {
    if (persister.isRestoring) return;
    for (const { table, before, after } of changes) {
      if (table.name !== REQUEST_TABLE) continue;
      const read = (row: typeof before) =>
        row && Object.fromEntries(["module", "key", "value"].map((n) => [n, table.get(row, n)]));
      const request = newRequest(read(before), read(after));
      if (request) database.defer(() => answerRequest(request, persister, stateDir, logger));
    }
  };
  const removers = [
    database.attachStore(persister),
    database.observe({ committed: watchRequests }),
  ];
  return {
    commands: psmCommands(persister),
    status: () => statusOf(persister),
    stop: () => removers.forEach((remove) => remove()),
  };
}

function statusOf({ index, failedWrites, lastError }: InProcessPersister): PsmStatus {
  const { path, usage } = index.store;
  return {
    store: path,
    rows: index.size,
    unsavedRows: index.unsaved.size,
    problems: summarize(index.problems()),
    fileBytes: usage.fileBytes,
    liveBytes: usage.liveBytes,
    damagedBytes: usage.damage.reduce((sum, { length }) => sum + length, 0),
    bytesWritten: usage.bytesWritten,
    syncs: usage.syncs,
    prunes: usage.prunes,
    failedWrites,
    lastError: lastError ?? (usage.pruneFailure ? `cannot prune: ${usage.pruneFailure}` : null),
  };
}
