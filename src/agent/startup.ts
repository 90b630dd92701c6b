/** The database that the agent starts with: the one it had before it stopped, or else a seeded one. @module */
import { sha1Hex } from "../base/digest.ts";
import { messageOf, reasonOf, UserError } from "../base/errors.ts";
import { exists } from "../base/files.ts";
import type { Logger } from "../base/logger.ts";
import type { Json } from "../json/json.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import { Database } from "../ovsdb/database.ts";
import { DatabaseFile, FileInUse } from "../ovsdb/database_file.ts";
import { parseSchema, type Schema, schemaText, schemaToJson } from "../ovsdb/schema.ts";
import { checkPersistConfig, withPersistColumns } from "../psm/schema.ts";
import type { Config } from "./config.ts";
import { readSchemaFile } from "./schema_file.ts";

export interface Startup {
  readonly database: Database;
  /** It comes from the log in `runDir`, whose last record made `lastChanges`. */
  readonly resumed: boolean;
  readonly lastChanges: ChangeSet | undefined;
  /** Call after the restore, so that a log which exists always holds a restored database. */
  startLog(): DatabaseFile;
}

export async function startDatabase(config: Config, logger: Logger): Promise<Startup> {
  const adapt = (json: Json) => withPersistColumns(json, config.persist);
  const schema = config.schema === undefined
    ? parseSchema(adapt((await import("./builtin_schema.ts")).BUILTIN_SCHEMA))
    : readSchemaFile(config.schema, adapt);
  checkPersistConfig(schema, config.persist, config.errorAt);
  const startup = resume(config, schema, logger) ?? await seed(config, schema, logger);
  startup.database.adaptSchema = adapt;
  return startup;
}

/** Tells a schema that a client converted to, which stays, from one that the operator replaced. */
function markerOf(config: Config, schema: Schema): string {
  return `${config.runDir}/schema-${sha1Hex(schemaText(schema))}`;
}

function placeMarker(config: Config, schema: Schema): void {
  try {
    for (const { name } of [...Deno.readDirSync(config.runDir)]) {
      if (/^schema-[\da-f]{40}$/.test(name)) Deno.removeSync(`${config.runDir}/${name}`);
    }
    Deno.writeTextFileSync(markerOf(config, schema), "");
  } catch (cause) {
    throw new UserError(`cannot write in ${config.runDir}: ${reasonOf(cause)}`, 1, { cause });
  }
}

function resume(config: Config, schema: Schema, logger: Logger): Startup | undefined {
  const path = config.databaseFile;
  if (!exists(path)) return undefined;
  let opened: ReturnType<typeof DatabaseFile.open> | undefined;
  try {
    const { database, file } = opened = DatabaseFile.open(path, logger);
    const sameSchema = exists(markerOf(config, schema));
    if (!sameSchema) {
      database.convert(schemaToJson(schema));
      placeMarker(config, schema);
      logger.info(`converted ${path} to the configured schema`);
    }
    const lastChanges = sameSchema && !opened.fault ? opened.lastChanges : undefined;
    return { database, resumed: true, lastChanges, startLog: () => file };
  } catch (error) {
    if (error instanceof FileInUse) throw error;
    opened?.file.close();
    // A router must come up. What has to last is on flash, so go on as after a reboot.
    Deno.renameSync(path, `${path}.unused`);
    logger.error(`cannot resume, so starting afresh; ${path}.unused is kept: ${messageOf(error)}`);
    return undefined;
  }
}

async function seed(config: Config, schema: Schema, logger: Logger): Promise<Startup> {
  const database = new Database(schema, logger);
  if (config.seed !== undefined) {
    (await import("./seed.ts")).applySeed(database, config.seed, logger);
  }
  const startLog = () => {
    placeMarker(config, schema);
    return DatabaseFile.create(config.databaseFile, database, { logger, mode: 0o600 });
  };
  return { database, resumed: false, lastChanges: undefined, startLog };
}
