/**
 * Stored rows as a JSON file, to carry them to another router. It is written and read a row at a
 * time, since a full store's file would not fit in the heap.
 * @module
 */
import { UserError } from "../../base/errors.ts";
import { isObject, type Json, nestsTooDeeply, stringifyJson } from "../../base/json/json.ts";
import { JsoncFile } from "../../base/json/jsonc.ts";
import { TooManyValues } from "../../base/json/long_list.ts";
import { findObjects } from "../../base/json/parts.ts";
import {
  isRowContent,
  isSeedName,
  parseRowJson,
  type RowAddress,
  type RowContent,
} from "./row_records.ts";
import type { StoredRows } from "./row_store.ts";

const FORMAT = "ovsagent-psm-1";
const NOT_A_ROW = 'a row needs a "table" and an object "row"; "id" must be a uuid, ' +
  '"columns" and "names" objects, and "seed" as it was exported';
/** Rows are objects inside the array that is inside the file's object. */
const ROW_DEPTH = 3;
const strictUtf8 = new TextDecoder("utf-8", { fatal: true });
const [LF, CR] = [0x0a, 0x0d];

/** Yields the file in pieces, with a row on each line. Records that are not rows are left out. */
export function* exportText(
  rows: StoredRows,
  onLeftOut: (address: RowAddress) => void,
): Generator<string> {
  yield `{"format":"${FORMAT}",`;
  if (rows.deletedSeedRows.size > 0) {
    yield `"deletedSeedRows":${stringifyJson(Object.fromEntries(rows.deletedSeedRows))},`;
  }
  yield '"rows":[';
  let separator = "\n";
  for (const { table, row, id, columns, names, seed, fault, key, copy } of rows) {
    if (fault !== undefined) {
      onLeftOut({ key, copy });
      continue;
    }
    yield separator;
    yield stringifyJson({ table, row, id, columns, names, seed });
    separator = ",\n";
  }
  yield "\n]}\n";
}

interface Span {
  readonly start: number;
  readonly end: number;
}

/** Each pass parses the rows again. Bad input throws a UserError that names the file and line. */
export class ExportFile implements Iterable<RowContent> {
  readonly deletedSeedRows = new Map<string, string>();
  readonly #rows: Span[];

  constructor(private readonly name: string, private readonly bytes: Uint8Array) {
    const spans = findObjects(bytes, ROW_DEPTH).map(([start, last]) => ({ start, end: last + 1 }));
    const outline = new JsoncFile(name, this.#outline(spans));
    const json = outline.parse();
    if (!isObject(json) || json.format !== FORMAT || !Array.isArray(json.rows)) {
      const message = `this is not from "psm export": it needs "format": "${FORMAT}" and "rows"`;
      throw outline.errorAt([], message);
    }
    this.#rows = json.rows.map((item, index) => {
      if (!isObject(item)) throw outline.errorAt(["rows", index], NOT_A_ROW);
      return spans[item.span as number];
    });
    for (const [name, table] of Object.entries(json.deletedSeedRows ?? {})) {
      if (!isSeedName(name) || typeof table !== "string") {
        throw outline.errorAt(["deletedSeedRows"], 'this is not as "psm export" writes it');
      }
      this.deletedSeedRows.set(name, table);
    }
  }

  get length(): number {
    return this.#rows.length;
  }

  *[Symbol.iterator](): Generator<RowContent> {
    for (const span of this.#rows) yield this.#parseRow(span);
  }

  /** Throws if any row is malformed. */
  check(): void {
    for (const span of this.#rows) this.#parseRow(span);
  }

  /** Returns the text with `{"span":N}` in place of each row, and with line numbers unchanged. */
  #outline(spans: readonly Span[]): string {
    let text = "";
    let copied = 0;
    spans.forEach(({ start, end }, index) => {
      const lineEnds = "\n".repeat(this.#countLineEnds({ start, end }));
      text += `${this.#text({ start: copied, end: start })}{"span":${index}${lineEnds}}`;
      copied = end;
    });
    return text + this.#text({ start: copied, end: this.bytes.length });
  }

  #parseRow(span: Span): RowContent {
    const json = this.#parse(span);
    if (nestsTooDeeply(json)) throw this.#errorAt(span.start, "this row's values nest too deeply");
    if (!isRowContent(json)) throw this.#errorAt(span.start, NOT_A_ROW);
    return json;
  }

  #parse(span: Span): Json {
    try {
      return parseRowJson(this.bytes.subarray(span.start, span.end));
    } catch (error) {
      if (!(error instanceof TooManyValues)) return this.#parseWithComments(span);
      throw this.#errorAt(span.start, `this row is too large: ${error.message}`);
    }
  }

  #parseWithComments(span: Span): Json {
    const text = this.#text(span);
    try {
      return new JsoncFile(this.name, text).parse();
    } catch {
      // Parse it again at its line and column in the file, so that the error names them.
      const { line, column } = this.#placeOf(span.start);
      const placed = "\n".repeat(line - 1) + " ".repeat(column - 1) + text;
      return new JsoncFile(this.name, placed).parse();
    }
  }

  #text({ start, end }: Span): string {
    const bytes = this.bytes.subarray(start, end);
    try {
      return strictUtf8.decode(bytes);
    } catch {
      throw this.#errorAt(start, "not UTF-8 text; save it as UTF-8");
    }
  }

  #countLineEnds({ start, end }: Span): number {
    const { bytes } = this;
    let count = 0;
    for (let at = start; at < end; at++) {
      if (bytes[at] === LF || bytes[at] === CR && bytes[at + 1] !== LF) count++;
    }
    return count;
  }

  #placeOf(offset: number): { line: number; column: number } {
    const lineStart = this.bytes.subarray(0, offset).findLastIndex((it) => it === LF || it === CR) +
      1;
    const line = 1 + this.#countLineEnds({ start: 0, end: offset });
    return { line, column: 1 + offset - lineStart };
  }

  #errorAt(offset: number, message: string): UserError {
    const { line, column } = this.#placeOf(offset);
    return new UserError(`${this.name}:${line}:${column}: ${message}`);
  }
}
