/**
 * Remembers across a reboot which of two clashing rows came later. A reboot gives rows new uuids and
 * a new order, so the later one could otherwise displace the one that worked. Flash is written only
 * when such a clash begins or ends.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import { exists } from "../../base/files.ts";
import { type KeyValueStore, openStore } from "../../osps/mod.ts";
import { NOT_SETTINGS } from "./outcomes.ts";
import type { AppliedRow, Round } from "./round.ts";

const STORE = "ovsagent_latecomers";
const DIGEST_LENGTH = 16;

/** Its methods reject with a UserError. */
export class Latecomers {
  readonly #store: KeyValueStore;
  /** The digests of those rows, with spaces between them. */
  #digests = "";
  /** What is on flash. It lags while flash is full, and each round then tries again. */
  #stored = "";

  constructor(stateDir: string, private readonly table: string) {
    this.#store = openStore(STORE, { stateDir, preserved: true });
  }

  async load(): Promise<void> {
    if (!exists(this.#store.path)) return;
    this.#digests = new TextDecoder().decode(await this.#store.get(this.table));
    this.#stored = this.#digests;
  }

  putLast(rows: AppliedRow[]): AppliedRow[] {
    if (this.#digests === "") return rows;
    const digests = new Set(this.#digests.split(" "));
    const late = new Set(rows.filter((row) => digests.has(digestOf(row))));
    return [...rows.filter((row) => !late.has(row)), ...late];
  }

  async save({ rows, outranked }: Round): Promise<void> {
    const late = new Set(outranked.filter((row) => Reflect.get(row, "os_persist")).map(digestOf));
    // A mere copy of a working row must not drag that one down with it.
    if (late.size > 0) { for (const row of rows) late.delete(digestOf(row)); }
    const digests = [...late].sort().join(" ");
    if (digests === this.#digests && digests === this.#stored) return;
    this.#digests = digests;
    await this.#store.set(this.table, digests);
    this.#stored = digests;
  }
}

function digestOf(row: AppliedRow): string {
  const settings = Object.entries(row).filter(([it]) =>
    it[0] !== "_" && !NOT_SETTINGS.includes(it)
  );
  return sha256Hex(settings.sort().join("\n")).slice(0, DIGEST_LENGTH);
}
