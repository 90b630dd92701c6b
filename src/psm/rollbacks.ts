/** PSM's part in a checkpoint's rollback: the stored rows, and then the erased stores. @module */
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/logger.ts";
import { Backoff } from "../base/retry.ts";
import type { Problem } from "../manager/manager.ts";
import type { Disk } from "../osps/disk.ts";
import type { Author } from "../ovsdb/change_set.ts";
import type { RowKeeper, UndoableStore, Undone } from "./format/undoable_store.ts";
import type { InProcessPersister } from "./in_process_persister.ts";
import { putBackPlainStores } from "./plain_stores.ts";
import type { View } from "./view.ts";

const RETRY_BACKOFF = { firstMs: 100, maxMs: 60_000 };

export class Rollbacks implements RowKeeper {
  /** Why an erased store is not back yet. */
  #failure: string | undefined;
  readonly #backoff: Backoff;

  constructor(
    private readonly persister: InProcessPersister,
    private readonly store: UndoableStore,
    private readonly options: { plainStores: Disk; clock: Clock; logger: Logger },
  ) {
    this.#backoff = new Backoff(options.clock, RETRY_BACKOFF);
  }

  get view(): View {
    return this.persister.view;
  }

  wasRestored(uuid: string): boolean {
    return this.persister.index.wasRestored(uuid);
  }

  rollBack(author: Author, options: { mayHaveRestored: boolean }, putBack: () => Undone): void {
    // A plain commit would delete from flash the held rows that were restored.
    if (this.store.hasUndoRecords || options.mayHaveRestored) {
      this.persister.rollBack(this.store, author, putBack);
      this.#putBackStores();
    } else this.store.abandonCheckpoint(putBack);
  }

  finishRollback(): void {
    this.persister.writeInheritedRollback();
    this.#putBackStores();
  }

  problems(): Problem[] {
    return this.#failure === undefined ? [] : [{ kind: "persist", text: this.#failure }];
  }

  stop(): void {
    this.#backoff.cancel();
  }

  #putBackStores(): void {
    try {
      putBackPlainStores(this.options.plainStores, this.store);
      this.#failure = undefined;
      this.#backoff.reset();
    } catch (error) {
      const isNews = this.#failure === undefined;
      this.#failure = `cannot put back an erased store yet: ${messageOf(error)}`;
      if (isNews) this.options.logger.warn(this.#failure);
      this.#backoff.wait(() => this.#putBackStores());
    }
  }
}
