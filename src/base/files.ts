/** Questions about the file system. @module */

/** Whether anything has that name, even a link that leads nowhere. */
export function exists(path: string): boolean {
  try {
    return Boolean(Deno.lstatSync(path));
  } catch {
    return false;
  }
}
