/**
 * A feature is described in one plain record. From the list of those records the agent builds its
 * configuration, its schema, its managers, its commands, `status` and the command line. Every start
 * loads every record, so a record imports its manager and its tools only when they are needed.
 * @module
 */
import type { RunPaths } from "../base/config_file.ts";
import type { UserError } from "../base/errors.ts";
import type { JsonPath } from "../base/json/jsonc.ts";
import type { Logger } from "../base/logger.ts";
import type { Invocation, Tool } from "../base/tool.ts";
import type { Members, ValuesOf } from "../base/values.ts";
import type { Command } from "./command.ts";
import type { Manager, ManagerContext } from "./manager.ts";

/** The part of the configuration that belongs to no feature. Paths are absolute. */
export interface CoreConfig {
  readonly runDir: string;
  readonly stateDir: string;
  readonly controlSocket: string;
  readonly ubusSocket: string;
  /** Undefined for the built-in schema. */
  readonly schema?: string;
  /** Returns the error for a fault that shows only later, with the file and line of `path`. */
  errorAt(path: JsonPath, message: string): UserError;
}

/** The configuration as a feature sees it, where `Describe` is its `settings`. */
export type ConfigWith<Describe extends (folder: string) => Members> =
  & CoreConfig
  & ValuesOf<ReturnType<Describe>>;

export interface FeatureInvocation extends Invocation {
  /** Reads only these from the configuration file, since the other keys need every record. */
  config(): RunPaths;
}

export interface FeatureTool {
  /** Its line in `ovsagent --help`. */
  readonly summary: string;
  load(): Promise<Tool<FeatureInvocation>>;
}

type Created<M> = M | undefined | Promise<M | undefined>;

/** `Parts` names the parts of the agent that the feature needs, such as its ubus connection. */
export interface Feature<Parts, Config = CoreConfig, M = Manager, Status = never> {
  /** Its name in `status` and in the log. */
  readonly name: string;
  /** Its keys at the top of the configuration. Relative paths start at `folder`. */
  settings?(folder: string): Members;
  /** Whether the configuration asks for it. Default: always. */
  isOn?(config: Config): boolean;
  /** What its commands answer while it is off. */
  readonly whyOff?: string;
  /** Tables of the built-in schema. While it is on, a schema that lacks them gains them. */
  readonly tables?: readonly string[];
  /** Tables that only the agent writes. They are never stored on flash, and so never guarded. */
  readonly stateTables?: readonly string[];
  /**
   * Returns its manager. `serve --check` runs this too, so it refuses what could never work by
   * throwing a UserError, and touches nothing outside the process.
   */
  readonly create?: (context: ManagerContext, parts: Parts & { config: Config }) => Created<M>;
  /** Runs in place of `create` while it is off. Returns a manager if an earlier run left something. */
  readonly cleanUp?: (
    context: ManagerContext,
    parts: Parts & { config: Config },
  ) => Created<Manager>;
  /**
   * Takes back whatever it has put into the router, while no manager runs: for `detach` and the
   * factory reset. It needs no sound configuration. Rejects with a UserError.
   */
  release?(runDir: string, logger: Logger): Promise<void>;
  /** Each runs with the manager that `create` returned. */
  readonly commands?: readonly Command<M>[];
  /** By the word that follows `ovsagent`. */
  readonly tools?: Readonly<Record<string, FeatureTool>>;
  /** Returns its lines in `ovsagent status`, from what its manager's `status` returned. */
  render?(status: Status): string[];
}

/** Checks a record against its own types, and then hides them, so that all records fit one list. */
export function defineFeature<Parts, Config extends CoreConfig, M extends Manager, Status>(
  feature: Feature<Parts, Config, M, Status>,
): Feature<Omit<Parts, "config">> {
  return feature as unknown as Feature<Omit<Parts, "config">>;
}
