/** Checks the agent's folder and sockets without writing, for the start and `serve --check` alike. @module */
import { reasonOf } from "../base/errors.ts";
import { whyNotWritable } from "../base/file_system.ts";
import { exists, nearestExisting, realLocation } from "../base/files.ts";
import { folderOf } from "../base/paths.ts";
import { encodeUtf8 } from "../base/text.ts";
import { fitsSocketAddress } from "../net/unix_path.ts";
import type { Config } from "./config.ts";

/** NAME_MAX, on every file system that a router has. */
const MAX_NAME_BYTES = 255;

/** Throws a UserError if `runDir` cannot be made, or a socket cannot be made where it belongs. */
export function checkPaths(config: Config): void {
  const { runDir, socket, controlSocket, errorAt } = config;
  const whyNoRunDir = whyCannotCreate(runDir);
  if (whyNoRunDir) throw errorAt(["runDir"], `cannot create ${runDir}: ${whyNoRunDir}`);

  for (const [key, path] of [["socket", socket], ["runDir", controlSocket]]) {
    const isNeeded = key === "socket" && isNeededForOtherUse(path, config);
    const fault = isNeeded ? "the agent needs that name itself" : whyCannotListen(path, runDir);
    if (fault) throw errorAt([key], `cannot listen on ${path}: ${fault}`);
  }
}

function whyCannotCreate(folder: string): string | undefined {
  if (folder.split("/").some((name) => encodeUtf8(name).length > MAX_NAME_BYTES)) {
    return "File name too long";
  }
  return whyNotFolderToWrite(nearestExisting(folder));
}

/** Whether the agent makes another file or a folder at `path`. */
function isNeededForOtherUse(path: string, config: Config): boolean {
  const prefix = `${realLocation(path)}/`;
  return [config.controlSocket, config.databaseFile, config.stateDir]
    .some((needed) => `${realLocation(needed)}/`.startsWith(prefix));
}

function whyCannotListen(path: string, runDir: string): string | undefined {
  const folder = folderOf(path);
  // A socket in a deep folder is bound through a descriptor of that folder.
  if (
    !fitsSocketAddress(path) && !fitsSocketAddress(`/proc/self/fd/99${path.slice(folder.length)}`)
  ) {
    return "the socket's file name is too long";
  }
  if (exists(path) && !Deno.lstatSync(path).isSocket) return "it exists and is not a socket";
  const isMadeWithRunDir = !exists(folder) && `${runDir}/`.startsWith(`${folder}/`);
  return isMadeWithRunDir ? undefined : whyNotFolderToWrite(folder);
}

function whyNotFolderToWrite(path: string): string | undefined {
  try {
    return Deno.statSync(path).isDirectory ? whyNotWritable(path) : "Not a directory";
  } catch (error) {
    return reasonOf(error);
  }
}
