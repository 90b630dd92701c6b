/** The configuration: the keys that belong to no feature, joined with each feature's own. @module */
import {
  DEFAULT_RUN_DIR,
  DEFAULT_STATE_DIR,
  findConfigFile,
  runPathsIn,
  socketOf,
} from "../base/config_file.ts";
import { UserError } from "../base/errors.ts";
import type { JsonPath } from "../base/json/jsonc.ts";
import { folderOf } from "../base/paths.ts";
import { type Members, object, oneOf, optional, path, read, text } from "../base/values.ts";
import type { DevicesConfig } from "../features/devices/feature.ts";
import type { WanConfig } from "../features/wan/feature.ts";
import type { FlowConfig } from "../flow/settings.ts";
import type { ConfigWith } from "../manager/feature.ts";
import type { PersistenceConfig } from "../psm/feature.ts";
import { limitSettings } from "../server/limit_settings.ts";
import { fitToHeap } from "../server/limits.ts";
import type { RemotesConfig } from "../server/remotes/feature.ts";
import { FEATURES } from "./features.ts";

function coreSettings(folder: string) {
  return {
    $schema: optional("For editors. The agent ignores it.", text()),
    runDir: optional(
      "A folder in RAM, for the database's log and the control socket.",
      path(folder),
      DEFAULT_RUN_DIR,
    ),
    socket: optional(
      "The database's Unix socket. Default: db.sock in runDir where that is set, else /var/run/db.sock.",
      text(),
    ),
    stateDir: optional(
      "A folder on flash, for persistent rows and other OSPS stores.",
      path(folder),
      DEFAULT_STATE_DIR,
    ),
    schema: optional("An OVSDB schema file. Default: the built-in schema.", path(folder)),
    seed: optional(
      "The first contents: an OVSDB database file, or a JSONC list of operations.",
      path(folder),
    ),
    ubusSocket: optional("Where ubusd listens.", path(folder), "/var/run/ubus/ubus.sock"),
    limits: optional("Bounds on what clients can make the server use.", limitSettings(), {}),
    logLevel: optional(
      "The least severe messages that are logged.",
      oneOf(["error", "warn", "info", "debug"]),
      "info",
    ),
  };
}

/** Paths are absolute and defaults are filled in. It has the other features' settings too. */
export interface Config
  extends
    ConfigWith<typeof coreSettings>,
    PersistenceConfig,
    RemotesConfig,
    FlowConfig,
    WanConfig,
    DevicesConfig {
  /** The file that this came from, if any. */
  readonly path?: string;
  /** Where the agent listens. */
  readonly socket: string;
  /** Where `psm` connects: $PLUME_OVSDB_SOCK_PATH, else `socket`. */
  readonly clientSocket: string;
  readonly databaseFile: string;
  /** A line for each of `limits` that is lower than configured, to fit in the heap. */
  readonly loweredLimits: readonly string[];
}

/** Describes the whole file, for `loadConfig` and for schemas/config.schema.json. */
export function describeConfig(folder: string) {
  const members: Members = coreSettings(folder);
  for (const feature of FEATURES) {
    for (const [key, setting] of Object.entries(feature.settings?.(folder) ?? {})) {
      if (key in members) throw new Error(`two features have the key ${key}`);
      members[key] = setting;
    }
  }
  return object(members);
}

/** Reads `configPath`, else $OVSAGENT_CONFIG, else /etc/ovsagent.jsonc if it exists. */
export function loadConfig(configPath?: string): Config {
  const file = findConfigFile(configPath);
  const errorAt = (path: JsonPath, message: string) =>
    file?.errorAt(path, message) ?? new UserError(message);
  const parsed = file?.parseStrict();
  const json = parsed === undefined ? {} : parsed;
  const folder = folderOf(file?.path ?? "/");
  const settings = read(describeConfig(folder), json, { name: "the configuration", errorAt });
  const socket = socketOf(json, folder);
  return {
    ...settings as unknown as Config,
    ...fitToHeap(settings.limits as Config["limits"]),
    path: file?.path,
    socket,
    clientSocket: Deno.env.get("PLUME_OVSDB_SOCK_PATH") || socket,
    ...runPathsIn(settings.runDir as string),
    databaseFile: `${settings.runDir}/conf.db`,
    errorAt,
  };
}
