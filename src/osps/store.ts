/**
 * A named key-value store on flash. It is locked from `open` to `close`, and OpenSync's managers
 * wait for that lock, so keep it open only briefly. An object can be opened again and again; it
 * reads the file again only when somebody else has changed it.
 * @module
 */
import { reasonOf, UserError } from "../base/errors.ts";
import { encodeUtf8 } from "../base/text.ts";
import { type Disk, StoreBusy } from "./disk.ts";
import { type Arbiter, type Snapshot, snapshotOf } from "./foreign_change.ts";
import { type Damage, RESERVED_PREFIX } from "./psfs.ts";
import { compareBytes, keyTextOf } from "./record.ts";
import { RecordMap } from "./record_map.ts";
import { MAX_LIVE_BYTES, type Pruning, StoreFile, type Wear } from "./store_file.ts";

/** The disk refused, or the store was misused. */
export class StoreError extends UserError {}

/** The write would pass one of our own limits. Nothing is wrong with the disk. */
export class StoreFull extends StoreError {}

export interface StoreUsage extends Readonly<Wear> {
  readonly fileBytes: number;
  readonly liveBytes: number;
  /** The bytes that the last read of the file skipped. The next write removes them. */
  readonly damage: readonly Damage[];
  /** Not all of that is from a torn write, so a value has been lost. */
  readonly isCorrupt: boolean;
  /** Set while deleted values are still in the file because a prune failed. */
  readonly pruneFailure?: string;
}

/** A file name has at most 255 bytes, and a prune needs the name `.NAME.tmp`. */
const MAX_NAME_BYTES = 250;
const NO_VALUE = new Uint8Array(0);
/** This one stays empty. */
const NO_CHANGES = new RecordMap();

export class Store {
  readonly path: string;
  /** A write that takes the live records past this fails with StoreFull. */
  maxLiveBytes = MAX_LIVE_BYTES;
  readonly #file: StoreFile;
  /** The changes since the last sync. An empty value is a deletion. */
  #unsynced = NO_CHANGES;
  #mode?: "read" | "write";

  constructor(private readonly disk: Disk, private readonly name: string) {
    if (/^\.{0,2}$|[/\0]|^\..*\.tmp$/s.test(name) || encodeUtf8(name).length > MAX_NAME_BYTES) {
      throw new StoreError(
        `${JSON.stringify(name.slice(0, 80))} cannot name a store: use a plain file name of at ` +
          `most ${MAX_NAME_BYTES} bytes, without "/" and other than ".NAME.tmp"`,
      );
    }
    this.path = `${disk.path}/${name}`;
    this.#file = new StoreFile(disk, name);
  }

