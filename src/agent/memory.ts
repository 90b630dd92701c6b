/**
 * Gives memory back to the system. Left alone, V8 collects only when it needs room and glibc keeps
 * what is freed, so a burst of work would set the agent's size for good.
 * @module
 */
import { openLibc } from "../base/libc.ts";

const libc = openLibc({
  mallopt: { parameters: ["i32", "i32"], result: "i32" },
  malloc_trim: { parameters: ["u32"], result: "i32" },
});
const M_MMAP_THRESHOLD = -3, M_ARENA_MAX = -8;
const CHECK_MS = 1000;
/** A full collection pauses the agent, so it is only done when there may be this much to gain. */
const WORTH_COLLECTING_BYTES = 4 * 1024 * 1024;
const WORTH_A_BUSY_PAUSE_BYTES = 12 * 1024 * 1024;
/** It also throws compiled code away, so unless rows were deleted it waits for a long rest. */
const LONG_REST_CHECKS = 15;

/** There with `--expose-gc`, which every installed form passes. */
const { gc } = globalThis as { gc?: (options: Record<string, string>) => void };

export class MemoryTrimmer {
  #timer: ReturnType<typeof setTimeout> | undefined;
  #restingChecks = 0;
  #residentAtRest = 0;
  #residentWithRoom = Deno.memoryUsage().rss;
  #mostRowBytes = 0;

  /** `rowBytes` gives the estimated memory of all rows, which tells when many have been deleted. */
  constructor(private readonly rowBytes: () => number) {
    libc.mallopt(M_ARENA_MAX, 1);
    libc.mallopt(M_MMAP_THRESHOLD, 128 * 1024); // Fixed, or freeing one large block raises it.
  }

  /** Frees what starting up left behind, without the pause of a collection. */
  trim(): void {
    libc.malloc_trim(0);
  }

  /** Call after any work. Once the work has stopped and been cleared up after, no timer runs. */
  readonly noteActivity = (): void => {
    this.#restingChecks = 0;
    this.#timer ??= setTimeout(() => this.#check(), CHECK_MS);
  };

  /** V8 may get to the garbage of one heavy request only after the next has added its own. */
  readonly makeRoom = (): void => {
    if (Deno.memoryUsage().rss - this.#residentWithRoom > WORTH_A_BUSY_PAUSE_BYTES) this.#collect();
  };

  stop(): void {
    clearTimeout(this.#timer);
  }

  #check(): void {
    const resting = this.#restingChecks++;
    this.#mostRowBytes = Math.max(this.#mostRowBytes, this.rowBytes());
    const manyDeleted = this.#mostRowBytes - this.rowBytes() > WORTH_COLLECTING_BYTES;
    const grown = Deno.memoryUsage().rss - this.#residentAtRest > WORTH_COLLECTING_BYTES;
    const collects = (manyDeleted && resting > 0) || (grown && resting >= LONG_REST_CHECKS);
    if (collects) this.#collect();
    else if (resting <= 1) this.trim();
    const done = collects || (resting > 0 && !grown);
    this.#timer = done ? undefined : setTimeout(() => this.#check(), CHECK_MS);
  }

  #collect(): void {
    gc?.({ type: "major", execution: "sync", flavor: "last-resort" });
    this.trim();
    this.#residentWithRoom = this.#residentAtRest = Deno.memoryUsage().rss;
    this.#mostRowBytes = this.rowBytes();
  }
}
