/**
 * A Unix socket's address holds 107 bytes of path. A socket in a deeper folder is reached through
 * an open descriptor of that folder, as in Open vSwitch.
 * @module
 */
import { encodeUtf8 } from "../base/text.ts";

export const MAX_SOCKET_PATH_BYTES = 107;

export function fitsSocketAddress(path: string): boolean {
  return encodeUtf8(path).length <= MAX_SOCKET_PATH_BYTES;
}

export function splitPath(path: string): { folder: string; file: string } {
  const fileStart = path.lastIndexOf("/") + 1;
  return { folder: `${path.slice(0, fileStart)}.`, file: path.slice(fileStart) };
}

/** Good while `folderFd` is open. */
export function pathThroughFolder(folderFd: number, file: string): string {
  const path = `/proc/self/fd/${folderFd}/${file}`;
  if (!fitsSocketAddress(path)) throw new Error("the socket's file name is too long");
  return path;
}