  /**
   * Locks the store, or throws StoreBusy without waiting. `write` creates an absent store. `read`
   * returns false for one, which then reads as empty.
   */
  open(mode: "read" | "write"): boolean {
    if (this.#mode !== undefined) throw new StoreError(`${this.path} is open already`);
    const exists = this.#attempt("open", () => this.#file.open(mode));
    this.#mode = mode;
    return exists;
  }

  /** Syncs, and releases the lock even if that fails. */
  close(): void {
    try {
      if (this.#mode === "write") this.sync();
    } finally {
      this.#release();
    }
  }

  /** The store must be closed, since this opens it for a moment. */
  exists(): boolean {
    const exists = this.open("read");
    this.#release();
    return exists;
  }

  /** Opens, runs `use` and closes. */
  read<T>(use: () => T): T {
    this.open("read");
    try {
      return use();
    } finally {
      this.#release();
    }
  }

  /**
   * Opens, runs `change`, syncs and closes. If `change` throws, its unsynced changes are dropped.
   */
  batch<T>(change: () => T): T {
    this.open("write");
    try {
      const result = change();
      this.sync();
      return result;
    } finally {
      this.#release();
    }
  }

  /** The value is the store's own memory: do not change it. */
  get(key: string): Uint8Array | undefined {
    this.#require("read");
    const value = this.#unsynced.get(key) ?? this.#file.records.get(key);
    return value?.length ? value : undefined;
  }

  /** Returns the keys in byte order. */
  keys(): string[] {
    return Array.from(this.#current().inKeyOrder(), (record) => keyTextOf(record));
  }

  /** In the order of `keys`. The values are the store's own memory: do not change them. */
  entries(): [key: string, value: Uint8Array][] {
    return [...snapshotOf(this.#current()).inKeyOrder()];
  }

  /** Visits every key, or those that start with the ASCII character `prefix`, in no particular order. */
  forEach(visit: (key: string, value: Uint8Array) => void, prefix?: string): void {
    this.#current().forEach(visit, prefix);
  }

  /** Returns the present contents. They stay readable after the store has changed or is closed. */
  snapshot(): Snapshot {
    return snapshotOf(this.#current().copy());
  }

  /**
   * The change stays in memory until `sync`. An empty value deletes; an unchanged one is not
   * written.
   */
  set(key: string, value: Uint8Array): void {
    this.#require("write");
    if (key.includes("\0") || key.startsWith(RESERVED_PREFIX)) {
      throw new StoreError("a key cannot contain the byte 00 or start with the byte 01");
    }
    this.stage(key, value);
  }

  delete(key: string): void {
    this.set(key, NO_VALUE);
  }

  /**
   * Puts every change since the last sync on flash, or none of them: after a failure they are
   * dropped. With `scrub`, old values leave the file too, if the disk has space for a prune.
   */
  sync({ scrub = false } = {}): void {
    this.#commit(scrub && this.#unsynced.size > 0 ? "wanted" : "when due");
  }

  /** Syncs by rewriting the file with only its live records. */
  prune(): void {
    this.#commit("required");
  }

  /**
   * Removes every key and any damaged copy, at once and durably. If the store is closed, the file is
   * not read, so it may be of any size and in any state.
   */
  erase(): void {
    if (this.#mode !== undefined) this.#require("write");
    this.#unsynced = NO_CHANGES;
    this.#attempt("erase", () => this.#file.erase());
  }

  /** Whether anything has the store's name, or a damaged copy's. Unlike `exists`, it reads nothing. */
  hasFiles(): boolean {
    return this.disk.has(this.name) || this.damagedCopies().length > 0;
  }

  /** Returns the paths of the copies that were made of this store when it was corrupt. */
  damagedCopies(): string[] {
    return this.#file.copies.list().map((name) => `${this.disk.path}/${name}`);
  }

  /** Copies the file now if it is corrupt, as the next write would. The store must be closed. */
  copyIfCorrupt(): void {
    this.#whileLocked("copy", () => this.#file.copyIfCorrupt());
  }

  /** Removes the damaged copies, and corrupt bytes from the file. The store must be closed. */
  discardDamage(): void {
    this.#whileLocked("write", () => this.#file.discardDamage());
  }

  /** Without an arbiter, the store takes every change that another program makes to its file. */
  set arbiter(arbiter: Arbiter | undefined) {
    this.#file.arbiter = arbiter;
  }

  /** Makes durable what a killed writer may have left in the kernel's cache. */
  makeDurable(): void {
    this.read(() => this.#attempt("sync", () => this.#file.makeDurable()));
  }

  /** Why a write would fail, as far as can be told without trying. */
  whyUnwritable(): string | undefined {
    try {
      const reason = this.disk.whyUnwritable(this.name);
      return reason && `cannot write ${this.path}: ${reason}`;
    } catch (error) {
      return `cannot write ${this.path}: ${reasonOf(error)}`;
    }
  }

  /** Changes whenever `open` finds that somebody else has changed the store. */
  get generation(): number {
    return this.#file.generation;
  }

  /** The figures from the last time that the store was open. */
  get usage(): StoreUsage {
    const { wear, size, records: { bytes: liveBytes }, damage, isCorrupt, pruneOwed } = this.#file;
    const pruneFailure = pruneOwed === undefined ? undefined : reasonOf(pruneOwed);
    return { ...wear, fileBytes: size, liveBytes, damage, isCorrupt, pruneFailure };
  }

  /**
   * Like `set`, but also allowed while open to read. It then changes only what this reader sees.
   */
  protected stage(key: string, value: Uint8Array): void {
    if (this.#unsynced === NO_CHANGES) this.#unsynced = this.#file.records.draft();
    if (compareBytes(this.syncedValue(key), value) === 0) this.#unsynced.delete(key);
    else this.#unsynced.set(key, value);
  }

  /** Returns a copy of what the next sync will change. An empty value is a deletion. */
  protected stagedChanges(): RecordMap {
    return this.#unsynced.copy();
  }

  /** Returns the value on flash, which is empty if the key is absent. */
  protected syncedValue(key: string): Uint8Array {
    return this.#file.records.get(key) ?? NO_VALUE;
  }

  #current(): RecordMap {
    this.#require("read");
    const { records } = this.#file;
    return this.#unsynced.size === 0 ? records : records.copy().apply(this.#unsynced);
  }

  #commit(pruning: Pruning): void {
    this.#require("write");
    try {
      if (!this.#file.hasCapacityFor(this.#unsynced, this.maxLiveBytes)) {
        throw new StoreFull(
          `cannot write ${this.path}: a store can contain at most ${this.maxLiveBytes} bytes`,
        );
      }
      this.#attempt("write", () => this.#file.commit(this.#unsynced, pruning));
    } finally {
      this.#unsynced = NO_CHANGES;
    }
  }

  #whileLocked(verb: string, action: () => void): void {
    this.open("write");
    try {
      this.#attempt(verb, action);
    } finally {
      this.#release();
    }
  }

  #release(): void {
    this.#unsynced = NO_CHANGES;
    this.#mode = undefined;
    this.#file.close();
  }

  #require(mode: "read" | "write"): void {
    if (this.#mode !== "write" && this.#mode !== mode) {
      throw new StoreError(`${this.path} is not open to ${mode}`);
    }
  }

  #attempt<T>(verb: string, action: () => T): T {
    try {
      return action();
    } catch (cause) {
      if (cause instanceof StoreBusy || cause instanceof StoreError) throw cause;
      throw new StoreError(`cannot ${verb} ${this.path}: ${reasonOf(cause)}`, 1, { cause });
    }
  }
}

/** Returns a warning if the last read of the file skipped any bytes. */
export function describeDamage(store: Store): string | undefined {
  const { damage } = store.usage;
  if (damage.length === 0) return undefined;
  const bytes = damage.reduce((sum, { length }) => sum + length, 0);
  return `${store.path}: skipped ${bytes} damaged or unfinished bytes, ` +
    `the first at offset ${damage[0].offset}`;
}
