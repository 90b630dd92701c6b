/** The running agent: its start, in which clients are let in last, and its status. @module */
import { CleanupStack } from "../base/cleanup.ts";
import { command } from "../base/control_command.ts";
import { messageOf, reasonOf, UserError } from "../base/errors.ts";
import { tryLockFolder, type Unlock } from "../base/file_lock.ts";
import { realLocation } from "../base/files.ts";
import { VERSION } from "../base/version.ts";
import type { Problem } from "../manager/manager.ts";
import { PlainDatabase } from "../manager/plain_database.ts";
import { AGENT_STORE_NAME, storeFolder } from "../osps/stores.ts";
import { AGENT } from "../ovsdb/change_set.ts";
import type { DatabaseFile } from "../ovsdb/database_file.ts";
import { OvsdbError } from "../ovsdb/error.ts";
import type { Schema } from "../ovsdb/schema.ts";
import { aliasFile } from "../psm/aliases.ts";
import { UndoableStore } from "../psm/format/undoable_store.ts";
import { controlAcceptor } from "../server/control_socket.ts";
import { serverCommands } from "../server/daemon/control_commands.ts";
import type { Log } from "../server/daemon/log.ts";
import { MemoryTrimmer } from "../server/daemon/memory.ts";
import { keepListening } from "../server/sockets/lasting_listener.ts";
import { assemble } from "./assemble.ts";
import type { Config } from "./config.ts";
import { doctorCommand } from "./doctor/command.ts";
import type { Router, RunningAgent } from "./doctor/router.ts";
import type { AgentParts } from "./parts.ts";
import { checkPaths } from "./paths.ts";
import { removeRowCopies, startPersistence } from "./persistence.ts";
import { inPlainWords } from "./plain_problems.ts";
import { startDatabase, type Startup } from "./startup.ts";
import { type AgentStatus, renderStatus, statusCommand } from "./status.ts";
import { serveUbusObject } from "./ubus_object.ts";

export class Agent {
  /** The locks on the folders, which outlast a reset. */
  readonly #locks = new CleanupStack();
  readonly #cleanups = new CleanupStack();
  #resetting: Promise<string> | undefined;
  #logFile: DatabaseFile | undefined;
  #whyNoLog: string | undefined;

  private constructor(
    private readonly config: Config,
    private readonly log: Log,
    private readonly exit: () => void,
  ) {}

  /** `exit` is called when the control socket asks for that. Throws a UserError. */
  static async start(config: Config, log: Log, exit: () => void): Promise<Agent> {
    const agent = new Agent(config, log, exit);
    try {
      agent.#claimFolders();
      await agent.#start(config);
    } catch (error) {
      await agent.stop();
      throw error;
    }
    return agent;
  }

  /** Closes the listeners first, so that no client reaches an agent that is half gone. */
  async stop(): Promise<void> {
    await this.#resetting?.catch(() => {});
    try {
      await this.#cleanups.run();
    } finally {
      await this.#locks.run();
    }
  }

