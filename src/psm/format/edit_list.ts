/**
 * The edits that one write makes to rows. It may edit every row, so they stay out of the heap.
 * @module
 */
import { encodeUtf8 } from "../../base/text.ts";
import { RecordMap } from "../../osps/record_map.ts";
import type { RowEdit } from "./row_store.ts";

const utf8 = new TextDecoder();

export class EditList implements Iterable<RowEdit> {
  /** By its number, each edit as JSON, without its row's main record. */
  readonly #edits = new RecordMap();
  /** The main records, by the same numbers. */
  readonly #mains = new RecordMap();

  get length(): number {
    return this.#edits.size;
  }

  push(edit: RowEdit): void {
    const number = `${this.length}`;
    let rest: object = edit;
    if (edit.kind !== "seed") {
      const { key, main, supplement, replaces } = edit.row;
      const addresses = replaces?.map(({ key, copy }) => ({ key, copy }));
      rest = { ...edit, row: { key, supplement, replaces: addresses } };
      this.#mains.set(number, main);
    }
    this.#edits.set(number, encodeUtf8(JSON.stringify(rest)));
  }

  *[Symbol.iterator](): Generator<RowEdit> {
    for (let number = 0; number < this.length; number++) {
      const edit: RowEdit = JSON.parse(utf8.decode(this.#edits.get(`${number}`)));
      if (edit.kind === "seed") yield edit;
      else yield { ...edit, row: { ...edit.row, main: this.#mains.get(`${number}`)! } };
    }
  }
}
