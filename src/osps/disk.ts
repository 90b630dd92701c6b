/** One folder of stores, with a method for each step at which power can fail. @module */
import type { Bytes } from "../base/bytes.ts";
import { UserError } from "../base/errors.ts";
import { tryLockFile, type Unlock } from "../base/file_lock.ts";
import { availableBytes, whyNotWritable } from "../base/file_system.ts";
import { exists } from "../base/files.ts";
import { readRange } from "../base/input.ts";
import { writeAll } from "../base/output.ts";

/** Another program has locked the store. Nothing was done; try again. */
export class StoreBusy extends UserError {}

export interface Disk {
  /** The folder's path, for messages. */
  readonly path: string;
  /** Opens and locks without waiting, or throws StoreBusy. Only `write` creates an absent file. */
  open(name: string, mode: "read" | "write"): DiskFile | undefined;
  has(name: string): boolean;
  rename(from: string, to: string): void;
  /** An absent file is no error. */
  remove(name: string, options?: Deno.RemoveOptions): void;
  syncDirectory(): void;
  /** Why a write to that file would fail, as far as can be told without trying. */
  whyUnwritable(name: string): string | undefined;
}

export interface DiskFile {
  /** The file was absent, and opening it has created it. */
  readonly isNew: boolean;
  /** Returns text that changes whenever anybody changes or replaces the file. */
  stamp(): string;
  /** Reads the whole file. */
  read(): Bytes;
  write(offset: number, bytes: Uint8Array): void;
  truncate(size: number): void;
  sync(): void;
  close(): void;
}

/** Something else, such as a folder, is in a store's place. */
export class NotAFile extends Error {}

/** A store is read whole, so its size needs a limit. This is more than a router has to spare. */
export const MAX_STORE_BYTES = 64 * 1024 * 1024;

export class Folder implements Disk {
  constructor(readonly path: string) {}

  open(name: string, mode: "read" | "write"): DiskFile | undefined {
    const path = `${this.path}/${name}`;
    const write = mode === "write";
    const existing = statIfPresent(path);
    if (existing === undefined && !write) return undefined;
    if (existing === undefined) makeFolder(this.path);
    else if (!existing.isFile) throw new NotAFile("it is not a regular file");
    const file = Deno.openSync(path, { read: true, write, create: write, mode: 0o600 });
    let unlock: Unlock | undefined;
    try {
      unlock = tryLockFile(path, write ? "exclusive" : "shared");
      // If another program has just pruned the store, we may have opened the file that it replaced.
      const info = file.statSync();
      if (unlock !== undefined && info.ino === statIfPresent(path)?.ino) {
        return new LockedFile(file, unlock, existing === undefined, info);
      }
      throw new StoreBusy(`${path} is locked by another program`);
    } catch (error) {
      unlock?.();
      file.close();
      throw error;
    }
  }

  has(name: string): boolean {
    return exists(`${this.path}/${name}`);
  }

  rename(from: string, to: string): void {
    Deno.renameSync(`${this.path}/${from}`, `${this.path}/${to}`);
  }

  remove(name: string, options?: Deno.RemoveOptions): void {
    try {
      Deno.removeSync(`${this.path}/${name}`, options);
    } catch (error) {
      if (!(error instanceof Deno.errors.NotFound)) throw error;
    }
  }

  syncDirectory(): void {
    syncFolder(this.path);
  }

  whyUnwritable(name: string): string | undefined {
    // The first write creates the folder of stores, so until then we check its parent. If the
    // parent is missing too, creating it shows what is wrong.
    const folder = statIfPresent(this.path) === undefined ? parentOf(this.path) : this.path;
    if (statIfPresent(folder) === undefined) makeFolder(folder);
    if (!statIfPresent(folder)!.isDirectory) return `${folder} is not a folder`;
    const file = `${this.path}/${name}`;
    return whyNotWritable(folder) ??
      (statIfPresent(file) === undefined ? undefined : whyNotWritable(file)) ??
      (availableBytes(folder) === 0 ? "No space left on device" : undefined);
  }

  /** Returns the names of the files in the folder. */
  list(): string[] {
    if (statIfPresent(this.path) === undefined) return [];
    return [...Deno.readDirSync(this.path)].filter((entry) => !entry.isDirectory)
      .map((entry) => entry.name);
  }
}

class LockedFile implements DiskFile {
  constructor(
    private readonly file: Deno.FsFile,
    private readonly unlock: Unlock,
    readonly isNew: boolean,
    /** As of the lock, until we change the file. */
    private info: Deno.FileInfo | undefined,
  ) {}

  stamp(): string {
    const { ino, size, mtime } = this.info ?? this.file.statSync();
    // Inode numbers are reused and JFFS2 keeps whole seconds, so the stamp includes the last CRC.
    const tail = readRange(this.file, Math.max(0, size - 8), size);
    return `${ino} ${size} ${mtime?.getTime()} ${tail}`;
  }

  read(): Bytes {
    const { size } = this.file.statSync();
    if (size > MAX_STORE_BYTES) throw new Error(`it is larger than ${MAX_STORE_BYTES} bytes`);
    return readRange(this.file, 0, size);
  }

  write(offset: number, bytes: Uint8Array): void {
    this.info = undefined;
    this.file.seekSync(offset, Deno.SeekMode.Start);
    writeAll(this.file, bytes);
  }

  truncate(size: number): void {
    this.info = undefined;
    this.file.truncateSync(size);
  }

  sync(): void {
    this.file.syncSync();
  }

  close(): void {
    this.file.close();
    this.unlock();
  }
}

function statIfPresent(path: string): Deno.FileInfo | undefined {
  try {
    return Deno.statSync(path);
  } catch (error) {
    const { NotFound, NotADirectory } = Deno.errors;
    if (error instanceof NotFound || error instanceof NotADirectory) return undefined;
    throw error;
  }
}

function parentOf(path: string): string {
  return path.includes("/") ? path.slice(0, path.lastIndexOf("/")) || "/" : ".";
}

/** Syncs each new folder's parent, or a power cut could lose the folder and all that is in it. */
function makeFolder(path: string): void {
  if (statIfPresent(path) !== undefined) return;
  const parent = parentOf(path);
  makeFolder(parent);
  Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
  syncFolder(parent);
}

function syncFolder(path: string): void {
  const folder = Deno.openSync(path);
  try {
    folder.syncSync();
  } finally {
    folder.close();
  }
}
