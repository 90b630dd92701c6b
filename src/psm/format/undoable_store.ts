/**
 * The rows' store, with a checkpoint's half on flash. While one is open, each batch also holds the
 * old value of every key that it is the first to change. So at any instant the file has the new rows,
 * and all that is needed to get the old ones back.
 *
 * The extra keys are too short for other programs to take for rows. Those programs may change the
 * rows, though, and putting back some would then give a mixture. So a header has a checksum of the
 * rows as we left them, and if that is wrong the rows stay as they are.
 * @module
 */
import { sha256Hex } from "../../base/digest.ts";
import { encodeUtf8 } from "../../base/text.ts";
import { Store } from "../../osps/store.ts";

const UNDO_PREFIX = "~";
/** Its value is the checkpoint's id, a colon, the checksum, and `!` once a row has been deleted. */
const HEADER_KEY = "~checkpoint";
const HEADER_VALUE = /^(\w+):([\da-f]+)(!?)$/;
const UNDO_KEY_DIGITS = 32;
const ABSENT = new Uint8Array(0);
const utf8 = new TextDecoder();

export class UndoableStore extends Store {
  /** What became of the undo records of an earlier run, once the store has been read. */
  leftover: "reverted" | "outdated" | undefined;
  /** While a checkpoint is open. Any other write drops the undo records. */
  #isRecording = false;
  /** An earlier run's are applied in memory at each open, until a write has put that on flash. */
  #mayHaveLeftover = true;
  #mayHaveRecords = false;
  #checkpointId: string | undefined;
  /** An earlier run's records with this checkpoint's id belong to it, and so are only checked. */
  #isResumed = false;
  #hasLastWriteFailed = false;
  #reverted = new Map<string, Uint8Array>();

  /** Keeps old values from now on. With `isResumed`, flash may have some for this checkpoint. */
  beginCheckpoint(id: string, { isResumed = false } = {}): void {
    this.#checkpointId = id;
    this.#isRecording = true;
    this.#mayHaveRecords = isResumed;
    this.#isResumed = isResumed;
  }

  /** Drops the old values. If it throws, the checkpoint is still open. */
  confirmCheckpoint(): void {
    this.#stopRecording(() => this.#dropRecordsOnFlash());
  }

  /**
   * The old values go with the next write, which `putRowsBack` may make. Until then, a boot finds
   * them and puts the same rows back.
   */
  abandonCheckpoint(putRowsBack = () => {}): void {
    this.#stopRecording(putRowsBack);
  }

