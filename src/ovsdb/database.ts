/**
 * A database in memory. A commit passes the integrity rules and any number of pure checks, is
 * written to the log, and then to the store. Nothing can refuse it after that. The observers are
 * notified last, and all of this happens before the client's reply.
 * @module
 */
import { invariant, UserError } from "../base/errors.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { type Json, type JsonObject, parseJson } from "../base/json/json.ts";
import { JsonWriter } from "../base/json/writer.ts";
import { AGENT, type Author, type ChangeSet } from "./change_set.ts";
import {
  Batchable,
  type BatchVeto,
  type Checked,
  mergeChanges,
  redo,
  rewind,
} from "./commit_batch.ts";
import { asToldToRole, shareOf } from "./confinement.ts";
import { copyRows } from "./convert.ts";
import { OvsdbError } from "./error.ts";
import { execute, type Transactor } from "./execute.ts";
import { enforceIntegrity } from "./integrity.ts";
import { MARGINS } from "./margins.ts";
import { IN_PROCESS_CALLER } from "./operations.ts";
import { parseSchema, type Schema } from "./schema.ts";
import { createTables, type Table } from "./table.ts";
import { Transaction } from "./transaction.ts";

/**
 * Refuses a commit by throwing an OvsdbError, and changes nothing. The tables already show the
 * changes. `freeBytes` is the capacity that would be left under the write's `maxBytes`.
 */
export type CommitCheck = (changeSet: ChangeSet, freeBytes: number) => void;

/**
 * Where commits are written. Each method fails the change by throwing an OvsdbError, such as Busy.
 */
interface CommitWriter {
  /** The tables already include the changes. The change set is never empty. */
  commit(changeSet: ChangeSet): void;
  /** The database is about to take the schema and the rows of `converted`. */
  convert(converted: Database): void;
}

/** A log is written before the store, which may still refuse, so it must undo its last write. */
export interface CommitLog extends CommitWriter {
  undo(): void;
}

/** The store is written last, since a write to flash cannot be undone. */
export interface CommitStore extends CommitWriter {
  /** The conversion is final. This runs before any other change is made, and may make its own. */
  converted(): void;
  /** Whether the commit needs a sync, and could share it with others. */
  mayBatch?(changeSet: ChangeSet): boolean;
}

/** An observer is told of changes once they are final. To make its own, it must use `defer`. */
export interface Observer {
  /** Unless `isLast`, the log and the store also contain later transactions of the same batch. */
  committed?(changeSet: ChangeSet, isLast: boolean): void;
  /** The schema has changed: every Table and Column is a new object. Rows keep their uuids. */
  converted?(): void;
}

export interface WriteOptions {
  /** The limit on the database's `bytes` for this one write, in place of its `maxBytes`. */
  readonly maxBytes?: number;
  /** The most work that the write may do, as in `limits.requestSteps`. */
  readonly maxSteps?: number;
  /** Throw `Batchable` instead of committing, if the write could be part of a batch. */
  readonly prefersBatch?: boolean;
}

const UNLIMITED = { outputBytes: Infinity, requestSteps: Infinity };

export class Database {
  /** Transactions that would take `bytes` past this are refused. */
  maxBytes = Infinity;
  /** Adjusts each schema that is passed to `convert`. */
  adaptSchema: (json: Json) => Json = (json) => json;
  #schema: Schema;
  #tables: ReadonlyMap<string, Table>;
  #bytes = 0;
  #checks: readonly CommitCheck[] = [];
  #batchVetoes: readonly BatchVeto[] = [];
  #logs: readonly CommitLog[] = [];
  #store: CommitStore | undefined;
  #observers: readonly Observer[] = [];
  readonly #deferred: (() => void)[] = [];
  #isChanging = false;
  #isRunningDeferred = false;

  constructor(schema: Schema, private readonly logger: Logger = silentLogger) {
    this.#schema = schema;
    this.#tables = createTables(schema);
  }

  get name(): string {
    return this.#schema.name;
  }

  get schema(): Schema {
    return this.#schema;
  }

  get tables(): ReadonlyMap<string, Table> {
    return this.#tables;
  }

  /** The estimated memory of the rows. */
  get bytes(): number {
    return this.#bytes;
  }

  table(name: string): Table | undefined {
    return this.#tables.get(name);
  }

