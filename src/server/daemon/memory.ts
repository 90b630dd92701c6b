/**
 * Returns memory to the system. Left alone, V8 collects garbage only when it needs space and glibc
 * keeps what is freed, so the start-up or a burst of work would set the agent's size permanently.
 * @module
 */
import { type CancelTimer, type Clock, leanClock } from "../../base/clock.ts";
import { libc } from "../../base/libc.ts";

const M_TRIM_THRESHOLD = -1;
const M_MMAP_THRESHOLD = -3;
const M_ARENA_MAX = -8;
/** glibc's default for both thresholds. It raises them whenever a large block is freed. */
const MALLOC_THRESHOLD_BYTES = 128 * 1024;

const STATUS = "/proc/self/status";
const ANONYMOUS_KIB = /^RssAnon:\s*(\d+)/m;

const CHECK_MS = 400;
/** A full collection pauses the agent, so it is only done when there may be this much to gain. */
const WORTH_COLLECTING_BYTES = 4 * 1024 * 1024;
const WORTH_A_BUSY_PAUSE_BYTES = 12 * 1024 * 1024;
/**
 * A collection also discards compiled code, so after ordinary work we wait this long in case more
 * of it comes.
 */
const LONG_IDLE_MS = 15_000;

/** Defined by `--expose-gc`, which every installed form of the agent passes. */
const { gc } = globalThis as { gc?: (options: Record<string, string>) => void };

export interface ProcessMemory {
  /** Leaves out the runtime's code, which grows as V8's compilers first run, and is no garbage. */
  anonymousBytes(): number;
  /** Collects all garbage. */
  collect(): void;
  /** Returns the allocator's free pages to the system. */
  trim(): void;
}

/** Returns 0 if it cannot be read, as for lack of a file descriptor. A timer must not throw. */
function anonymousBytes(): number {
  try {
    return 1024 * Number(ANONYMOUS_KIB.exec(Deno.readTextFileSync(STATUS))?.[1] ?? 0);
  } catch {
    return 0;
  }
}

/** Also configures malloc to keep little free memory. */
function thisProcess(): ProcessMemory {
  libc.mallopt(M_ARENA_MAX, 1);
  libc.mallopt(M_MMAP_THRESHOLD, MALLOC_THRESHOLD_BYTES);
  libc.mallopt(M_TRIM_THRESHOLD, MALLOC_THRESHOLD_BYTES);
  return {
    anonymousBytes,
    // No other flavor makes V8 give up its empty pages.
    collect: () => gc?.({ type: "major", execution: "sync", flavor: "last-resort" }),
    trim: () => libc.malloc_trim(0),
  };
}

export class MemoryTrimmer {
  #cancelCheck: CancelTimer | undefined;
  #idleChecks = 0;
  #hasCollected = false;
  /** The anonymous memory just after the last collection. */
  #anonymousBytes: number;
  /** The lowest and highest `rowBytes` since the last collection. */
  #fewestRowBytes = 0;
  #mostRowBytes = 0;

  /**
   * `rowBytes` returns the estimated memory of all rows, which shows when many have been added or
   * deleted.
   */
  constructor(
    private readonly rowBytes: () => number,
    private readonly clock: Clock = leanClock,
    private readonly memory = thisProcess(),
  ) {
    this.#anonymousBytes = memory.anonymousBytes();
  }

  /** Call after any work. Once the agent is idle and its memory is trimmed, no timer runs. */
  readonly noteActivity = (): void => {
    this.#idleChecks = 0;
    this.#cancelCheck ??= this.clock.after(CHECK_MS, this.#check);
  };

  /**
   * Collects now if the process has grown much. Otherwise V8 might collect the garbage of one heavy
   * request only after the next has added its own.
   */
  readonly makeRoom = (): void => {
    if (this.#grownBytes() > WORTH_A_BUSY_PAUSE_BYTES) this.#collect();
  };

  stop(): void {
    this.#cancelCheck?.();
  }

  readonly #check = (): void => {
    const idleMs = CHECK_MS * this.#idleChecks++;
    this.#fewestRowBytes = Math.min(this.#fewestRowBytes, this.rowBytes());
    this.#mostRowBytes = Math.max(this.#mostRowBytes, this.rowBytes());
    const idleWantedMs = this.#idleBeforeCollecting();
    const collects = idleWantedMs !== undefined && idleMs >= idleWantedMs;
    if (collects) this.#collect();
    else if (idleMs <= CHECK_MS) this.memory.trim();
    const isDone = collects || (idleMs > 0 && idleWantedMs === undefined);
    this.#cancelCheck = isDone ? undefined : this.clock.after(CHECK_MS, this.#check);
  };

  /**
   * How long the agent must be idle before a collection. Undefined if there is too little to gain.
   */
  #idleBeforeCollecting(): number | undefined {
    // The start-up, a bulk load and a mass delete do not repeat, so their compiled code can go.
    const movedRowBytes = this.#mostRowBytes - this.#fewestRowBytes;
    if (!this.#hasCollected || movedRowBytes > WORTH_COLLECTING_BYTES) return CHECK_MS;
    return this.#grownBytes() > WORTH_COLLECTING_BYTES ? LONG_IDLE_MS : undefined;
  }

  #grownBytes(): number {
    return this.memory.anonymousBytes() - this.#anonymousBytes;
  }

  #collect(): void {
    this.memory.collect();
    this.memory.trim();
    this.#hasCollected = true;
    this.#anonymousBytes = this.memory.anonymousBytes();
    this.#fewestRowBytes = this.rowBytes();
    this.#mostRowBytes = this.rowBytes();
  }
}
