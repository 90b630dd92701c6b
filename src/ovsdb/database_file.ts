/**
 * Keeps a database in a file that Open vSwitch can also use. A commit appends one record, which
 * counts only if it is complete. Compaction and conversion replace the file atomically.
 * @module
 */
import { isOsError, reasonOf, UserError } from "../base/errors.ts";
import { tryLockFile } from "../base/file_lock.ts";
import { availableBytes } from "../base/file_system.ts";
import { exists } from "../base/files.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { writeAll } from "../base/output.ts";
import { JsonWriter } from "../base/json/writer.ts";
import type { ChangeSet } from "./change_set.ts";
import { CompactionSchedule } from "./compaction.ts";
import type { CommitLog, Database } from "./database.ts";
import { Busy, OvsdbError } from "./error.ts";
import { beginRecord, finishRecord } from "./log_format.ts";
import { writeChanges, writeSnapshot } from "./log_record.ts";
import { describeFault, type Replayed, replayFile } from "./log_replay.ts";
import { schemaText } from "./schema.ts";

export interface CreateOptions {
  readonly logger?: Logger;
  /** Whether to replace an existing file. By default that is an error. */
  readonly replace?: boolean;
  /** The file's permissions, before the umask is applied. Default: 0o666. */
  readonly mode?: number;
}

export class FileInUse extends UserError {}

/**
 * Locks `path` as Open vSwitch does, so that its tools and ours never write the same file at once.
 */
function lock(path: string): () => void {
  const unlock = tryLockFile(path.replace(/[^/]*$/, (name) => `.${name}.~lock~`), "create");
  if (unlock === undefined) throw new FileInUse(`${path} is in use by another program`);
  return unlock;
}

export class DatabaseFile implements CommitLog {
  /**
   * Set for a log in RAM, whose loss is no worse than a reboot. When a snapshot does not fit beside
   * such a log, the log is removed first.
   */
  isDisposable = false;
  /** False keeps the file readable by Open vSwitch before 2.15, at the cost of larger records. */
  writesDiffs = true;
  #fault: string | undefined;
  readonly #out = new JsonWriter();
  #file!: Deno.FsFile;
  #size = 0;
  /**
   * A write failed or was torn, so the file must be truncated to `#size` before the next append.
   */
  #hasBadTail = false;
  /**
   * The file no longer matches the database, and must be rewritten before the next commit. Either
   * it was removed to free space, or it contains a conversion that was then refused.
   */
  #needsRewrite = false;
  #undo: number | "conversion" = 0;
  #schedule!: CompactionSchedule;
  #isCompactionDue = false;
  #detach: (() => void)[] = [];

  private constructor(
    readonly path: string,
    readonly database: Database,
    private readonly unlock: () => void,
    private readonly mode: number,
    private readonly logger: Logger,
  ) {}

  /** Writes `database` to a new file, and logs its commits there from now on. */
  static create(path: string, database: Database, options: CreateOptions = {}): DatabaseFile {
    const { logger = silentLogger, replace = false, mode = 0o666 } = options;
    const file = new DatabaseFile(path, database, lock(path), mode, logger);
    try {
      if (!replace && exists(path)) throw new UserError(`${path} already exists`);
      file.#rewrite(database);
    } catch (error) {
      file.close();
      throw error;
    }
    file.#attach();
    return file;
  }

