/** The database that the agent starts with: the one it had before it stopped, or else a seeded one. @module */
import { thisBoot } from "../base/boot.ts";
import { sha1Hex } from "../base/digest.ts";
import { messageOf, UserError } from "../base/errors.ts";
import { tryLockFolder } from "../base/file_lock.ts";
import { exists } from "../base/files.ts";
import { type Logger, silentLogger } from "../base/logger.ts";
import { journalFiles } from "../features/checkpoint/journal_files.ts";
import { StateFile } from "../features/checkpoint/state_file.ts";
import { RunFile } from "../base/run_file.ts";
import type { ChangeSet } from "../ovsdb/change_set.ts";
import { Database } from "../ovsdb/database.ts";
import { DatabaseFile, FileInUse } from "../ovsdb/database_file.ts";
import { parseSchema, type Schema, schemaText, schemaToJson } from "../ovsdb/schema.ts";
import { assemble } from "./assemble.ts";
import type { Config } from "./config.ts";
import { checkRemoteColumnsKept, checkRemoteLimitsKept } from "./remote_limits.ts";
import { type AdaptSchema, readSchema, schemaAdapter } from "./schema.ts";

export interface Startup {
  readonly database: Database;
  /** The database comes from the log in `runDir`, whose last record made `lastChanges`. */
  readonly resumed: boolean;
  readonly lastChanges: ChangeSet | undefined;
  /** Call after the restore, so that a log which exists always contains a restored database. */
  startLog(): DatabaseFile;
}

export async function startDatabase(config: Config, logger: Logger): Promise<Startup> {
  for (const line of config.loweredLimits) logger.warn(line);
  const adapt = await schemaAdapter(config);
  const schema = await readSchema(config, adapt);
  const startup = await resume(config, schema, adapt, logger) ?? await seed(config, schema, logger);
  startup.database.adaptSchema = (json) => {
    checkRemoteLimitsKept(startup.database, config.remotes, json);
    const adapted = adapt(json);
    checkRemoteColumnsKept(startup.database, config, parseSchema(adapted));
    return adapted;
  };
  startup.database.observe({ converted: () => conversionMarker(config, schema).write(true) });
  return startup;
}

/** Removes the log, so that the next start does not resume from it. */
export function discardDatabase({ runDir, databaseFile }: Config): void {
  if (!exists(databaseFile)) return;
  const unlock = tryLockFolder(runDir);
  if (unlock === undefined) throw new UserError(`an agent is using ${runDir}; stop it first`);
  try {
    Deno.removeSync(databaseFile);
  } finally {
    unlock();
  }
}

function digestOf(schema: Schema): string {
  return sha1Hex(schemaText(schema));
}

/**
 * This empty file says that a client has converted the database, so a restart must not convert it
 * back. Its name has the configured schema's digest, so a new `schema` still takes effect.
 */
function conversionMarker(config: Config, configured: Schema): RunFile<true> {
  const path = `${config.runDir}/converted-from-${digestOf(configured)}`;
  return new RunFile(path, { parse: () => true, stringify: () => "" });
}

function clearConversionMarkers({ runDir }: Config): void {
  for (const { name } of [...Deno.readDirSync(runDir)]) {
    if (/^converted-from-[\da-f]{40}$/.test(name)) Deno.removeSync(`${runDir}/${name}`);
  }
}

async function resume(
  config: Config,
  configured: Schema,
  adapt: AdaptSchema,
  logger: Logger,
): Promise<Startup | undefined> {
  const path = config.databaseFile;
  if (!exists(path)) return undefined;
  let opened: ReturnType<typeof DatabaseFile.open> | undefined;
  try {
    opened = DatabaseFile.open(path, logger);
    const { database, file } = opened;
    if (opened.fault && opened.goodBytes === opened.schemaBytes) {
      throw new UserError("no rows can be read");
    }
    const schema = await schemaToResume(config, configured, database.schema, adapt, logger);
    const sameSchema = schema === database.schema;
    if (!sameSchema) {
      const json = schemaToJson(schema);
      checkRemoteLimitsKept(database, config.remotes, json);
      database.convert(json);
      if (schema === configured) clearConversionMarkers(config);
      logger.info(`converted ${path} to the schema that the configuration needs`);
    }
    const lastChanges = sameSchema && !opened.fault ? opened.lastChanges : undefined;
    return { database, resumed: true, lastChanges, startLog: () => file };
  } catch (error) {
    if (error instanceof FileInUse) throw error;
    if (error instanceof CannotBoot) {
      opened?.file.close();
      throw error;
    }
    if (!(error instanceof UserError)) logger.bug("resuming from the log", error);
    opened?.file.close();
    // A router must come up. What has to last is on flash, so go on as after a reboot.
    Deno.renameSync(path, `${path}.unused`);
    logger.error(`cannot resume, so starting afresh; ${path}.unused is kept: ${messageOf(error)}`);
    return undefined;
  }
}

/**
 * Returns `logged` if the log needs no conversion. A schema to which a client has converted stays,
 * with what the features now need, unless the agent cannot start with it.
 */
async function schemaToResume(
  config: Config,
  configured: Schema,
  logged: Schema,
  adapt: AdaptSchema,
  logger: Logger,
): Promise<Schema> {
  if (digestOf(logged) === digestOf(configured)) return logged;
  let fault: unknown;
  if (conversionMarker(config, configured).exists) {
    try {
      const adapted = parseSchema(adapt(schemaToJson(logged)));
      await createFeatures(config, new Database(adapted));
      return digestOf(adapted) === digestOf(logged) ? logged : adapted;
    } catch (error) {
      fault = error;
    }
  }
  // A restart does not need the seed, but must not accept a schema with which no boot would work.
  try {
    await createFeatures(config, await seededDatabase(config, configured, silentLogger));
  } catch (cause) {
    throw cause instanceof UserError ? new CannotBoot(cause.message, 1, { cause }) : cause;
  }
  if (fault !== undefined) {
    logger.error(`a client's conversion is undone, since no start works: ${messageOf(fault)}`);
  }
  return configured;
}

/** The configuration is at fault, so the log stays as it is. */
class CannotBoot extends UserError {}

async function createFeatures(config: Config, database: Database): Promise<void> {
  await assemble(config, { database, resumed: false }, { logger: silentLogger });
}

async function seededDatabase(config: Config, schema: Schema, logger: Logger): Promise<Database> {
  if (config.seed === undefined) return new Database(schema, logger);
  return (await import("./seed.ts")).seededDatabase(config.seed, schema, logger);
}

async function seed(config: Config, schema: Schema, logger: Logger): Promise<Startup> {
  const database = await seededDatabase(config, schema, logger);
  const startLog = () => {
    clearConversionMarkers(config);
    // A checkpoint's files belong to one database.
    new StateFile(config.runDir, thisBoot).remove();
    journalFiles(config.runDir).remove();
    return DatabaseFile.create(config.databaseFile, database, { logger, mode: 0o600 });
  };
  return { database, resumed: false, lastChanges: undefined, startLog };
}
