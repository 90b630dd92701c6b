/**
 * Decides what becomes of another program's change to the store, while the agent runs.
 *
 * - A store that is missing or has decayed is written again from memory.
 * - What OpenSync's daemon did is accepted, and any row that it dropped is stored again.
 * - Anything else is a foreign store. `tar` and `cp` take no lock, so we leave it alone until it is
 *   whole and has stopped changing. Then it wins.
 * @module
 */
import { type Clock, Timer } from "../../base/clock.ts";
import { messageOf, reasonOf, UserError } from "../../base/errors.ts";
import type { watchFile } from "../../base/file_watcher.ts";
import type { Logger } from "../../base/logger.ts";
import { isOpenForWriting } from "../../base/open_files.ts";
import type { Problem } from "../../manager/manager.ts";
import { StoreBusy } from "../../osps/disk.ts";
import type { Comparison, ForeignChange, Snapshot } from "../../osps/foreign_change.ts";
import { type Store, StoreError } from "../../osps/store.ts";
import { rowsIn } from "../format/row_store.ts";
import { UndoableStore } from "../format/undoable_store.ts";
import type { InProcessPersister } from "../in_process_persister.ts";
import { isMirroring } from "./mirroring.ts";
import { replacedRowKeeper } from "./replaced_rows.ts";

/** The file is looked at this long after a change. Our own writes so cost one notice in that time. */
const POLL_MS = 2000;
const PENDING_POLL_MS = 250;
/** Longer than OpenSync's daemon takes to catch up, and shorter than a transaction waits. */
const SETTLE_MS = 1000;
/** The daemon only mirrors our rows, so it never changes this many keys for each. */
const CHANGES_PER_ROW = 4;
const STILL_OPEN = "it still has the file open for writing";

export interface WatcherOptions {
  readonly runDir: string;
  readonly clock: Clock;
  readonly logger: Logger;
  /** Without it, as for a simulated disk, the polls never pause. */
  readonly watchFile?: typeof watchFile;
  readonly host: { forget(): void; announceNews(isUrgent: boolean): void };
}

/** A foreign store that has not won yet. */
interface Pending {
  readonly stamp: string;
  readonly sinceMs: number;
  readonly replaced: Snapshot;
  /** Why it cannot win as it is. */
  fault: string | undefined;
  isWinning: boolean;
  isSaved: boolean;
}

export class StoreWatcher {
  readonly #store: Store;
  readonly #timer: Timer;
  #isRunning = false;
  /** Set while the polls are paused until the file changes. */
  #stopWatching: (() => void) | undefined;
  #lastStat: string | undefined;
  #pending: Pending | undefined;
  #hasSeenAppend = false;
  #owesWrite = false;
  /** Why the last replaced rows are not in `runDir`. */
  whyNotKept: string | undefined;

  constructor(
    private readonly persister: InProcessPersister,
    private readonly options: WatcherOptions,
  ) {
    this.#store = persister.index.store;
    this.#timer = new Timer(options.clock);
  }

  start(): void {
    this.#isRunning = true;
    this.#store.arbiter = (change) => this.#decide(change);
    // Not at once, which would slow the start, but before the start's garbage is collected.
    this.#pollAfter(PENDING_POLL_MS);
  }

  stop(): void {
    this.#isRunning = false;
    this.#timer.cancel();
    this.#stopWatching?.();
  }