  /**
   * Replays the file, and logs the database's commits there from now on. An incomplete last record
   * is ignored. If a record is damaged, it and all later ones are ignored, and the file is first
   * copied to `PATH.damaged`, unless `replay` throws instead.
   */
  static open(
    given: string,
    logger = silentLogger,
    replay: (path: string, logger: Logger) => Replayed = replayFile,
  ): Replayed & { file: DatabaseFile } {
    let unlock: (() => void) | undefined;
    try {
      const path = Deno.realPathSync(given); // Compaction must not replace a symlink.
      unlock = lock(path);
      const replayed = replay(path, logger);
      const { database, fault } = replayed;
      // The record after the schema may be a snapshot of all the rows, so if that one is torn we
      // keep a copy, as we do for damage.
      if (fault?.torn && replayed.goodBytes > replayed.schemaBytes) {
        logger.warn(describeFault(path, fault));
      } else if (fault) {
        logger.error(`${describeFault(path, fault)}; it is kept as ${keepCopy(path)}`);
      }
      const file = new DatabaseFile(path, database, unlock, Deno.statSync(path).mode!, logger);
      file.#file = Deno.openSync(path, { append: true });
      file.#size = replayed.goodBytes;
      file.#hasBadTail = fault !== undefined;
      file.#schedule = new CompactionSchedule(
        replayed.snapshotBytes,
        database.bytes,
        replayed.steps,
      );
      file.#attach();
      return { ...replayed, file };
    } catch (cause) {
      unlock?.();
      if (cause instanceof UserError) throw cause;
      if (!isOsError(cause)) logger.bug(`opening ${given}`, cause);
      throw new UserError(`cannot open ${given}: ${reasonOf(cause)}`, 1, { cause });
    }
  }

  get size(): number {
    return this.#size;
  }

  /** The error message of the last write, or undefined if that write succeeded. */
  get fault(): string | undefined {
    return this.#fault;
  }

  commit(changeSet: ChangeSet): void {
    if (this.#needsRewrite) throw this.#scheduleRewrite();
    const out = this.#out;
    this.#undo = this.#size;
    beginRecord(out);
    if (!writeChanges(out, changeSet, this.writesDiffs)) return;
    const record = finishRecord(out);
    try {
      if (this.#hasBadTail) this.#file.truncateSync(this.#size);
      this.#hasBadTail = true;
      writeAll(this.#file, record);
      if (changeSet.durable) this.#file.syncSync();
      this.#hasBadTail = false;
      this.#size += record.length;
      this.#fault = undefined;
    } catch (cause) {
      this.#cutTail();
      throw this.#appendFailure(cause, record.length);
    } finally {
      out.reset();
    }
  }

  convert(converted: Database): void {
    this.#rewrite(converted);
    this.#undo = "conversion";
  }

  undo(): void {
    if (this.#undo === "conversion") {
      this.#needsRewrite = true;
      return this.compact();
    }
    this.#size = this.#undo;
    this.#cutTail();
  }

  /** Replaces the log with a snapshot. Throws an OvsdbError, and keeps the log, if it cannot. */
  compact(): void {
    this.#rewrite(this.database);
  }

  close(): void {
    for (const detach of this.#detach) detach();
    this.#file?.close();
    this.unlock();
  }

  #attach(): void {
    this.#detach = [
      this.database.attachLog(this),
      this.database.observe({
        committed: (changeSet, isLast) => this.#compactIfDue(changeSet, isLast),
      }),
    ];
  }

  #writeFailed(path: string, cause: unknown): OvsdbError {
    if (!isOsError(cause)) this.logger.bug(`a write to ${path}`, cause);
    const error = new OvsdbError("I/O error", `cannot write ${path}: ${reasonOf(cause)}`, {
      cause,
    });
    this.#fault = error.message;
    return error;
  }

  #scheduleRewrite(): OvsdbError {
    this.database.defer(() => this.compact());
    return new OvsdbError("I/O error", `${this.path} must be rewritten after a failure`);
  }

  #cutTail(): void {
    this.#hasBadTail = true;
    try {
      this.#file.truncateSync(this.#size);
      this.#hasBadTail = false;
    } catch (error) {
      this.logger.error(`cannot cut a failed write from ${this.path}: ${reasonOf(error)}`);
    }
  }

  /**
   * Returns the error for a failed append. If a disposable log is out of space and has old records,
   * it is compacted, and `Busy` makes the server retry the transaction.
   */
  #appendFailure(cause: unknown, recordBytes: number): OvsdbError {
    const error = this.#writeFailed(this.path, cause);
    const hasOldRecords = this.#size > this.#schedule.snapshotSize;
    if (!this.isDisposable || !hasOldRecords || this.#freeSpace() > recordBytes) return error;
    this.database.defer(() => this.#compactOrWarn());
    return new Busy(error.details, { cause });
  }

  readonly #freeSpace = (): number => availableBytes(this.path.replace(/[^/]*$/, "."));

  /** A snapshot from the middle of a batch would lack the rest of it. */
  #compactIfDue(changeSet: ChangeSet, isLast: boolean): void {
    const { bytes } = this.database;
    this.#isCompactionDue ||= this.#schedule.isDue(changeSet, this.#size, bytes, this.#freeSpace);
    if (!this.#isCompactionDue || !isLast) return;
    this.#isCompactionDue = false;
    this.#compactOrWarn();
  }

  #compactOrWarn(): void {
    try {
      this.compact();
    } catch (error) {
      if (error instanceof OvsdbError) this.logger.warn(error.details);
      else this.logger.bug(`the compaction of ${this.path}`, error);
      this.#schedule = new CompactionSchedule(this.#size, this.database.bytes);
    }
  }

  /** Removes a disposable log if a snapshot of `bytes` fits only once the log is gone. */
  #removeLogIfInTheWay(bytes: number): void {
    if (!this.isDisposable || this.#needsRewrite) return;
    const freeSpace = this.#freeSpace();
    if (bytes <= freeSpace || bytes > freeSpace + this.#size) return;
    Deno.removeSync(this.path);
    this.#needsRewrite = true;
    this.#file.truncateSync(0);
    this.#size = 0;
  }

  #rewrite(database: Database): void {
    const out = this.#out;
    const temporary = `${this.path}.tmp`;
    let file: Deno.FsFile | undefined;
    let size: number;
    try {
      if (exists(temporary)) Deno.removeSync(temporary);
      beginRecord(out);
      out.append(schemaText(database.schema));
      const schemaRecord = finishRecord(out).slice();
      beginRecord(out);
      const hasRows = writeSnapshot(out, database.tables.values());
      const snapshot = hasRows ? finishRecord(out) : new Uint8Array(0);
      this.#removeLogIfInTheWay(schemaRecord.length + snapshot.length);
      file = Deno.openSync(temporary, { append: true, createNew: true, mode: this.mode });
      writeAll(file, schemaRecord);
      writeAll(file, snapshot);
      file.syncSync(); // Otherwise the rename may reach the disk before the data.
      size = file.statSync().size;
      Deno.renameSync(temporary, this.path);
    } catch (cause) {
      file?.close();
      if (file !== undefined) Deno.removeSync(temporary);
      throw this.#writeFailed(temporary, cause);
    } finally {
      out.reset();
    }
    this.#file?.close();
    this.#file = file;
    this.#size = size;
    this.#fault = undefined;
    this.#hasBadTail = false;
    this.#needsRewrite = false;
    this.#schedule = new CompactionSchedule(size, database.bytes);
    this.#syncFolder();
  }

  /** The file has already been replaced, so a failure to sync its folder is only a warning. */
  #syncFolder(): void {
    let folder: Deno.FsFile | undefined;
    try {
      folder = Deno.openSync(this.path.replace(/[^/]*$/, "."));
      folder.syncSync();
    } catch (error) {
      this.logger.warn(`cannot sync the folder of ${this.path}: ${reasonOf(error)}`);
    } finally {
      folder?.close();
    }
  }
}

/** Copies a damaged file, without overwriting earlier copies, and returns the copy's path. */
function keepCopy(path: string): string {
  const bytes = Deno.readFileSync(path);
  for (let n = 1;; n++) {
    const copy = `${path}.damaged${n === 1 ? "" : `.${n}`}`;
    if (!exists(copy)) Deno.copyFileSync(path, copy);
    const kept = Deno.readFileSync(copy);
    if (kept.length === bytes.length && kept.every((byte, i) => byte === bytes[i])) return copy;
  }
}
