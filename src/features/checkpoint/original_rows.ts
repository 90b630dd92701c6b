/**
 * What each changed row was at the checkpoint, in a file in RAM, so that it outlasts a restart. A row
 * is added before its first change is logged. A line is `[TABLE, UUID, ROW]`, where ROW is null for
 * a row that did not exist. A fourth element, `true`, says that the change brought back what flash
 * already had: a start's restore made it, or it inserted the twin of a held row.
 * @module
 */
import { reasonOf } from "../../base/errors.ts";
import { exists } from "../../base/files.ts";
import { writeAll } from "../../base/output.ts";
import { type JsonObject, parseJson } from "../../base/json/json.ts";
import { JsonWriter } from "../../base/json/writer.ts";
import type { ChangedRow } from "../../manager/manager.ts";
import type { Author, RowChange } from "../../ovsdb/change_set.ts";
import { shareOf } from "../../ovsdb/confinement.ts";
import type { Database } from "../../ovsdb/database.ts";
import { OvsdbError } from "../../ovsdb/error.ts";
import { writeRow } from "../../ovsdb/row.ts";

export type OriginalRow = [table: string, uuid: string, row: JsonObject | null, byRestore?: true];

const NEWLINE = 10;

export class OriginalRows {
  /** By table and uuid, whether the row existed at the checkpoint. */
  readonly #existed = new Map<string, Map<string, boolean>>();
  /** The length of the file's whole lines. A kill or a full disk can leave part of another. */
  #size = 0;
  #lastAdded = { sizeBefore: 0, rows: [] as { table: string; uuid: string }[] };

  constructor(public path: string, private readonly database: Database) {}

  get isEmpty(): boolean {
    return this.#size === 0;
  }

  /** Without a table, in any. */
  has(uuid: string, table?: string): boolean {
    if (table !== undefined) return this.#existed.get(table)?.has(uuid) ?? false;
    for (const rows of this.#existed.values()) if (rows.has(uuid)) return true;
    return false;
  }

  /** Takes over the file that an earlier run left. */
  load(): void {
    this.#size = exists(this.path) ? Deno.readFileSync(this.path).lastIndexOf(NEWLINE) + 1 : 0;
    for (const [table, uuid, row] of this) this.#rowsOf(table).set(uuid, row !== null);
  }

  /** Remembers the rows that `changes` are the first to touch. Throws an OvsdbError. */
  add(changes: readonly RowChange[], author: Author): void {
    const firsts = changes.filter(({ table, uuid }) => !this.has(uuid, table.name));
    const rows = firsts.map(({ table, uuid }) => ({ table: table.name, uuid }));
    this.#lastAdded = { sizeBefore: this.#size, rows };
    if (firsts.length > 0) this.#append(firsts, author);
    for (const { table, uuid, before } of firsts) {
      this.#rowsOf(table.name).set(uuid, before !== undefined);
    }
  }

  /** Forgets the rows of the last `add`. */
  takeBack(): void {
    const { sizeBefore, rows } = this.#lastAdded;
    for (const { table, uuid } of rows) this.#rowsOf(table).delete(uuid);
    if (this.#size > sizeBefore) Deno.truncateSync(this.path, sizeBefore);
    this.#size = sizeBefore;
  }

  /** Adds a second line for each of these new rows, which marks it as restored. Throws like `add`. */
  markRestored(rows: readonly ChangedRow[]): void {
    const out = new JsonWriter();
    for (const { table, uuid } of rows) {
      if (this.#existed.get(table)?.get(uuid) !== false) continue;
      out.json([table, uuid, null, true] satisfies OriginalRow);
      out.ascii("\n");
    }
    if (out.length > 0) this.#write(out);
  }

  /** Call once `changes` are final. A row that came and went need take no memory. */
  dropShortLived(changes: readonly ChangedRow[]): void {
    this.#lastAdded = { sizeBefore: this.#size, rows: [] };
    for (const { table, uuid, kind } of changes) {
      const rows = this.#existed.get(table);
      if (kind === "delete" && rows?.get(uuid) === false) rows.delete(uuid);
    }
  }

  createFile(): void {
    this.#write(new JsonWriter());
  }

  /** A file that is missing has been moved already. */
  moveTo(path: string): void {
    if (exists(this.path)) Deno.renameSync(this.path, path);
    this.path = path;
  }

  /** Parses one row at a time, since all of them at once could take more than the heap. */
  *[Symbol.iterator](): Generator<OriginalRow> {
    if (this.#size === 0) return;
    const bytes = Deno.readFileSync(this.path);
    const decoder = new TextDecoder();
    for (let start = 0; start < this.#size;) {
      const end = bytes.indexOf(NEWLINE, start);
      yield parseJson(decoder.decode(bytes.subarray(start, end))) as OriginalRow;
      start = end + 1;
    }
  }

  #rowsOf(table: string): Map<string, boolean> {
    if (!this.#existed.has(table)) this.#existed.set(table, new Map());
    return this.#existed.get(table)!;
  }

  #append(changes: readonly RowChange[], author: Author): void {
    const byRestore = author.kind === "restore" && author.name === "restore";
    const out = new JsonWriter();
    for (const { table, uuid, before } of changes) {
      out.ascii(`["${table.name}","${uuid}",`);
      if (before === undefined) out.ascii("null");
      else writeRow(out, before, table.schema.columns);
      out.ascii(byRestore ? ",true]\n" : "]\n");
    }
    if (this.#size + out.length > shareOf(author, this.database.maxBytes)) {
      const details = "the checkpoint holds too many rows (limits.databaseBytes); confirm it first";
      throw new OvsdbError("resources exhausted", details);
    }
    this.#write(out);
  }

  #write(out: JsonWriter): void {
    let file: Deno.FsFile | undefined;
    try {
      file = Deno.openSync(this.path, { append: true, create: true, mode: 0o600 });
      file.truncateSync(this.#size);
      writeAll(file, out.view());
      this.#size += out.length;
    } catch (cause) {
      throw new OvsdbError("I/O error", `cannot write ${this.path}: ${reasonOf(cause)}`, { cause });
    } finally {
      file?.close();
      out.reset();
    }
  }
}
