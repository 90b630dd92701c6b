/** Which stored rows an import adds, replaces and removes. @module */
import CRC32 from "crc-32";
import { UserError } from "../base/errors.ts";
import { datumKey } from "../ovsdb/datum.ts";
import type { Column } from "../ovsdb/schema.ts";
import { decode } from "./format/decode.ts";
import type { ExportFile } from "./format/export_file.ts";
import {
  encodeContent,
  type EncodedRow,
  type RowAddress,
  type RowContent,
  type StoredRow,
  supplementText,
} from "./format/row_records.ts";
import { linkByIds } from "./import_links.ts";
import { BYTES_PER_ROW, type Persister, tooManyRows } from "./persister.ts";
import { valuesKey } from "./restore/placement.ts";
import type { Catalog } from "./schema.ts";
import type { Revision } from "./stored_row_index.ts";

/** Held rows are exported too, so a store may have this many times the limit on persistent rows. */
const HELD_ROWS_FACTOR = 2;
/** Past this many pairs of rows with one identity, we do not look for the closest, and keep all. */
const MAX_COMPARISONS = 1_000_000;

/**
 * Returns the revision that adds the file's rows to the store. A row that is there already changes
 * nothing, and one with the id, index or identity of a stored row replaces that row.
 * With `replacesAll`, no other row stays.
 */
export function importRevision(
  file: ExportFile,
  { view, index, maxRows }: Persister,
  replacesAll: boolean,
): Revision {
  if (file.length > HELD_ROWS_FACTOR * maxRows) throw tooManyRows(maxRows);
  return {
    cause: "psm import",
    relinks: true,
    clears: () => replacesAll,
    edit(rows) {
      if (rows.length > HELD_ROWS_FACTOR * maxRows && index.excess.count > 0) {
        throw new UserError(
          `the store has ${rows.length} rows, too many to compare with an import; ` +
            'first run "ovsagent psm discard --all" or "ovsagent psm erase"',
        );
      }
      const stored = new StoredCandidates(rows, view.catalog);
      const imported = Array.from(file, (content) => describe(content, view.catalog));
      // Identical rows are matched first, so that a changed row never takes the place of one.
      const fresh = new Set(imported.filter(({ contents }) => !stored.take(contents)));
      const replaced = [
        ...stored.takeVersionsOf(fresh),
        ...[...file.deletedSeedRows.keys()].flatMap((name) => stored.take(name) ?? []),
      ];
      const untouched = [...stored.remaining];
      const afterwards = replacesAll ? imported : [...imported, ...untouched];
      const isTooMany = afterwards.filter(({ suitsSchema }) => suitsSchema).length > maxRows ||
        afterwards.length > HELD_ROWS_FACTOR * maxRows;
      if (isTooMany && afterwards.length > rows.length) throw tooManyRows(maxRows);
      return {
        remove: replacesAll ? [...replaced, ...untouched] : replaced,
        add: encodeChosen(
          file,
          (at) => fresh.has(imported[at]) ? imported[at] : undefined,
        ),
      };
    },
    finish(rowStore, options) {
      for (const [name, table] of file.deletedSeedRows) rowStore.setSeedRowDeleted(name, table);
      linkByIds(rowStore, view, { ...options, maxBytes: maxRows * BYTES_PER_ROW });
    },
  };
}

interface Description extends Pick<RowAddress, "key"> {
  /** A map key that is the same for identical rows. */
  readonly contents: string;
  /** Map keys that no two rows can share: its id, its name in the seed, and its indexes. */
  readonly uniqueKeys: readonly string[];
  /** A map key for its identity, which several rows may share. */
  readonly identity?: string;
  /** With an identity, a checksum of each column. */
  readonly checksums?: readonly number[];
  readonly suitsSchema: boolean;
  /** The stored rows whose place in the database it takes. */
  replaces?: readonly RowAddress[];
}