  #claimFolders(): void {
    const { runDir, stateDir } = this.config;
    checkPaths(this.config);
    this.#locks.push(claimFolder(runDir));
    if (realLocation(stateDir) !== realLocation(runDir)) this.#claimStateDir();
  }

  async #start(config: Config): Promise<void> {
    const { log: logger } = this;
    const { runDir, stateDir } = config;
    this.#logFile = this.#whyNoLog = undefined;
    const startup = await startDatabase(config, logger);
    const { database } = startup;
    const memory = new MemoryTrimmer(() => database.bytes);
    this.#cleanups.push(() => memory.stop());
    const store = new UndoableStore(storeFolder(stateDir, { preserved: true }), AGENT_STORE_NAME);
    const ownProblems = () => this.#ownProblems();
    const parts = await assemble(config, startup, { logger, store, memory, ownProblems });
    const { server, host, bus, commands } = parts;

    await startPersistence(config, startup, host, {
      store,
      unsavedList: `${runDir}/psm-unsaved`,
      aliasStore: aliasFile(`${runDir}/psm-aliases`, logger),
      afterErase: () => {
        host.forget();
        removeRowCopies(config);
        this.#logFile?.compact();
      },
      logger,
    });
    this.#startLog(startup);
    server.addDatabase(database);
    const status = (isPlain?: boolean) =>
      this.#status(parts, parts.problems().map((it) => isPlain ? inPlainWords(it) : it));
    commands.add(statusCommand, () => ({ status }));
    commands.add(doctorCommand, () => this.#router(parts));
    this.#cleanups.push(() => server.disconnectAll());
    this.#cleanups.push(() => bus.close());
    this.#cleanups.push(() => host.stop());
    await host.start();

    this.#listenForCommands(parts);
    memory.noteActivity();
    const listener = keepListening(config.socket, (stream) => server.accept(stream), logger);
    this.#cleanups.push(() => listener.close());
    serveUbusObject(bus, commands);
  }

  /**
   * Stops, erases and starts again, so that no manager remembers anything. It starts again even if
   * the erase fails. Returns warnings, one to a line.
   */
  async #reset(served: Schema): Promise<string> {
    const { bootAfterReset, eraseEverything } = await import("./reset.ts");
    this.log.warn("factory reset: erasing every store, and starting afresh");
    const [erased] = await Promise.allSettled([
      this.#cleanups.run().finally(() => eraseEverything(this.config)),
    ]);
    let warnings: string[];
    try {
      warnings = await bootAfterReset(this.config, served, async (config) => {
        await this.#cleanups.run(); // An earlier attempt may have failed halfway.
        await this.#start(config);
      });
    } catch (error) {
      this.log.error(`cannot start after the reset: ${messageOf(error)}`);
      this.exit();
      throw error;
    }
    for (const warning of warnings) this.log.error(warning);
    if (erased.status === "rejected") throw erased.reason;
    return warnings.join("\n");
  }

  #listenForCommands(parts: AgentParts): void {
    const { config, log, exit } = this;
    const { server, host, commands } = parts;
    const storeFault = () => host.problems().find(({ kind }) => kind === "persist")?.text;
    const files = () => this.#logFile === undefined ? [] : [this.#logFile];
    const textCommands = [
      command("status", "", () => JSON.stringify(this.#status(parts))),
      // The agent renders the text, so that the tool need not load every feature's record.
      command("status/text", "", () => renderStatus(this.#status(parts))),
      command("reset", "", () =>
        this.#resetting ??= this.#reset(parts.database.schema)
          .finally(() => this.#resetting = undefined)),
      ...serverCommands({ server, log, exit, files, storeFault }),
      ...host.commands,
    ];
    const acceptor = controlAcceptor(textCommands, log, commands);
    const control = keepListening(config.controlSocket, acceptor, log);
    this.#cleanups.push(() => control.close());
  }

  /** Flash that is full or read-only must not keep the router from coming up. PSM reports it. */
  #claimStateDir(): void {
    try {
      this.#locks.push(claimFolder(this.config.stateDir));
    } catch (error) {
      if (error instanceof FolderInUse || !(error instanceof UserError)) throw error;
      this.log.error(error.message);
    }
  }

  /** If `runDir` is too small for the log, the agent serves without one: it would fail at every boot. */
  #startLog(startup: Startup): void {
    try {
      const file = startup.startLog();
      file.isDisposable = true;
      this.#logFile = file;
      this.#cleanups.push(() => file.close());
    } catch (error) {
      if (!(error instanceof OvsdbError)) throw error;
      this.#whyNoLog =
        `the database has no log, so a restart loses volatile rows: ${error.details}`;
      this.log.error(this.#whyNoLog);
    }
  }

  #status(parts: AgentParts, problems = parts.problems()): AgentStatus {
    const { database, server, host } = parts;
    const managers = host.status();
    const filled = [...database.tables.values()].filter((table) => table.rows.size > 0);
    return {
      healthy: problems.length === 0,
      problems: problems.map(({ text }) => text),
      problemKinds: [...new Set(problems.map(({ kind }) => kind))],
      version: VERSION,
      pid: Deno.pid,
      uptimeSeconds: Math.floor(performance.now() / 1000),
      socket: this.config.socket,
      clients: { ...server.counts() },
      loweredLimits: this.config.loweredLimits,
      database: {
        name: database.name,
        schemaVersion: database.schema.version,
        rows: filled.reduce((rows, table) => rows + table.rows.size, 0),
        rowsByTable: Object.fromEntries(filled.map((table) => [table.name, table.rows.size])),
        bytes: database.bytes,
        maxBytes: database.maxBytes,
        logBytes: this.#logFile?.size ?? 0,
      },
      ...managers,
    };
  }

  #router(parts: AgentParts): Router {
    const { bus, commands } = parts;
    const database = new PlainDatabase(parts.database, AGENT);
    const problems = parts.problems();
    const agent: RunningAgent = {
      status: this.#status(parts, problems),
      call: ({ name }, args = {}) => commands.call("control socket", [name, args]) as never,
    };
    return { root: "", config: this.config, bus, database, problems, agent };
  }

  #ownProblems(): Problem[] {
    const problems: Problem[] = [];
    const { count, lastPlace } = this.log.bugs;
    const text = `internal errors since the start: ${count}, the last in ${lastPlace}; see the log`;
    if (count > 0) problems.push({ kind: "bug", text });
    const logFault = this.#whyNoLog ?? this.#logFile?.fault;
    if (logFault !== undefined) problems.push({ kind: "log", text: logFault });
    return problems;
  }
}

class FolderInUse extends UserError {}

function claimFolder(path: string): Unlock {
  try {
    Deno.mkdirSync(path, { recursive: true, mode: 0o700 });
  } catch (cause) {
    throw new UserError(`cannot create ${path}: ${reasonOf(cause)}`, 1, { cause });
  }
  const unlock = tryLockFolder(path);
  if (unlock === undefined) throw new FolderInUse(`another agent is already using ${path}`);
  return unlock;
}