  problems(): Problem[] {
    if (this.#isRunning) this.#look();
    const { path, usage } = this.#store;
    const problems: Problem[] = [];
    if (this.#pending !== undefined) {
      problems.push({ kind: "persist", text: this.#refusal(this.#pending).message });
    } else if (usage.fileBytes === 0 && usage.liveBytes > 0) {
      const text = `${path} has been removed; the next persistent change stores all rows again`;
      problems.push({ kind: "persist", text });
    }
    if (this.whyNotKept !== undefined) problems.push({ kind: "restore", text: this.whyNotKept });
    return problems;
  }

  #decide(change: ForeignChange): "load" | "overwrite" {
    const { stamp, ours: replaced } = change;
    if (stamp !== this.#pending?.stamp) {
      const judgement = this.#judge(change);
      if (typeof judgement === "string") {
        this.#pending = undefined;
        return judgement;
      }
      const sinceMs = this.options.clock.now();
      if (this.#pending === undefined) this.#pollAfter(PENDING_POLL_MS);
      this.#pending = { ...judgement, stamp, sinceMs, replaced, isWinning: false, isSaved: false };
    }
    if (this.#pending.isWinning) return "load";
    throw this.#refusal(this.#pending);
  }

  #judge(change: ForeignChange): "load" | "overwrite" | Pick<Pending, "fault"> {
    const maxChanges = CHANGES_PER_ROW * this.persister.maxRows;
    let found: Comparison | undefined;
    try {
      found = change.compare(maxChanges);
    } catch (error) {
      return { fault: reasonOf(error) };
    }
    // Writing a missing store at once would defeat a reset that removes files and then reboots.
    if (found === undefined) return "overwrite";
    if (found.state === "decayed") {
      this.#owesWrite = true;
      return "overwrite";
    }
    const isWhole = found.state === "whole";
    const hasOurRecords = found.isPlainAppend || found.changedKeys.length === 0;
    const mayBeMirror = found.changedKeys.length < maxChanges &&
      (isWhole || hasOurRecords && !isOpenForWriting(this.#store.path));
    if (mayBeMirror && isMirroring(change.ours, found, this.persister, this.#hasSeenAppend)) {
      this.#hasSeenAppend ||= found.isPlainAppend;
      this.#owesWrite ||= found.changedKeys.length > 0;
      return "load";
    }
    return { fault: isWhole ? undefined : "it is incomplete or damaged" };
  }

  /** A transaction waits for a StoreBusy, but a rollback must not wait for ever. */
  #refusal(pending: Pending): UserError {
    const start = `another program has replaced ${this.#store.path}`;
    if (pending.fault === undefined || !this.#hasSettled(pending)) {
      return new StoreBusy(`${start}; persistent changes wait until it has stopped changing`);
    }
    return new StoreError(
      `${start}, and ${pending.fault}; persistent changes fail until that is fixed. Remove the ` +
        "file to keep the agent's rows, or restart the agent to use the file as it is",
    );
  }

  #hasSettled({ sinceMs }: Pending): boolean {
    return this.options.clock.now() - sinceMs >= SETTLE_MS;
  }

  /** Opens the store if its file has changed, which calls `#decide`. */
  #look(): void {
    const stat = statOf(this.#store.path);
    if (stat === this.#lastStat && this.#pending === undefined) return;
    try {
      this.#store.read(() => {});
      this.#lastStat = stat;
      this.#pending = undefined;
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
    }
  }

  #pollAfter(delayMs: number): void {
    this.#stopWatching?.();
    if (this.#isRunning) this.#timer.start(delayMs, () => this.#poll());
  }

  #pollAfterChange(): void {
    if (!this.#isRunning) return;
    const { path } = this.#store;
    this.#stopWatching = this.options.watchFile?.(path, () => this.#pollAfter(POLL_MS));
    const isUpToDate = statOf(path) === this.#lastStat && !this.#owesWrite;
    if (this.#stopWatching === undefined || !isUpToDate) this.#pollAfter(POLL_MS);
  }

  async #poll(): Promise<void> {
    try {
      this.#look();
      if (this.#pending !== undefined) await this.#letWinIfReady(this.#pending);
      else if (this.#owesWrite) this.#owesWrite = !this.persister.catchUp();
    } catch (error) {
      // The store is locked or has changed again, so the next poll tries again.
      if (!(error instanceof UserError)) this.options.logger.bug("watching the store", error);
    }
    if (this.#pending === undefined) this.#pollAfterChange();
    else this.#pollAfter(PENDING_POLL_MS);
  }

  async #letWinIfReady(pending: Pending): Promise<void> {
    const { runDir, host, logger } = this.options;
    const store = this.#store;
    if (pending.fault !== undefined && pending.fault !== STILL_OPEN) return;
    if (!this.#hasSettled(pending)) return;
    // A stalled `tar` may have stopped between two records, or before the first.
    pending.fault = isOpenForWriting(store.path) ? STILL_OPEN : undefined;
    if (pending.fault !== undefined) return;
    const keep = await replacedRowKeeper(runDir);
    this.#look();
    if (!this.#isRunning || this.#pending !== pending) return;

    try {
      if (!pending.isSaved) keep(rowsIn(pending.replaced));
      pending.isSaved = true;
    } catch (error) {
      this.whyNotKept = `the rows that another program replaced are lost: ${messageOf(error)}; ` +
        'run "ovsagent psm discard --all" to accept that';
      logger.error(this.whyNotKept);
    }
    // The checkpoint's undo records went with the old file, so ending it must write nothing.
    if (store instanceof UndoableStore) store.abandonCheckpoint();
    host.forget();
    pending.isWinning = true;
    try {
      this.persister.followStore();
    } finally {
      pending.isWinning = false;
    }
    this.#pending = undefined;
    logger.warn(`another program has replaced ${store.path}, and the database now has its rows`);
    host.announceNews(true);
  }
}

/** Returns text that changes with the file. It is cheaper than opening the store. */
function statOf(path: string): string {
  try {
    const { ino, size, mtime } = Deno.statSync(path);
    return `${ino} ${size} ${mtime?.getTime()}`;
  } catch {
    return "";
  }
}
