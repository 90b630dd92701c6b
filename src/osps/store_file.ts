/**
 * A store's file, and the order of writes and syncs that keeps it whole. When `commit` returns, its
 * records are on flash. When it throws, the store is unchanged. A power cut in between leaves all
 * of them or none.
 * @module
 */
import { freeBytes } from "../base/bytes.ts";
import { isTorn } from "./damage.ts";
import { DamagedCopies } from "./damaged_copies.ts";
import { type Disk, type DiskFile, MAX_STORE_BYTES, NotAFile } from "./disk.ts";
import { type Arbiter, compareFile, snapshotOf } from "./foreign_change.ts";
import { type Damage, frameBatch, parsePsfs } from "./psfs.ts";
import { aligned, isDeletion, paddedChunks } from "./record.ts";
import { RecordMap } from "./record_map.ts";

/** The flash wear that this process has caused through one store. */
export interface Wear {
  bytesWritten: number;
  syncs: number;
  prunes: number;
}

/**
 * Whether a commit prunes, which rewrites the file with only its live records. `wanted` falls back
 * to an append if the disk has no space for a second copy.
 */
export type Pruning = "when due" | "wanted" | "required";

/** A prune is due once a file would pass both this size and MAX_GROWTH times its live records. */
const SMALL_FILE_BYTES = 8 * 1024;
const MAX_GROWTH = 2;
export const MAX_LIVE_BYTES = MAX_STORE_BYTES / MAX_GROWTH;

export class StoreFile {
  /** The live records. */
  records = new RecordMap();
  damage: readonly Damage[] = [];
  /** Some of the damage is not from a torn write, so a value has been lost. */
  isCorrupt = false;
  size = 0;
  /** Counts the times that `open` found the file changed by somebody else. */
  generation = 0;
  /** Why a wanted prune has not happened yet. Every commit tries again. */
  pruneOwed?: unknown;
  readonly wear: Wear = { bytesWritten: 0, syncs: 0, prunes: 0 };
  readonly copies: DamagedCopies;
  arbiter?: Arbiter;

  #file?: DiskFile;
  /** The file's stamp when we last read or wrote it. */
  #stamp?: string;
  /** Where the last record ends, be it valid or corrupt. Anything after it is left from a torn write. */
  #end = 0;
  /** False until we sync the folder. OpenSync creates and renames the file without doing so. */
  #nameIsDurable = false;
  /** The file does not match `records`, as after a failed commit, and must be rewritten. */
  #spoiled = false;
  /** The file is corrupt, and must not be rewritten until there is a copy of it. */
  #needsCopy = false;

  constructor(private readonly disk: Disk, private readonly name: string) {
    this.copies = new DamagedCopies(disk, name);
  }

