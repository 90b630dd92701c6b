/** The factory reset. It needs neither the schema nor the seed, since they may be broken. @module */
import { messageOf, UserError } from "../base/errors.ts";
import { removeIfPresent, replaceFile } from "../base/files.ts";
import { stringifyJson } from "../base/json/json.ts";
import { journalFiles } from "../features/checkpoint/journal_files.ts";
import { SavedLan } from "../features/devices/seeing/saved_lan.ts";
import { eraseAllStores, eraseStore, whenUnlocked } from "../osps/stores.ts";
import { type Schema, schemaToJson } from "../ovsdb/schema.ts";
import { rowStoreAt } from "../psm/format/row_store.ts";
import type { Config } from "./config.ts";
import { removeRowCopies } from "./persistence.ts";
import { releaseFeatures } from "./release.ts";
import { readSchema } from "./schema.ts";

/** Removes every row from `runDir`, so that the next start is a boot. No agent may be serving. */
export function eraseRunDir(config: Config): void {
  removeIfPresent(config.databaseFile);
  journalFiles(config.runDir).remove();
  new SavedLan(config.runDir).remove();
  removeRowCopies(config);
}

/** `runDir` goes first, so that no rollback or restart can bring a row back. Returns warnings. */
export async function eraseEverything(config: Config): Promise<string[]> {
  eraseRunDir(config);
  await whenUnlocked(() => {
    eraseStore(rowStoreAt(config.stateDir)); // Even a folder in its place.
    eraseAllStores(config.stateDir);
  });
  return await releaseFeatures(config.runDir);
}

/**
 * Calls `boot` until it works, and returns warnings. A router must stay reachable, so the schema
 * that it was serving stands in for a broken one, and a broken seed is left out.
 */
export async function bootAfterReset(
  config: Config,
  served: Schema,
  boot: (config: Config) => Promise<void>,
): Promise<string[]> {
  const warnings: string[] = [];
  const warn = (consequence: string, error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    warnings.push(`${consequence}, and the next boot will fail: ${messageOf(error)}`);
  };
  const standIn = `${config.runDir}/reset.ovsschema`;
  try {
    await readSchema(config).catch((error) => {
      warn("the agent keeps the schema that it had", error);
      replaceFile(standIn, stringifyJson(schemaToJson(served)));
      config = { ...config, schema: standIn };
    });
    await boot(config).catch((error) => {
      if (config.seed === undefined) throw error;
      warn("the database is without the seed's rows", error);
      return boot({ ...config, seed: undefined });
    });
  } finally {
    removeIfPresent(standIn);
  }
  return warnings;
}
