/**
 * Starts PSM inside the agent: it restores the rows, and then takes part in every commit.
 * @module
 */
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { RunFile, type RunFileFormat } from "../base/run_file.ts";
import type { ManagerHost } from "../manager/host.ts";
import type { Manager, Problem } from "../manager/manager.ts";
import type { Disk } from "../osps/disk.ts";
import type { Store } from "../osps/store.ts";
import { storeFolder, whenUnlocked } from "../osps/stores.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import type { Database } from "../ovsdb/database.ts";
import type { AliasStore } from "./aliases.ts";
import { psmCommands } from "./commands.ts";
import { describeLoss } from "./damage.ts";
import { answerRequest, newRequest, refuseRequestOfRole, REQUEST_TABLE } from "./erase_requests.ts";
import { replacedRowFiles } from "./foreign/replaced_rows.ts";
import { StoreWatcher, type WatcherOptions } from "./foreign/store_watcher.ts";
import { UndoableStore } from "./format/undoable_store.ts";
import { InProcessPersister } from "./in_process_persister.ts";
import { OpenSyncRestoreGuard } from "./opensync_restore.ts";
import type { Persister } from "./persister.ts";
import type { StepOrder } from "./restore/commits.ts";
import { Rollbacks } from "./rollbacks.ts";
import type { PersistConfig } from "./schema.ts";
import { nameSeededRows, type SeededRow } from "./seeded_rows.ts";
import { describeProblems, type PsmStatus } from "./status.ts";
import type { View } from "./view.ts";

export interface PsmOptions {
  readonly database: Database;
  /** The restore must pass its managers' checks. PSM also adds two managers of its own to it. */
  readonly host: ManagerHost;
  /**
   * The path of a file in RAM that lists the persistent rows which were never stored, such as
   * seeded ones. Without it, a restart would assume that they had been deleted from flash. A dry
   * run has none.
   */
  readonly unsavedList: string | undefined;
  readonly aliasStore?: AliasStore;
  /** The store of rows. */
  readonly store: Store;
  /** The folder of all stores, since an erase request can name others. */
  readonly stateDir: string;
  /** Stands in for the folder of plain stores in `stateDir`. */
  readonly plainStores?: Disk;
  readonly runDir: string;
  readonly persist: PersistConfig;
  /** The most memory that the database may take after the restore at the start. */
  readonly restoreBytes: number;
  /** Which rows to restore first if not all of them fit. */
  readonly order?: StepOrder;
  /** The database comes from the log of an earlier run, whose last record is `lastChanges`. */
  readonly resumed: boolean;
  readonly lastChanges?: ChangeSet;
  /** Runs after `psm erase`, to remove the copies of erased rows that are not in the store. */
  afterErase(): void;
  readonly watchFile?: WatcherOptions["watchFile"];
  readonly clock: Clock;
  readonly logger: Logger;
}

const UUID_LINES: RunFileFormat<string[]> = {
  parse: (text) => text.split("\n"),
  stringify: (uuids) => uuids.join("\n"),
};

/** Resolves once the rows are restored. Stopping the host stops PSM. */
export async function startPsm(options: PsmOptions): Promise<Persister> {
  const { database, host, store, plainStores = storeFolder(options.stateDir) } = options;
  const persister = new InProcessPersister({
    ...options,
    holdManagers: (action) => host.hold(action),
  });
  await restore(persister, options);
  const rollbacks = store instanceof UndoableStore
    ? store.keeper = new Rollbacks(persister, store, { ...options, plainStores })
    : undefined;
  const guard = new OpenSyncRestoreGuard(persister.view);
  const watcher = new StoreWatcher(persister, options);
  const { commands, stop: stopCommands } = psmCommands(persister, {
    ...options,
    acceptLosses: () => watcher.whyNotKept = undefined,
  });
  const stops = [
    stopCommands,
    () => watcher.stop(),
    () => rollbacks?.stop(),
    database.addCheck((changeSet) => guard.check(changeSet)),
    database.addCheck((changeSet) => persister.checkRowLimit(changeSet)),
    database.addCheck(refuseRequestOfRole),
    database.attachStore(persister),
  ];
  await host.add("persistence", () => ({
    tables: [],
    commands,
    start() {
      copyIfCorrupt(store, options.logger);
      watcher.start();
    },
    status: () => statusOf(persister, options.runDir),
    problems: () => [
      ...problemsOf(persister, watcher),
      ...guard.problems(),
      ...rollbacks?.problems() ?? [],
    ],
    stop: () => stops.forEach((stop) => stop()),
  }));
  await host.add("erase requests", () => eraseRequestManager(persister, plainStores, options));
  return persister;
}

