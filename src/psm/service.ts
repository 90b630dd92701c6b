/** PSM inside the agent: restores, and from then on is part of every commit. @module */
import { reasonOf, UserError } from "../base/errors.ts";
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
    else persister.resume(options.lastChanges?.changes ?? [], new Set(readList(unsavedList)));
  });
  writeList(unsavedList, [...persister.index.unsaved.keys()]);

  const watchRequests = ({ changes }: ChangeSet) => {
    if (persister.isRestoring) return;
    for (const { table, before, after } of changes) {
      if (table.name !== REQUEST_TABLE) continue;
      const request = newRequest(
        before && ((column) => table.get(before, column)),
        after && ((column) => table.get(after, column)),
      );
      if (request) database.defer(() => answerRequest(request, persister, stateDir, logger));
    }
  };
  const removers = [
    database.addStage(persister),
    database.observe({ committed: watchRequests, converted: () => persister.converted() }),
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

function readList(path: string): string[] {
  try {
    return Deno.readTextFileSync(path).split("\n");
  } catch (cause) {
    if (cause instanceof Deno.errors.NotFound) return [];
    throw new UserError(`cannot read ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}

function writeList(path: string, items: readonly string[]): void {
  if (items.length === 0) return;
  try {
    Deno.writeTextFileSync(`${path}.new`, items.join("\n"), { mode: 0o600 });
    Deno.renameSync(`${path}.new`, path);
  } catch (cause) {
    throw new UserError(`cannot write ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}
