/**
 * Files that keep a little flash free for the owner's commands. Even a delete has to be appended to
 * the store, so without them a full flash would leave a device paused, or a port open. So does a
 * checkpoint's confirmation, without which such a command would be undone.
 * @module
 */
import { isOsError, UserError } from "../base/errors.ts";
import { availableBytes } from "../base/file_system.ts";
import { exists } from "../base/files.ts";

/**
 * Whatever has filled the flash may take what is left over, so the reserve is given up in parts. Each
 * is a file, since a full UBIFS can delete a file but not shorten one.
 */
const PARTS = 8;
const PART_BYTES = 8 * 1024;

export class FlashReserve {
  readonly #folder: string;
  readonly #paths: readonly string[];
  #isWhole = false;

  constructor(private readonly stateDir: string) {
    this.#folder = `${stateDir}/flash-reserve`;
    this.#paths = Array.from({ length: PARTS }, (_, part) => `${this.#folder}/${part}`);
  }

  /** Writes the parts that are missing, unless flash is short of space. It is cheap to call often. */
  fill(): void {
    if (this.#isWhole || availableBytes(this.stateDir) < 4 * PARTS * PART_BYTES) return;
    // A failure is not retried, which would wear the flash. PSM reports flash that cannot be written.
    this.#isWhole = true;
    this.#write(this.#paths.filter((it) => !exists(it)));
  }

  /** Runs a write, and runs it again with more of the reserve for as long as flash is full. */
  spendOn<T>(write: () => T): T {
    const spent: string[] = [];
    while (true) {
      try {
        return write();
      } catch (error) {
        const isFull = error instanceof UserError && error.message.includes("No space left");
        const part = isFull ? this.#giveUpPart() : undefined;
        if (part === undefined) {
          // A change that is too large for the reserve must leave it for the next, such as a resume.
          if (spent.length > 0) this.#write(spent);
          throw error;
        }
        spent.push(part);
      }
    }
  }

  /** Returns the part's path, or undefined if none is left. */
  #giveUpPart(): string | undefined {
    this.#isWhole = false;
    return this.#paths.find((path) => attempt(() => Deno.removeSync(path)));
  }

  #write(paths: readonly string[]): void {
    attempt(() => Deno.mkdirSync(this.#folder, { recursive: true, mode: 0o700 }));
    for (const path of paths) {
      // UBIFS and JFFS2 would compress zeros to nothing.
      const bytes = crypto.getRandomValues(new Uint8Array(PART_BYTES));
      if (attempt(() => Deno.writeFileSync(path, bytes))) continue;
      // `fill` would take a short file for a whole part.
      return void attempt(() => Deno.removeSync(path));
    }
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
