/** When a database's log is worth replacing with a snapshot. @module */
import type { ChangeSet } from "./change_set.ts";

/** The log may grow by its compact size, or by this much if that is more, before it is compacted. */
const MIN_GROWTH_BYTES = 256 * 1024;
/** About how a row's JSON compares with its memory: usually, and at most. */
const FILE_BYTES_PER_ROW_BYTE = { usual: 0.4, most: 1.5 };
/** Free space is looked at each time that the log has grown by this much. */
const SPACE_CHECK_BYTES = 32 * 1024;
/** Copying this many elements for each byte of the rows takes about as long as reading them. */
const REPLAY_STEPS_PER_ROW_BYTE = 2;
const MIN_REPLAY_STEPS = 8_000_000;

/** The elements that a replay copies. A small record can edit a large set, which is copied whole. */
export function replaySteps({ changes }: ChangeSet): number {
  let steps = 0;
  for (const { before, after } of changes) {
    if (before === undefined || after === undefined) continue;
    for (let i = 0; i < after.values.length; i++) {
      const datum = after.values[i];
      if (typeof datum === "object" && datum !== before.values[i]) steps += datum.length;
    }
  }
  return steps;
}

/** Follows a log from one snapshot to the next. Sizes of rows are their estimated memory. */
export class CompactionSchedule {
  /** About what a snapshot would take now. */
  #compactSize: number;
  #mostRowBytes: number;
  #nextSpaceCheck: number;

  constructor(
    readonly snapshotSize: number,
    private readonly rowBytesAtSnapshot: number,
    private steps = 0,
  ) {
    this.#compactSize = snapshotSize;
    this.#mostRowBytes = rowBytesAtSnapshot;
    this.#nextSpaceCheck = snapshotSize + Math.max(SPACE_CHECK_BYTES, snapshotSize / 16);
  }

  /** Call after each commit, with the log's size and the rows'. */
  isDue(changeSet: ChangeSet, size: number, rowBytes: number, freeSpace: () => number): boolean {
    this.steps += replaySteps(changeSet);
    if (rowBytes > this.#mostRowBytes) {
      // New rows would be in a snapshot too, so compacting gains nothing on them.
      this.#compactSize += (rowBytes - this.#mostRowBytes) * FILE_BYTES_PER_ROW_BYTE.usual;
      this.#mostRowBytes = rowBytes;
    }
    const hasGrown = size - this.#compactSize >= Math.max(this.#compactSize, MIN_GROWTH_BYTES);
    const manyDeleted = rowBytes < this.#mostRowBytes / 2 - MIN_GROWTH_BYTES;
    const replaysSlowly = size > this.snapshotSize &&
      this.steps > Math.max(MIN_REPLAY_STEPS, REPLAY_STEPS_PER_ROW_BYTE * rowBytes);
    return hasGrown || manyDeleted || replaysSlowly || this.#isShortOfSpace(size, freeSpace);
  }

  /** A snapshot is written beside the log, so it must be made while there is still room for it. */
  #isShortOfSpace(size: number, freeSpace: () => number): boolean {
    if (size < this.#nextSpaceCheck) return false;
    this.#nextSpaceCheck = size + SPACE_CHECK_BYTES;
    const growth = (this.#mostRowBytes - this.rowBytesAtSnapshot) * FILE_BYTES_PER_ROW_BYTE.most;
    return freeSpace() < Math.min(size, this.snapshotSize + growth) + MIN_GROWTH_BYTES;
  }
}
