/**
 * A database in memory. A commit checks integrity, then writes the log, then runs the stages, any
 * of which can still fail it, and then tells the observers, all before the client is answered.
 * @module
 */
import { messageOf } from "../base/errors.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { type Json, type JsonObject, parseJson } from "../json/json.ts";
import { JsonWriter } from "../json/writer.ts";
import type { ChangeSet } from "./change_set.ts";
import { copyRows } from "./convert.ts";
import { OvsdbError } from "./error.ts";
import { execute } from "./execute.ts";
import { enforceIntegrity } from "./integrity.ts";
import { parseSchema, type Schema } from "./schema.ts";
import { createTables, type Table } from "./table.ts";
import { Transaction } from "./transaction.ts";

/** Part of the commit. It fails the change by throwing an OvsdbError, such as Busy. */
export interface CommitStage {
  /** The tables already show the changes. There is at least one. */
  commit(changeSet: ChangeSet): void;
  /** The database is about to take the schema and the rows of `converted`. */
  convert?(converted: Database): void;
}

/** The stage that runs first, and so must be able to take its last step back. */
export interface CommitLog extends CommitStage {
  undo(): void;
}

/** Hears of changes once they are final. To change the database in turn, it uses `defer`. */
export interface Observer {
  committed(changeSet: ChangeSet): void;
  /** The schema has changed: every Table and Column is a new object. Rows keep their uuids. */
  converted?(): void;
}

const IN_PROCESS_CALLER = { readOnly: false, waitedMs: undefined, ownsLock: () => false };
const UNLIMITED = { outputBytes: Infinity, requestSteps: Infinity };

export class Database {
  /** Transactions that would take `bytes` past this are refused. */
  maxBytes = Infinity;
  /** Amends each schema that `convert` is given. */
  adaptSchema: (json: Json) => Json = (json) => json;
  log: CommitLog | undefined;
  #schema: Schema;
  #tables: ReadonlyMap<string, Table>;
  #bytes = 0;
  #stages: readonly CommitStage[] = [];
  #observers: readonly Observer[] = [];
  readonly #deferred: (() => void)[] = [];
  #changing = false;
  #runningDeferred = false;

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

  /** Returns a function that removes the stage. */
  addStage(stage: CommitStage): () => void {
    this.#stages = [...this.#stages, stage];
    return () => void (this.#stages = this.#stages.filter((other) => other !== stage));
  }

  /** Returns a function that removes the observer. */
  observe(observer: Observer): () => void {
    this.#observers = [...this.#observers, observer];
    return () => void (this.#observers = this.#observers.filter((other) => other !== observer));
  }

  /** Runs `action` as soon as no change is under way. What it throws is logged. */
  defer(action: () => void): void {
    this.#deferred.push(action);
    if (!this.#changing) this.#runDeferred();
  }

  /** Commits what `change` does. If it or the commit throws, nothing has changed. */
  write<T>(change: (transaction: Transaction) => T, maxSteps = Infinity): T {
    this.#begin();
    const allowance = { bytes: Math.max(0, this.maxBytes - this.#bytes), steps: maxSteps };
    const transaction = new Transaction(this.#tables, allowance);
    try {
      const result = change(transaction);
      if (transaction.originals.size > 0) this.#commit(transaction);
      return result;
    } catch (error) {
      transaction.rollBack();
      throw error;
    } finally {
      this.#end();
    }
  }

  /**
   * Runs operations in their JSON form and gives their results, an error among them if it failed.
   * A `wait` that does not hold at once times out.
   */
  transact(operations: readonly Json[]): (JsonObject | null)[] {
    const out = new JsonWriter();
    execute(this, operations, IN_PROCESS_CALLER, UNLIMITED, out);
    return parseJson(out.toString()) as (JsonObject | null)[];
  }

  /** A new database with `schema` and these rows, less the tables and columns that it lacks. */
  convertedTo(schema: Schema): Database {
    const converted = new Database(schema, this.logger);
    converted.maxBytes = Math.max(this.maxBytes, this.#bytes);
    converted.write((transaction) => copyRows(this.#tables, converted.#tables, transaction));
    return converted;
  }

  /** Changes the schema in place. Throws an OvsdbError, and changes nothing, if a row does not fit. */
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
      this.#store((stage) => stage.convert?.(converted));
      this.#schema = schema;
      this.#tables = converted.#tables;
      this.#bytes = converted.#bytes;
      for (const observer of this.#observers) this.#guard(() => observer.converted?.());
    } finally {
      this.#end();
    }
  }

  #begin(): void {
    if (this.#changing) throw new Error("a change is under way; use defer()");
    this.#changing = true;
  }

  #end(): void {
    this.#changing = false;
    if (this.#deferred.length > 0) this.#runDeferred();
  }

  #commit(transaction: Transaction): void {
    const changes = enforceIntegrity(transaction);
    if (changes.length === 0) return;
    const changeSet = { changes, comment: transaction.comment, durable: transaction.durable };
    this.#store((stage) => stage.commit(changeSet));
    this.#bytes += transaction.grownBytes;
    for (const observer of this.#observers) this.#guard(() => observer.committed(changeSet));
  }

  #store(step: (stage: CommitStage) => void): void {
    if (this.log !== undefined) step(this.log);
    try {
      for (const stage of this.#stages) step(stage);
    } catch (error) {
      this.#guard(() => this.log?.undo());
      throw error;
    }
  }

  #runDeferred(): void {
    if (this.#runningDeferred) return;
    this.#runningDeferred = true;
    while (this.#deferred.length > 0) this.#guard(this.#deferred.shift()!);
    this.#runningDeferred = false;
  }

  /** The outcome of the change is settled, so a failure here must not alter it. */
  #guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.logger.error(`database ${this.name}: after a change: ${messageOf(error)}`);
    }
  }
}
