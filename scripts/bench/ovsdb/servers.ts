/** Starts the installed agent and Debian's ovsdb-server, each with its log in RAM. @module */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { print } from "../../../src/base/output.ts";
import type { JsonObject } from "../../../src/base/json/json.ts";
import { CHECKOUT, runTool, scratchFolder, spawnTool } from "../../build/task.ts";
import { LEASE_SCHEMA } from "./leases.ts";
import { LoadClient, Requests } from "./load_client.ts";

export interface RunningServer {
  readonly socket: string;
  readonly pid: number;
  /** The time from exec to the server's first reply. */
  readonly startMs: number;
  stop(): Promise<void>;
}

const START_PATIENCE_MS = 30_000;

/** Installs the checkout as a user would, and returns the program's path. */
export async function installAgent(): Promise<string> {
  const prefix = scratchFolder();
  await runTool([Deno.execPath(), "run", "-A", `${CHECKOUT}/scripts/install.ts`, prefix]);
  return `${prefix}/bin/ovsagent`;
}

export function writeSchema(schema: JsonObject): string {
  const path = `${scratchFolder()}/bench.ovsschema`;
  Deno.writeTextFileSync(path, JSON.stringify(schema));
  return path;
}

/** The given schema, else OpenSync's from beside the checkout, else its lease table alone. */
export function chooseSchema(given: string | undefined): string {
  const path = resolve(given ?? `${CHECKOUT}/../shared/opensync/opensync.ovsschema`);
  const found = given !== undefined || existsSync(path);
  print(
    found ? `Schema: ${path}\n` : "Schema: one table only; give OpenSync's with --schema FILE\n",
  );
  return found ? path : writeSchema(LEASE_SCHEMA);
}

function start(folder: string, command: string[], env: Record<string, string>): RunningServer {
  const socket = `${folder}/db.sock`;
  const startedAt = performance.now();
  const child = spawnTool(command, { env, stdin: "null", stdout: "null" });
  const clearAway = () => {
    child.kill("SIGKILL");
    Deno.removeSync(folder, { recursive: true });
  };
  addEventListener("unload", clearAway);
  for (const nap = new Int32Array(new SharedArrayBuffer(4));; Atomics.wait(nap, 0, 0, 2)) {
    // Connecting over and over would take the processor from the start that is being timed.
    if (!existsSync(socket) && performance.now() - startedAt < START_PATIENCE_MS) continue;
    try {
      const client = new LoadClient(socket);
      client.run(new Requests(1, () => ["list_dbs", []]));
      client.close();
      break;
    } catch (error) {
      if (performance.now() - startedAt > START_PATIENCE_MS) throw error;
    }
  }
  const startMs = performance.now() - startedAt;
  const stop = async () => {
    removeEventListener("unload", clearAway);
    clearAway();
    await child.status;
  };
  return { socket, pid: child.pid, startMs, stop };
}

export function ramFolder(): string {
  return Deno.makeTempDirSync({ dir: "/dev/shm", prefix: "ovsagent-bench-" });
}

export function startAgent(
  program: string,
  schema: string | undefined,
  { limits = {}, env = {}, stateDir = "state", more = {} }: {
    limits?: JsonObject;
    /** Other keys of the configuration. */
    more?: JsonObject;
    env?: Record<string, string>;
    stateDir?: string;
  } = {},
): RunningServer {
  const folder = ramFolder();
  const config = `${folder}/ovsagent.jsonc`;
  const settings = { runDir: ".", stateDir, schema, limits, logLevel: "warn", ...more };
  Deno.writeTextFileSync(config, JSON.stringify(settings));
  return start(folder, [program, "serve"], { ...env, OVSAGENT_CONFIG: config });
}

export async function startOvsdbServer(schema: string): Promise<RunningServer> {
  const folder = ramFolder();
  const file = `${folder}/conf.db`;
  const env = { OVS_RUNDIR: folder };
  await runTool(["ovsdb-tool", "create", file, schema], { env });
  return start(folder, ["ovsdb-server", file, `--remote=punix:${folder}/db.sock`, "-voff"], env);
}

/** Serves an existing file. `program` is Debian's ovsdb-server, or ours. */
export function serveFile(
  program: string[],
  file: string,
  env: Record<string, string> = {},
): RunningServer {
  const folder = ramFolder();
  const command = [...program, file, `--remote=punix:${folder}/db.sock`, "-voff"];
  return start(folder, command, { ...env, OVS_RUNDIR: folder });
}

/** Anonymous memory and the whole resident set, in MiB. */
export function memoryOf(pid: number): { anonymous: number; resident: number } {
  const status = Deno.readTextFileSync(`/proc/${pid}/status`);
  const field = (name: string) => Number(new RegExp(`${name}:\\s*(\\d+)`).exec(status)![1]) / 1024;
  return { anonymous: field("RssAnon"), resident: field("VmRSS") };
}

/** The processor time of all the threads of a process, in ms. */
export function cpuMsOf(pid: number): number {
  let nanoseconds = 0;
  for (const { name } of Deno.readDirSync(`/proc/${pid}/task`)) {
    nanoseconds += parseInt(Deno.readTextFileSync(`/proc/${pid}/task/${name}/schedstat`));
  }
  return nanoseconds / 1e6;
}