function describe(content: RowContent, catalog: Catalog): Description {
  const { key } = encodeContent(content);
  const contents = key + supplementText({ ...content, seed: undefined });
  const uniqueKeys = [content.id, content.seed].filter((text) => text !== undefined);
  const decoded = decode(content, catalog);
  if (typeof decoded === "string" || decoded.refused.length > 0) {
    return { key, contents, uniqueKeys, suitsSchema: false };
  }
  const { table, values } = decoded;
  const keyFor = (columns: readonly Column[], label: number | string) =>
    `${table.name} ${label} ${valuesKey(values, columns)}`;
  table.uniqueKeys.forEach((columns, index) => uniqueKeys.push(keyFor(columns, index)));
  const identity = table.importIdentity && keyFor(table.importIdentity, "identity");
  const checksums = table.importIdentity &&
    table.plain.map(({ index }) => CRC32.str(datumKey(values[index])));
  return { key, contents, uniqueKeys, identity, checksums, suitsSchema: true };
}

interface Candidate extends RowAddress, Pick<Description, "checksums" | "suitsSchema"> {}

/** The stored rows that imported rows can match. Each is matched once at most. */
class StoredCandidates {
  readonly remaining = new Set<Candidate>();
  readonly #byText = new Map<string, Candidate[]>();

  constructor(rows: Iterable<StoredRow>, catalog: Catalog) {
    for (const row of rows) {
      const { contents, uniqueKeys, identity, checksums, suitsSchema } = describe(row, catalog);
      const candidate = { key: row.key, copy: row.copy, checksums, suitsSchema };
      this.remaining.add(candidate);
      if (row.fault !== undefined) continue;
      // An export may lack a seeded row's name. Its main record then says which row it is.
      const seededKey = row.seed === undefined ? undefined : row.key;
      for (const text of [contents, ...uniqueKeys, identity, seededKey]) {
        if (text === undefined) continue;
        const others = this.#byText.get(text);
        if (others === undefined) this.#byText.set(text, [candidate]);
        else others.push(candidate);
      }
    }
  }

  /** Removes and returns a match. `text` is one of the map keys of a row's description. */
  take(text: string): Candidate | undefined {
    const candidates = this.#byText.get(text) ?? [];
    while (candidates.length > 0) {
      const candidate = candidates.pop()!;
      if (this.remaining.delete(candidate)) return candidate;
    }
    return undefined;
  }

  /** Removes and returns the stored rows of which `imported` are other versions. */
  takeVersionsOf(imported: Iterable<Description>): Candidate[] {
    const taken: Candidate[] = [];
    const unmatched: Description[] = [];
    for (const row of imported) {
      const matches = row.uniqueKeys.flatMap((text) => this.take(text) ?? []);
      const seeded = matches.length === 0 ? this.take(row.key) : undefined;
      taken.push(...row.replaces = seeded ? [seeded] : matches);
      if (matches.length === 0 && seeded === undefined) unmatched.push(row);
    }
    for (const [identity, rows] of Map.groupBy(unmatched, (row) => row.identity)) {
      if (identity === undefined) continue;
      const namesakes = (this.#byText.get(identity) ?? []).filter((it) => this.remaining.has(it));
      replacedBy(rows, namesakes).forEach((candidate, index) => {
        if (candidate === undefined || !this.remaining.delete(candidate)) return;
        rows[index].replaces = [candidate];
        taken.push(candidate);
      });
    }
    return taken;
  }
}

/**
 * Returns the stored row that each imported one replaces. All these rows share an identity. If more
 * are stored than imported, some are not in the file, and must stay. An imported row then replaces
 * only a row that is closer to it than any other is.
 */
function replacedBy(
  imported: readonly Description[],
  stored: Candidate[],
): (Candidate | undefined)[] {
  if (stored.length <= imported.length) return stored;
  if (stored.length * imported.length > MAX_COMPARISONS) return [];
  return imported.map(({ checksums }) => {
    const likeness = stored.map((it) =>
      it.checksums!.filter((sum, i) => sum === checksums![i]).length
    );
    const best = likeness.reduce((a, b) => Math.max(a, b));
    const closest = stored.filter((_, i) => likeness[i] === best);
    return closest.length === 1 ? closest[0] : undefined;
  });
}

function* encodeChosen(
  file: ExportFile,
  chosen: (index: number) => Description | undefined,
): Generator<EncodedRow> {
  let index = 0;
  for (const content of file) {
    const row = chosen(index++);
    if (row !== undefined) yield { ...encodeContent(content), replaces: row.replaces };
  }
}