async function restore(persister: InProcessPersister, options: PsmOptions): Promise<void> {
  const { unsavedList } = options;
  const unsavedFile = unsavedList === undefined ? undefined : new RunFile(unsavedList, UUID_LINES);
  const neverStored = new Set(options.resumed ? unsavedFile?.read() : []);
  persister.view.seeded!.add(findSeededRows(persister.view, neverStored, options));
  if (options.resumed) {
    await whenUnlocked(() => persister.resume(options.lastChanges?.changes ?? [], neverStored));
  } else {
    await whenUnlocked(() => persister.restore());
  }
  const { unsaved } = persister.index;
  if (unsaved.size > 0) unsavedFile?.write([...unsaved.keys()]);
}

/** Before a boot's restore, every row is seeded. A restart reads the list that the boot has left. */
function findSeededRows(
  view: View,
  neverStored: ReadonlySet<string>,
  { resumed, unsavedList, runDir, logger }: PsmOptions,
): SeededRow[] {
  // A dry run leaves the running agent's files alone.
  if (unsavedList === undefined) return resumed ? [] : nameSeededRows(view);
  const file = new RunFile<SeededRow[]>(`${runDir}/psm-seeded`);
  // A log from a release without that list still says which persistent rows were seeded.
  const rows = resumed
    ? file.read() ?? nameSeededRows(view, (uuid) => neverStored.has(uuid))
    : nameSeededRows(view);
  try {
    if (rows.length > 0) file.writeOrRemove(rows);
    else file.remove();
  } catch (error) {
    logger.warn(`${messageOf(error)}; a restart will forget which rows are seeded`);
  }
  return rows;
}

function eraseRequestManager(
  persister: InProcessPersister,
  plainStores: Disk,
  { store, logger }: PsmOptions,
): Manager {
  const requests = new Set<string>();
  let isErasing = false;
  return {
    tables: [REQUEST_TABLE],
    hasTakenEffect: () => requests.size === 0 && !isErasing,
    changed({ cause, rows }) {
      if (cause !== "commit") return;
      for (const { before, after } of rows) {
        const request = newRequest(before, after);
        if (request !== undefined) requests.add(request);
      }
    },
    async reconcile() {
      for (const request of requests) {
        requests.delete(request);
        isErasing = true;
        await answerRequest(request, persister, plainStores, logger);
      }
      isErasing = false;
      if (store instanceof UndoableStore) store.isOwnerErasing = false;
    },
  };
}

/** The first write would make the copy too, but the owner may want it before then. */
function copyIfCorrupt(store: Store, logger: Logger): void {
  if (!store.usage.isCorrupt) return;
  try {
    store.copyIfCorrupt();
  } catch (error) {
    logger.warn(`${messageOf(error)}; the damaged bytes stay in the store until there is a copy`);
  }
  logger.error(describeLoss(store)!);
}

function problemsOf({ index, lastError }: InProcessPersister, watcher: StoreWatcher): Problem[] {
  const foreign = watcher.problems();
  const failure = writeFailure(index.store, lastError) ?? index.store.whyUnwritable();
  const isRepeat = foreign.some(({ text }) => text === failure);
  const unrestored = describeProblems(index.summary())
    .map((line) => `${line}; see "ovsagent psm list"`);
  const losses = [describeLoss(index.store), ...unrestored].filter((text) => text !== undefined);
  return [
    ...failure === undefined || isRepeat ? [] : [{ kind: "persist", text: failure }],
    ...foreign,
    ...losses.map((text) => ({ kind: "restore", text })),
  ];
}

function writeFailure({ usage }: Store, lastError: string | undefined): string | undefined {
  return lastError ?? (usage.pruneFailure && `cannot prune: ${usage.pruneFailure}`);
}

function statusOf(
  { index, failedWrites, lastError }: InProcessPersister,
  runDir: string,
): PsmStatus {
  const { path, usage } = index.store;
  return {
    store: path,
    rows: index.size,
    unsavedRows: index.unsaved.size,
    problems: index.summary(),
    fileBytes: usage.fileBytes,
    liveBytes: usage.liveBytes,
    damagedBytes: usage.damage.reduce((sum, { length }) => sum + length, 0),
    damagedCopies: index.store.damagedCopies(),
    replacedRows: replacedRowFiles(runDir),
    bytesWritten: usage.bytesWritten,
    syncs: usage.syncs,
    prunes: usage.prunes,
    failedWrites,
    lastError: writeFailure(index.store, lastError) ?? null,
  };
}