  /** After a rollback that had nothing to write. One whose write failed still needs them. */
  dropNeedlessRecords(): void {
    if (!this.#hasLastWriteFailed) this.#dropRecordsOnFlash();
  }

  override batch<T>(change: () => T): T {
    this.#hasLastWriteFailed = true;
    const result = super.batch(change);
    this.#hasLastWriteFailed = false;
    return result;
  }

  override open(mode: "read" | "write"): boolean {
    const exists = super.open(mode);
    this.#reverted = new Map();
    if (this.#mayHaveLeftover) this.#applyLeftover();
    return exists;
  }

  override sync({ scrub = false } = {}): void {
    const hasDeleted = scrub || this.#header()?.hasDeleted === true;
    if (this.#isRecording) this.#recordOldValues(hasDeleted);
    else if (this.#header() !== undefined) this.#dropUndoRecords();
    // A deleted row's password stays in its undo record, so the prune is due when that goes.
    const scrubs = hasDeleted && !this.#isRecording;
    super.sync({ scrub: scrubs || this.#mayHaveLeftover });
    this.#mayHaveLeftover = false;
    this.#reverted = new Map();
  }

  override erase(): void {
    this.#reverted = new Map();
    super.erase();
  }

  #stopRecording(lastStep: () => void): void {
    this.#isRecording = false;
    try {
      lastStep();
    } catch (error) {
      this.#isRecording = true;
      throw error;
    }
  }

  #dropRecordsOnFlash(): void {
    const hasRecords = this.#mayHaveRecords && this.read(() => this.#header() !== undefined);
    if (hasRecords) this.batch(() => {});
  }

  #applyLeftover(): void {
    const header = this.#header();
    // Another checkpoint's records are those of a rollback that flash refused.
    const isOurs = this.#isResumed && header?.checkpointId === this.#checkpointId;
    this.#mayHaveLeftover = header !== undefined && !isOurs;
    if (header === undefined) return;
    if (header.checksum !== this.#checksumOfRows()) this.leftover = "outdated";
    if (isOurs) return;
    if (this.leftover !== "outdated") {
      this.leftover = "reverted";
      this.#reverted = this.#oldValues();
    }
    this.#dropUndoRecords();
    for (const [key, value] of this.#reverted) this.stage(key, value);
  }

  #recordOldValues(hasDeleted: boolean): void {
    const header = this.#header();
    let checksum = header?.checksum ?? 0n;
    // After a rollback that flash refused, the records there become this checkpoint's.
    let hasChanged = header !== undefined && header.checkpointId !== this.#checkpointId;
    for (const key of new Set([...this.stagedKeys(), ...this.#reverted.keys()])) {
      if (key.startsWith(UNDO_PREFIX)) continue;
      const before = this.#reverted.get(key) ?? this.syncedValue(key);
      const difference = checksumOf(key, before) ^ checksumOf(key, this.get(key) ?? ABSENT);
      if (difference === 0n) continue;
      hasChanged = true;
      checksum ^= difference;
      this.#keepOldValue(key, before);
    }
    if (!hasChanged) return;
    this.#mayHaveRecords = true;
    if (header === undefined) checksum = this.#checksumOfRows();
    const mark = hasDeleted ? "!" : "";
    this.set(HEADER_KEY, encodeUtf8(`${this.#checkpointId}:${checksum.toString(16)}${mark}`));
  }

  /** An undo record's value is the key, a NUL, and the old value. */
  #keepOldValue(key: string, before: Uint8Array): void {
    const undoKey = UNDO_PREFIX + sha256Hex(key).slice(0, UNDO_KEY_DIGITS);
    const opening = encodeUtf8(`${key}\0`);
    const kept = this.get(undoKey);
    if (kept === undefined) {
      const record = new Uint8Array(opening.length + before.length);
      record.set(opening);
      record.set(before, opening.length);
      this.set(undoKey, record);
    } else if (kept.length === opening.length && this.get(key) === undefined) {
      this.delete(undoKey); // The key came and went.
    }
  }

  #undoKeys(): string[] {
    const keys: string[] = [];
    this.forEach((key) => {
      if (key.startsWith(UNDO_PREFIX)) keys.push(key);
    });
    return keys;
  }

  /** By the key that they belong to. */
  #oldValues(): Map<string, Uint8Array> {
    const values = new Map<string, Uint8Array>();
    for (const undoKey of this.#undoKeys()) {
      if (undoKey === HEADER_KEY) continue;
      const record = this.get(undoKey)!;
      const keyEnd = record.indexOf(0);
      values.set(utf8.decode(record.subarray(0, keyEnd)), record.subarray(keyEnd + 1));
    }
    return values;
  }

  #dropUndoRecords(): void {
    for (const key of this.#undoKeys()) this.stage(key, ABSENT);
  }

  #header(): { checkpointId?: string; checksum: bigint; hasDeleted: boolean } | undefined {
    const value = this.get(HEADER_KEY);
    if (value === undefined) return undefined;
    const [, checkpointId, digits = "0", mark] = HEADER_VALUE.exec(utf8.decode(value)) ?? [];
    return { checkpointId, checksum: BigInt(`0x${digits}`), hasDeleted: mark === "!" };
  }

  #checksumOfRows(): bigint {
    let checksum = 0n;
    this.forEach((key, value) => {
      if (!key.startsWith(UNDO_PREFIX)) checksum ^= checksumOf(key, value);
    });
    return checksum;
  }
}

/** Combined by exclusive or, so that a write need only look at the keys that it changes. */
function checksumOf(key: string, value: Uint8Array): bigint {
  if (value.length === 0) return 0n;
  return BigInt(`0x${sha256Hex(`${key} ${sha256Hex(value)}`).slice(0, 16)}`);
}