  /** Returns a function that removes the check. The next four methods do likewise. */
  addCheck(check: CommitCheck): () => void {
    this.#checks = [...this.#checks, check];
    return () => this.#checks = this.#checks.filter((other) => other !== check);
  }

  addBatchVeto(veto: BatchVeto): () => void {
    this.#batchVetoes = [...this.#batchVetoes, veto];
    return () => this.#batchVetoes = this.#batchVetoes.filter((other) => other !== veto);
  }

  attachLog(log: CommitLog, { isFirst = false } = {}): () => void {
    this.#logs = isFirst ? [log, ...this.#logs] : [...this.#logs, log];
    return () => this.#logs = this.#logs.filter((other) => other !== log);
  }

  attachStore(store: CommitStore): () => void {
    invariant(this.#store === undefined, "a database has one store");
    this.#store = store;
    return () => this.#store = undefined;
  }

  observe(observer: Observer): () => void {
    this.#observers = [...this.#observers, observer];
    return () => this.#observers = this.#observers.filter((other) => other !== observer);
  }

  /** Runs `action` as soon as no change is under way. What it throws is logged as a bug. */
  defer(action: () => void): void {
    this.#deferred.push(action);
    if (!this.#isChanging) this.#runDeferred();
  }

  /** Commits what `change` does. If it or the commit throws, nothing has changed. */
  write<T>(change: (transaction: Transaction) => T, author = AGENT, options: WriteOptions = {}): T {
    this.#begin();
    try {
      return this.#run(change, author, options, undefined);
    } finally {
      this.#end();
    }
  }

  /**
   * Commits the writes that `gather` makes to `batch`, with one write to the log and the store. A
   * write that may not be part of a batch is undone, and does not add to its `size`. Returns false,
   * with nothing changed, if the batch is empty or is refused.
   */
  writeBatch(gather: (batch: Transactor & { readonly size: number }) => void): boolean {
    const batch: Checked[] = [];
    const bytes = this.#bytes;
    this.#begin();
    try {
      try {
        gather({
          write: (change, author, options) => this.#run(change, author, options, batch),
          get size() {
            return batch.length;
          },
        });
        if (batch.length === 0 || !this.#writeMerged(batch)) return false;
      } finally {
        rewind(batch);
        this.#bytes = bytes;
      }
      // An observer finds the tables as each transaction left them.
      for (const checked of batch) {
        redo(checked);
        this.#publish(checked, checked === batch.at(-1));
      }
      return true;
    } catch (error) {
      if (!(error instanceof OvsdbError)) this.#report(error);
      return false;
    } finally {
      this.#end();
    }
  }

  /**
   * Runs operations in their JSON form and returns their results, which include any error.
   * A `wait` whose condition is not true at once times out.
   */
  transact(operations: readonly Json[], author = AGENT): (JsonObject | null)[] {
    const out = new JsonWriter();
    execute(this, operations, { ...IN_PROCESS_CALLER, author }, UNLIMITED, out);
    return parseJson(out.toString()) as (JsonObject | null)[];
  }

  /** Returns a copy with a new schema, without the tables and columns that the schema lacks. */
  convertedTo(schema: Schema): Database {
    const converted = new Database(schema, this.logger);
    converted.maxBytes = Math.max(this.maxBytes, this.#bytes);
    converted.write((transaction) => copyRows(this.#tables, converted.#tables, transaction));
    return converted;
  }

  /**
   * Changes the schema in place. Throws an OvsdbError, and changes nothing, if a row does not fit.
   */
  convert(schemaJson: Json): void {
    const schema = parseSchema(this.adaptSchema(schemaJson));
    if (schema.name !== this.name) {
      throw new OvsdbError(
        "invalid parameters",
        `the schema is of ${schema.name}, not ${this.name}`,
      );
    }
    const converted = this.convertedTo(schema);
    this.#begin();
    try {
      this.#writeOut((writer) => writer.convert(converted));
      this.#schema = schema;
      this.#tables = converted.#tables;
      this.#bytes = converted.#bytes;
      this.#deferred.unshift(() => this.#store?.converted());
      for (const observer of this.#observers) this.#runGuarded(() => observer.converted?.());
    } finally {
      this.#end();
    }
  }

  #begin(): void {
    invariant(!this.#isChanging, "no change begins inside another");
    this.#isChanging = true;
  }

  #end(): void {
    this.#isChanging = false;
    if (this.#deferred.length > 0) this.#runDeferred();
  }

  /** Runs a transaction, and commits it or adds it to `batch`. */
  #run<T>(
    change: (transaction: Transaction) => T,
    author: Author,
    options: WriteOptions,
    batch: Checked[] | undefined,
  ): T {
    const { maxBytes = shareOf(author, this.maxBytes), maxSteps = Infinity } = options;
    const margin = author.kind === "manager" ? MARGINS.manager : 1;
    const allowance = { bytes: Math.max(0, margin * maxBytes - this.#bytes), steps: maxSteps };
    const transaction = new Transaction(this.#tables, allowance);
    try {
      const result = change(transaction);
      if (transaction.touchedRows.list.length === 0) return result;
      const changes = enforceIntegrity(transaction);
      if (changes.length === 0) return result;
      const { comment, durable, grownBytes } = transaction;
      const changeSet = { changes, author, comment, durable };
      if (options.prefersBatch && this.#mayBatch(changeSet)) throw new Batchable(this.name);
      const judged = batch === undefined ? changeSet : this.#extended(batch, changeSet);
      if (judged === undefined) {
        transaction.rollBack();
        return result;
      }
      for (const check of this.#checks) check(judged, maxBytes - this.#bytes - grownBytes);
      if (batch === undefined) {
        this.#writeOut((writer) => writer.commit(changeSet));
        this.#publish({ changeSet, grownBytes }, true);
      } else {
        batch.push({ changeSet, grownBytes });
        this.#bytes += grownBytes;
      }
      return result;
    } catch (error) {
      transaction.rollBack();
      throw author.isConfined ? asToldToRole(error, author, this.#tables) : error;
    }
  }

  #mayBatch(changeSet: ChangeSet, first = changeSet.author): boolean {
    return this.#store?.mayBatch?.(changeSet) === true &&
      !this.#batchVetoes.some((veto) => veto(changeSet, first));
  }

  /**
   * Returns what the checks must judge for a transaction to join a batch, or undefined if it may
   * not. They have not been told of the batch's earlier part, so they get the net changes so far.
   */
  #extended(batch: readonly Checked[], changeSet: ChangeSet): ChangeSet | undefined {
    if (!this.#mayBatch(changeSet, batch[0]?.changeSet.author)) return undefined;
    return mergeChanges([...batch.map((it) => it.changeSet), changeSet]);
  }

  /** Returns false for changes that cancel out, since nothing of them would reach the store. */
  #writeMerged(batch: readonly Checked[]): boolean {
    const changeSet = mergeChanges(batch.map((it) => it.changeSet))!;
    if (!this.#mayBatch(changeSet)) return false;
    this.#writeOut((writer) => writer.commit(changeSet));
    return true;
  }

  #publish({ changeSet, grownBytes }: Checked, isLast: boolean): void {
    this.#bytes += grownBytes;
    for (const observer of this.#observers) {
      try {
        observer.committed?.(changeSet, isLast);
      } catch (error) {
        this.#report(error);
      }
    }
  }

  /**
   * Writes to the logs and then to the store. If one refuses, the earlier ones undo their write.
   */
  #writeOut(step: (writer: CommitWriter) => void): void {
    const logs = this.#logs;
    let written = 0;
    try {
      for (; written < logs.length; written++) step(logs[written]);
      if (this.#store !== undefined) step(this.#store);
    } catch (error) {
      for (const log of logs.slice(0, written).reverse()) this.#runGuarded(() => log.undo());
      throw error;
    }
  }

  #runDeferred(): void {
    if (this.#isRunningDeferred) return;
    this.#isRunningDeferred = true;
    while (this.#deferred.length > 0) this.#runGuarded(this.#deferred.shift()!);
    this.#isRunningDeferred = false;
  }

  /** The outcome of the change is decided, so a failure here must not alter it. */
  #runGuarded(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.#report(error);
    }
  }

  #report(error: unknown): void {
    if (error instanceof UserError) this.logger.error(`database ${this.name}: ${error.message}`);
    else this.logger.bug(`database ${this.name}`, error);
  }
}