  /** Takes the lock, and reads the file if it has changed. Returns false if it is absent. */
  open(mode: "read" | "write"): boolean {
    const file = this.disk.open(this.name, mode);
    try {
      const stamp = file?.stamp() ?? "absent";
      if (stamp !== this.#stamp) this.#catchUp(file, stamp);
      this.#stamp = stamp;
    } catch (error) {
      file?.close();
      throw error;
    }
    this.#file = file;
    return file !== undefined;
  }

  close(): void {
    this.#file?.close();
    this.#file = undefined;
    this.records.compact();
  }

  /** A store that is already over the limit still accepts changes that do not make it larger. */
  hasCapacityFor(changes: RecordMap, maxBytes: number): boolean {
    return this.#liveBytesWith(changes) <= Math.max(maxBytes, this.records.bytes);
  }

  /** An empty value in `changes` deletes its key. */
  commit(changes: RecordMap, pruning: Pruning): void {
    if (changes.size === 0 && pruning === "when due" && !this.#spoiled) return;
    try {
      this.#write(changes, this.#spoiled ? "required" : pruning);
      this.records.apply(changes);
    } finally {
      this.#stamp = this.#file!.stamp();
    }
  }

  /**
   * Empties the file in place, which works on a full disk too, and removes its copies. It does not
   * read the file, so if the store is closed, it works whatever is there.
   */
  erase(): void {
    const wasOpen = this.#file !== undefined;
    const file = this.#file ??= this.#openToErase();
    try {
      file.truncate(0);
      this.#stamp = file.stamp();
      this.#load(undefined);
      this.disk.remove(this.#temporaryName, { recursive: true });
      this.copies.remove();
      this.makeDurable();
      this.pruneOwed = undefined;
    } finally {
      if (!wasOpen) this.close();
    }
  }

  /** Copies the file if it is corrupt. It must be open to write. */
  copyIfCorrupt(): void {
    if (!this.#needsCopy) return;
    const bytes = this.#file!.read();
    const name = this.copies.nameFor(bytes);
    if (name !== undefined) {
      this.#writeNewFile(name, (copy) => {
        copy.write(0, bytes);
        this.wear.bytesWritten += bytes.length;
        this.#sync(copy);
      }).close();
    }
    this.#syncDirectory();
    this.#needsCopy = false;
  }

  /** Removes the copies, and the corrupt bytes from the file. It must be open to write. */
  discardDamage(): void {
    // The copies go first, since the prune may need their space.
    this.copies.remove();
    this.#needsCopy = false;
    if (this.isCorrupt) this.commit(new RecordMap(), "required");
    else this.#syncDirectory();
  }

  /** Makes durable what a killed process may have left in the kernel's cache. */
  makeDurable(): void {
    if (this.#file === undefined) return;
    this.#sync(this.#file);
    this.#syncDirectory();
  }

  get #temporaryName(): string {
    return `.${this.name}.tmp`;
  }

  #openToErase(): DiskFile {
    try {
      return this.disk.open(this.name, "write")!;
    } catch (error) {
      if (!(error instanceof NotAFile)) throw error;
      this.disk.remove(this.name, { recursive: true });
      return this.disk.open(this.name, "write")!;
    }
  }

  #liveBytesWith(changes: RecordMap): number {
    let liveBytes = this.records.bytes;
    for (const record of changes) {
      liveBytes += liveSize(record) - liveSize(this.records.find(record));
    }
    return liveBytes;
  }

