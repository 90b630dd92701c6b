/**
 * An imported row keeps its stored id, but may take the place of a row with another uuid. A restart
 * needs those pairs, since rows can be alike in all but their references.
 * @module
 */
import { reasonOf } from "../base/errors.ts";
import { readIfPresent, removeIfPresent, replaceFile } from "../base/files.ts";
import type { Logger } from "../base/logger.ts";

/** By stored id, the uuid of each row whose uuid is not its id. The zero uuid stands for no row. */
export type Aliases = ReadonlyMap<string, string>;

/** Outlives the process, but not a reboot. */
export interface AliasStore {
  load(): Aliases;
  /** Never throws, because flash has the change by then. */
  save(aliases: Aliases): void;
}

/** A file in RAM, with an id and its uuid on each line. */
export function aliasFile(path: string, logger: Logger): AliasStore {
  return {
    load() {
      const lines = readIfPresent(path)?.split("\n") ?? [];
      return new Map(lines.map((line) => line.split(" ") as [string, string]));
    },
    save(aliases) {
      try {
        if (aliases.size === 0) removeIfPresent(path);
        else write(path, aliases);
      } catch (error) {
        logger.warn(`${reasonOf(error)}; a restart will match imported rows by their contents`);
      }
    },
  };
}

function write(path: string, aliases: Aliases): void {
  try {
    replaceFile(path, Array.from(aliases, (pair) => pair.join(" ")).join("\n"));
  } catch (error) {
    // An outdated file would name the wrong rows.
    removeIfPresent(path);
    throw error;
  }
}
