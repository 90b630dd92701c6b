/**
 * Finds the configuration file, and the agent's sockets and folders in it. The agent, the tools and
 * the libraries all use this, so they agree on those. It knows no other key, and so stays small.
 * @module
 */
import { closest, distance } from "fastest-levenshtein";
import { isObject, type Json, type JsonObject } from "./json/json.ts";
import { JsoncFile } from "./json/jsonc.ts";
import { folderOf, resolvePath } from "./paths.ts";

const DEFAULT_FILE = "/etc/ovsagent.jsonc";
export const DEFAULT_RUN_DIR = "/var/run/ovsagent";
export const DEFAULT_STATE_DIR = "/etc/ovsagent/state";
/** Where OpenSync's managers look for it. */
const DEFAULT_SOCKET = "/var/run/db.sock";
const PATH_KEYS = ["runDir", "stateDir", "socket"];

/** The part of the runtime that is needed here. The client passes Node's. */
export interface Runtime {
  readonly env: { get(name: string): string | undefined };
  cwd(): string;
  readFileSync(path: string): Uint8Array;
}

/** Reads `named`, else $OVSAGENT_CONFIG, else /etc/ovsagent.jsonc if it exists. */
export function findConfigFile(named?: string, runtime: Runtime = Deno): JsoncFile | undefined {
  const path = named || runtime.env.get("OVSAGENT_CONFIG");
  const read = (path: string) => JsoncFile.read(path, runtime.readFileSync);
  if (path) return read(path.startsWith("/") ? path : resolvePath(runtime.cwd(), path));
  try {
    return read(DEFAULT_FILE);
  } catch (error) {
    if (((error as Error).cause as { code?: string })?.code === "ENOENT") return undefined;
    throw error;
  }
}

/** Where the agent listens, given the configuration's JSON and its folder. */
export function socketOf(json: Json, folder: string): string {
  const { socket, runDir } = isObject(json) ? json : { socket: null, runDir: null };
  if (typeof socket === "string") return resolvePath(folder, socket);
  return typeof runDir === "string" ? resolvePath(folder, `${runDir}/db.sock`) : DEFAULT_SOCKET;
}

/** Where tools and managers connect. With $PLUME_OVSDB_SOCK_PATH set, the file is not read. */
export function clientSocket(configPath?: string, runtime: Runtime = Deno): string {
  const overridden = runtime.env.get("PLUME_OVSDB_SOCK_PATH");
  if (overridden) return overridden;
  const file = findConfigFile(configPath, runtime);
  if (file === undefined) return DEFAULT_SOCKET;
  return socketOf(readPaths(file, ["socket", "runDir"]), folderOf(file.path));
}

export function configuredStateDir(configPath?: string): string {
  return configuredFolder(configPath, "stateDir") ?? DEFAULT_STATE_DIR;
}

/** Where a tool finds the running agent. */
export interface RunPaths {
  readonly runDir: string;
  readonly controlSocket: string;
}

export function configuredRunPaths(configPath?: string): RunPaths {
  return runPathsIn(configuredFolder(configPath, "runDir") ?? DEFAULT_RUN_DIR);
}

export function runPathsIn(runDir: string): RunPaths {
  return { runDir, controlSocket: `${runDir}/ovsagent.ctl` };
}

function configuredFolder(configPath: string | undefined, key: string): string | undefined {
  const file = findConfigFile(configPath);
  const typed = file && readPaths(file, [key])[key] as string | undefined;
  return typed && resolvePath(folderOf(file!.path), typed);
}

/** Checks only `keys`, and wrong names for them, which would send the caller to a default unawares. */
function readPaths(file: JsoncFile, keys: readonly string[]): JsonObject {
  const json = file.parseStrict() ?? {};
  if (!isObject(json)) throw file.errorAt([], "the configuration must be an object in { }");
  for (const [key, value] of Object.entries(json)) {
    if (!PATH_KEYS.includes(key)) {
      const meant = keys.find((it) => distance(key.toLowerCase(), it.toLowerCase()) <= 2) ??
        pathKeyLike(key);
      if (meant) throw file.errorAt([key], `unknown key "${key}"; did you mean "${meant}"?`);
    } else if (keys.includes(key) && (typeof value !== "string" || value === "")) {
      throw file.errorAt([key], `${key} must be a path in quotes`);
    }
  }
  return json;
}

/** Recognises another name for a path, such as `stateDirectory` or `dataDir`. */
function pathKeyLike(key: string): string | undefined {
  const stem = /^(?:run|state|sock)/.exec(key.toLowerCase())?.[0];
  if (stem !== undefined) return PATH_KEYS.find((it) => it.startsWith(stem));
  return /(?:dir|directory|folder|path)$/i.test(key) ? closest(key, PATH_KEYS) : undefined;
}
