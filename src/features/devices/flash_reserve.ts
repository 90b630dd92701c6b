/**
 * A file that keeps a little flash free for the owner's commands. Even a delete has to be appended
 * to the store, so without it a full flash would leave a device paused, or a port open.
 * @module
 */
import { isOsError } from "../../base/errors.ts";
import { availableBytes } from "../../base/file_system.ts";
import { OvsdbError } from "../../ovsdb/error.ts";

const RESERVE_BYTES = 64 * 1024;
/** Whatever has filled the flash may take what is left over, so it is given up bit by bit. */
const STEP_BYTES = 8 * 1024;

export class FlashReserve {
  readonly #path: string;
  #isWhole = false;

  constructor(private readonly stateDir: string) {
    this.#path = `${stateDir}/flash-reserve`;
  }

  /** Writes the file, unless it is whole or flash is short of space. It is cheap to call often. */
  fill(): void {
    if (this.#isWhole) return;
    this.#isWhole = this.#size() >= RESERVE_BYTES;
    if (this.#isWhole || availableBytes(this.stateDir) < 4 * RESERVE_BYTES) return;
    // A failure is not retried, which would wear the flash. PSM reports flash that cannot be written.
    this.#isWhole = true;
    // UBIFS and JFFS2 would compress zeros to nothing.
    attempt(() =>
      Deno.writeFileSync(this.#path, crypto.getRandomValues(new Uint8Array(RESERVE_BYTES)))
    );
  }

  /** Runs a transaction, and runs it again with more of the reserve for as long as flash is full. */
  spendOn<T>(transact: () => T): T {
    while (true) {
      try {
        return transact();
      } catch (error) {
        const isFull = error instanceof OvsdbError && error.details.includes("No space left");
        if (!isFull || !this.#shrink()) throw error;
      }
    }
  }

  #shrink(): boolean {
    const size = this.#size();
    this.#isWhole = false;
    return size > 0 && attempt(() => Deno.truncateSync(this.#path, Math.max(0, size - STEP_BYTES)));
  }

  #size(): number {
    let size = 0;
    attempt(() => size = Deno.statSync(this.#path).size);
    return size;
  }
}

/** Returns false if the system refuses. */
function attempt(action: () => void): boolean {
  try {
    action();
    return true;
  } catch (error) {
    if (!isOsError(error)) throw error;
    return false;
  }
}
