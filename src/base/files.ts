/** Small files that need no sync, such as those in RAM beside a socket or a log. @module */
import { reasonOf, UserError } from "./errors.ts";
import { folderOf, resolvePath } from "./paths.ts";

/** Whether anything has that name, even a dangling link. */
export function exists(path: string): boolean {
  try {
    return Boolean(Deno.lstatSync(path));
  } catch {
    return false;
  }
}

/** Returns an absolute path, or else the nearest folder above it that exists. */
export function nearestExisting(path: string): string {
  return exists(path) ? path : nearestExisting(folderOf(path));
}

/** Resolves the links in an absolute path, as far as it exists, so that two can be compared. */
export function realLocation(path: string): string {
  try {
    return Deno.realPathSync(path);
  } catch {
    const folder = folderOf(path);
    return folder === path
      ? path
      : resolvePath(realLocation(folder), `./${path.slice(folder.length)}`);
  }
}

/** Returns 0 if the file is absent or cannot be reached. */
export function sizeOf(path: string): number {
  try {
    return Deno.statSync(path).size;
  } catch {
    return 0;
  }
}

/** Returns undefined if the file is absent. Any other failure throws a UserError. */
export function readIfPresent(path: string): string | undefined {
  try {
    return Deno.readTextFileSync(path);
  } catch (cause) {
    if (cause instanceof Deno.errors.NotFound) return undefined;
    throw new UserError(`cannot read ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}

/**
 * Replaces the file atomically, so that even a kill leaves the old text or the new. `bytes`
 * follow the text. Throws a UserError.
 */
export function replaceFile(path: string, text: string, bytes?: Uint8Array): void {
  try {
    Deno.writeTextFileSync(`${path}.new`, text, { mode: 0o600 });
    if (bytes !== undefined) Deno.writeFileSync(`${path}.new`, bytes, { append: true });
    Deno.renameSync(`${path}.new`, path);
  } catch (cause) {
    throw new UserError(`cannot write ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}

/** An absent file is no error. Any other failure throws a UserError. */
export function removeIfPresent(path: string): void {
  try {
    Deno.removeSync(path);
  } catch (cause) {
    if (cause instanceof Deno.errors.NotFound) return;
    throw new UserError(`cannot remove ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
}