  #catchUp(file: DiskFile | undefined, stamp: string): void {
    const isMissing = file === undefined || file.isNew;
    const verdict = this.#stamp === undefined ? "load" : this.arbiter?.({
      stamp,
      ours: snapshotOf(this.records),
      compare: (maxChanges) => isMissing ? undefined : compareFile(file.read(), this, maxChanges),
    });
    if (verdict !== "overwrite") return this.#load(file);
    this.#survey(file?.read() ?? new Uint8Array(0));
    this.#spoiled = true;
  }

  /** Notes the file's size and damage, and returns its records. */
  #survey(bytes: Uint8Array): RecordMap {
    const { records, damage, end } = parsePsfs(bytes);
    const corrupt = damage.findLast((skipped) => !isTorn(bytes, skipped));
    this.damage = damage;
    this.isCorrupt = this.#needsCopy = corrupt !== undefined;
    this.#end = Math.max(end, corrupt ? aligned(corrupt.offset + corrupt.length) : 0);
    this.size = bytes.length;
    this.#nameIsDurable = false;
    return records;
  }

  #load(file: DiskFile | undefined): void {
    const bytes = file?.read() ?? new Uint8Array(0);
    if (bytes.length > 0 || this.size > 0 || this.records.size > 0) this.generation++;
    this.records = this.#survey(bytes);
    if (this.records.compact()) freeBytes(bytes);
    this.#spoiled = false;
  }

  #write(changes: RecordMap, pruning: Pruning): void {
    const liveBytes = this.#liveBytesWith(changes);
    const isWanted = pruning !== "when due" || this.pruneOwed !== undefined;
    const isDue = (batchBytes: number) =>
      this.damage.length > 0 ||
      this.#end + batchBytes > Math.max(SMALL_FILE_BYTES, MAX_GROWTH * liveBytes) ||
      // One flipped bit invalidates a whole batch, but only one record of a pruned file.
      (changes.size > 1 && batchBytes > Math.max(SMALL_FILE_BYTES, liveBytes / 2));
    const frame = () => frameBatch(changes.inKeyOrder(), this.#end);
    // Framing copies the records, so it is skipped if they alone are too large.
    if (!isWanted && !isDue(changes.bytes)) {
      const batch = frame();
      if (!isDue(aligned(batch.length))) return this.#append(batch);
    }

    const records = this.records.copy().apply(changes);
    try {
      this.copyIfCorrupt();
      this.#replaceFile(records);
    } catch (error) {
      if (pruning === "required" || changes.size === 0) throw error;
      const batch = frame();
      if (this.#end + aligned(batch.length) > MAX_STORE_BYTES) throw error;
      this.#append(batch);
      if (isWanted) this.pruneOwed = error;
      return;
    }
    try {
      this.#syncDirectory();
    } catch (error) {
      this.#takeBack(() => {
        this.#replaceFile(this.records);
        this.#syncDirectory();
      });
      throw error;
    }
    this.#spoiled = false;
    this.pruneOwed = undefined;
  }

  #append(batch: Uint8Array): void {
    if (!this.#nameIsDurable) this.#syncDirectory();
    // Cut a torn tail off durably first, or the new bytes could make it look whole.
    if (this.size > this.#end) this.#cutTo(this.#end);
    const start = this.size;
    try {
      this.#end = this.#writeRecords(this.#file!, start, [batch], aligned(batch.length));
    } catch (error) {
      this.#takeBack(() => this.#cutTo(start));
      throw error;
    }
    this.size = this.#end;
  }

  #cutTo(size: number): void {
    this.#file!.truncate(size);
    this.#sync(this.#file!);
    this.size = size;
    this.damage = this.damage.filter(({ offset }) => offset < size);
  }

  /** Returns the new file, still open. If this throws, any old file of that name is in place. */
  #writeNewFile(name: string, writeAndSync: (file: DiskFile) => void): DiskFile {
    this.disk.remove(this.#temporaryName);
    const file = this.disk.open(this.#temporaryName, "write")!;
    try {
      writeAndSync(file);
      this.disk.rename(this.#temporaryName, name);
      return file;
    } catch (error) {
      file.close();
      this.disk.remove(this.#temporaryName);
      throw error;
    }
  }

  /** If this throws, the old file is in place. The caller syncs the folder. */
  #replaceFile(records: RecordMap): void {
    let size = 0;
    const file = this.#writeNewFile(this.name, (file) => {
      size = this.#writeRecords(file, 0, records.inKeyOrder(), records.bytes);
    });
    this.#file!.close();
    this.#file = file;
    this.size = size;
    this.#end = size;
    this.damage = [];
    this.isCorrupt = false;
    this.#nameIsDurable = false;
    this.wear.prunes++;
  }

  /** Undoes a failed write. If that fails too, the next commit rewrites the whole file. */
  #takeBack(undo: () => void): void {
    try {
      undo();
    } catch {
      this.#spoiled = true; // The caller reports the first failure, which is the cause.
    }
  }

  /** Writes from the first multiple of 4 at or after `start`, and syncs. Returns the end offset. */
  #writeRecords(
    file: DiskFile,
    start: number,
    records: Iterable<Uint8Array>,
    joinedBytes: number,
  ): number {
    let offset = start;
    for (const chunk of paddedChunks(records, joinedBytes, aligned(start) - start)) {
      file.write(offset, chunk);
      offset += chunk.length;
      this.wear.bytesWritten += chunk.length;
    }
    this.#sync(file);
    return offset;
  }

  #sync(file: DiskFile): void {
    this.wear.syncs++;
    file.sync();
  }

  #syncDirectory(): void {
    this.wear.syncs++;
    this.disk.syncDirectory();
    this.#nameIsDurable = true;
  }
}

function liveSize(record: Uint8Array | undefined): number {
  return record === undefined || isDeletion(record) ? 0 : aligned(record.length);
}
