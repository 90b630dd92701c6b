/** The running ovsdb-server: database files, remotes, the control socket and `--run`. @module */
import { serverCommands } from "../agent/control_commands.ts";
import type { Log } from "../agent/log.ts";
import { MemoryTrimmer } from "../agent/memory.ts";
import { UserError } from "../base/errors.ts";
import { onStopSignal } from "../base/signals.ts";
import { DatabaseFile } from "../ovsdb/database_file.ts";
import { command, type ControlCommand } from "../base/control_command.ts";
import { controlAcceptor } from "../server/control_socket.ts";
import type { Limits } from "../server/limits.ts";
import { prepareRemotes, type RemotesService } from "../server/remotes/service.ts";
import { Server } from "../server/server.ts";
import { listenUnix } from "../server/unix/listener.ts";
import { absoluteDatabasePath, type ServerOptions } from "./options.ts";
import { refuseIfRunning, writePidFile } from "./pid_file.ts";

class ServedFiles {
  readonly byName = new Map<string, DatabaseFile>();

  constructor(private readonly server: Server, private readonly log: Log) {}

  get rowBytes(): number {
    return [...this.byName.values()].reduce((sum, { database }) => sum + database.bytes, 0);
  }

  add(path: string): void {
    if ([...this.byName.values()].some((file) => file.path === path)) {
      throw new UserError(`${path}: already open`);
    }
    const { file } = DatabaseFile.open(path, this.log);
    try {
      this.server.addDatabase(file.database);
    } catch (cause) {
      file.close();
      throw new UserError(`${path}: ${(cause as UserError).message}`, 1, { cause });
    }
    this.byName.set(file.database.name, file);
  }

  remove(name: string): void {
    if (!this.server.databases.has(name)) throw new UserError(`no database named ${name}`);
    this.server.removeDatabase(name);
    this.byName.get(name)!.close();
    this.byName.delete(name);
  }
}

/** Resolves when the server has been told to stop, and has cleaned up. */
export async function serveFiles(
  options: ServerOptions,
  limits: Limits,
  log: Log,
  onReady: () => void,
): Promise<void> {
  const { runDir, pidFile, controlSocket } = options;
  const { promise: stopped, resolve: exit } = Promise.withResolvers<void>();
  onStopSignal(exit);
  const memory = new MemoryTrimmer(() => files.rowBytes);
  const server = new Server({ limits, logger: log, memory });
  const files: ServedFiles = new ServedFiles(server, log);
  const cleanUps = [() => memory.stop(), () => files.byName.forEach((file) => file.close())];
  try {
    if (pidFile !== undefined && !options.overwritePidFile) refuseIfRunning(pidFile);
    for (const path of options.databases) files.add(path);
    const remotes = prepareRemotes({ ...options, server, logger: log });
    // It is in RAM, and OpenSync starts the server before it makes the folder.
    if (controlSocket?.startsWith(`${runDir}/`)) Deno.mkdirSync(runDir, { recursive: true });
    if (pidFile !== undefined) cleanUps.push(writePidFile(pidFile));
    if (controlSocket !== undefined) {
      const commands = [
        ...serverCommands({ server, log, exit, files: () => files.byName.values() }),
        ...databaseCommands(files, remotes),
        ...remotes.commands,
      ];
      const control = listenUnix(controlSocket, controlAcceptor(commands, log), log);
      cleanUps.push(() => control.close());
    }
    cleanUps.push(() => remotes.stop());
    await remotes.refresh();
    memory.trim();
    onReady();
    const { run, detach } = options;
    await (run === undefined ? stopped : Promise.race([stopped, runCommand(run, detach)]));
  } finally {
    for (const cleanUp of cleanUps.reverse()) cleanUp();
  }
}

function databaseCommands(files: ServedFiles, remotes: RemotesService): ControlCommand[] {
  return [
    command("ovsdb-server/add-db", "DB", ([path]) => {
      files.add(absoluteDatabasePath(path, Deno.cwd()));
      return remotes.refresh();
    }),
    command("ovsdb-server/remove-db", "DB", ([name]) => {
      files.remove(name);
      return remotes.refresh();
    }),
  ];
}

async function runCommand(text: string, isDetached: boolean): Promise<void> {
  const stderr = isDetached ? "null" : "inherit";
  const shell = new Deno.Command("/bin/sh", { args: ["-c", text], stderr }).spawn();
  const { code, signal } = await shell.status;
  if (code === 0) return;
  const outcome = signal === null ? `exit status ${code}` : `killed by ${signal}`;
  throw new UserError(`${text}: child exited, ${outcome}`);
}
