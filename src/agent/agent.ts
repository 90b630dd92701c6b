/** The one place that joins the parts. Clients are let in last, when all else is ready. @module */
import { messageOf, reasonOf, UserError } from "../base/errors.ts";
import { tryLockFolder, type Unlock } from "../base/file_lock.ts";
import { VERSION } from "../base/version.ts";
import type { Json } from "../json/json.ts";
import type { Database } from "../ovsdb/database.ts";
import type { DatabaseFile } from "../ovsdb/database_file.ts";
import { startPsm } from "../psm/service.ts";
import type { PsmStatus } from "../psm/status.ts";
import type { ControlCommand } from "../base/control_command.ts";
import { controlAcceptor } from "../server/control_socket.ts";
import { startRemotes } from "../server/remotes/service.ts";
import { Server } from "../server/server.ts";
import { listenUnix } from "../server/unix/listener.ts";
import type { Config } from "./config.ts";
import { serverCommands } from "./control_commands.ts";
import type { Log } from "./log.ts";
import { MemoryKeeper } from "./memory.ts";
import { startDatabase } from "./startup.ts";
import type { AgentStatus } from "./status.ts";

interface Service {
  readonly commands: ControlCommand[];
  status(): Json;
  stop(): void | Promise<void>;
}

export class Agent {
  /** What undoes each step of the start, in the order of the steps. */
  readonly #undoSteps: (() => void | Promise<void>)[] = [];
  readonly #services = new Map<"persistence" | "flows" | "remotes", Service>();

  private constructor(private readonly config: Config, private readonly log: Log) {}

  /** `exit` is called when the control socket asks for that. Throws a UserError. */
  static async start(config: Config, log: Log, exit: () => void): Promise<Agent> {
    const agent = new Agent(config, log);
    try {
      await agent.#start(exit);
    } catch (error) {
      await agent.stop();
      throw error;
    }
    return agent;
  }

  /** Closes the listeners first, so that no client reaches an agent that is half gone. */
  async stop(): Promise<void> {
    for (const undo of this.#undoSteps.splice(0).reverse()) await undo();
  }

  async #start(exit: () => void): Promise<void> {
    const { config, log: logger } = this, { runDir, stateDir } = config;
    this.#undoSteps.push(claimFolder(runDir));
    if (stateDir !== runDir) this.#claimStateDir();

    const { startLog, ...startup } = await startDatabase(config, logger), { database } = startup;
    const { persist } = config;
    this.#add("persistence", await startPsm({ ...startup, runDir, stateDir, persist, logger }));
    const file = startLog();
    this.#undoSteps.push(() => file.close());

    const memory = new MemoryKeeper(() => database.bytes);
    this.#undoSteps.push(() => memory.stop());
    const server = new Server({ limits: config.limits, logger, persists: true, memory });
    server.addDatabase(database);
    this.#undoSteps.push(() => server.disconnectAll());
    const { bridges, workers } = config;
    if (bridges.size > 0) {
      const { startFlows } = await import("../flow/service.ts");
      this.#add("flows", await startFlows({ database, bridges, workers, logger }));
    }
    const { remotes, tls } = config;
    this.#add("remotes", await startRemotes({ server, remotes, tls, logger, runDir }));

    const status = () => JSON.stringify(this.#status(server, database, file));
    const commands: ControlCommand[] = [
      { name: "status", usage: "", minArgs: 0, maxArgs: 0, run: status },
      ...serverCommands({ server, log: logger, exit, files: () => [file] }),
      ...[...this.#services.values()].flatMap((service) => service.commands),
    ];
    const control = listenUnix(config.controlSocket, controlAcceptor(commands, logger), logger);
    this.#undoSteps.push(() => control.close());
    memory.trim();
    const listener = listenUnix(config.socket, (stream) => server.accept(stream), logger);
    this.#undoSteps.push(() => listener.close());
  }

  #add(name: "persistence" | "flows" | "remotes", service: Service): void {
    this.#services.set(name, service);
    this.#undoSteps.push(() => service.stop());
  }

  /** Flash that is full or read-only must not keep the router from coming up. */
  #claimStateDir(): void {
    try {
      this.#undoSteps.push(claimFolder(this.config.stateDir));
    } catch (error) {
      if (error instanceof FolderInUse) throw error;
      this.log.error(messageOf(error));
    }
  }

  #status(server: Server, database: Database, file: DatabaseFile): AgentStatus {
    const filled = [...database.tables.values()].filter((table) => table.rows.size > 0);
    return {
      healthy: (this.#services.get("persistence")!.status() as PsmStatus).lastError === null,
      version: VERSION,
      pid: Deno.pid,
      uptimeSeconds: Math.floor(performance.now() / 1000),
      socket: this.config.socket,
      clients: { ...server.counts() },
      database: {
        name: database.name,
        schemaVersion: database.schema.version,
        rows: filled.reduce((rows, table) => rows + table.rows.size, 0),
        rowsByTable: Object.fromEntries(filled.map((table) => [table.name, table.rows.size])),
        bytes: database.bytes,
        maxBytes: database.maxBytes,
        logBytes: file.size,
      },
      ...Object.fromEntries([...this.#services].map(([name, service]) => [name, service.status()])),
    };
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
