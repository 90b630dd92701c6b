/** The installed agent's peak memory and time with rows that reach its limits. @module */
import assert from "node:assert/strict";
import { print } from "../../src/base/output.ts";
import { parseOptions } from "../../src/cli/command.ts";
import { type OvsdbClient, TransactionError } from "../../src/client/client.ts";
import { contact } from "../../src/psm/remote/connect.ts";
import type { JsonObject } from "../../src/json/json.ts";
import { onExit, runTool, scratchFolder, spawnTool } from "../build/task.ts";
import { tableRow } from "./ovsdb/figures.ts";
import { cpuMsOf, installAgent } from "./ovsdb/servers.ts";

const HELP = "Usage: deno task bench limits [--program FILE]\n";
const TABLE = "WAN_Config";
const WIDTHS = [58, 10, 10, 12];
const START_PATIENCE_MS = 60_000;

/** One agent after another on the same flash. */
class Router {
  readonly folder = Deno.makeTempDirSync({ dir: scratchFolder() });
  readonly #config = `${this.folder}/ovsagent.jsonc`;
  #child!: Deno.ChildProcess;
  #client!: OvsdbClient;
  #cpuMs = 0;
  #isRunning = false;

  constructor(private readonly program: string) {
    const config = { runDir: "run", stateDir: "state", logLevel: "error" };
    Deno.writeTextFileSync(this.#config, JSON.stringify(config));
    onExit(() => this.#isRunning && this.#child.kill("SIGKILL"));
  }

  async start(): Promise<Router> {
    this.#child = spawnTool([this.program, "--config", this.#config, "serve"], { stdout: "null" });
    this.#isRunning = true;
    this.#cpuMs = 0;
    this.#client = (await contact(`${this.folder}/run/db.sock`, START_PATIENCE_MS)).client;
    return this;
  }

  async stop(): Promise<void> {
    this.#client.close();
    this.#child.kill("SIGKILL");
    this.#isRunning = false;
    await this.#child.status;
  }

  async restart({ reboots }: { reboots: boolean }): Promise<void> {
    await this.stop();
    if (reboots) Deno.removeSync(`${this.folder}/run`, { recursive: true });
    await this.start();
  }

  async transact(operation: JsonObject): Promise<void> {
    await this.#client.transact("Open_vSwitch", [{ table: TABLE, ...operation }]);
  }

  psm(...args: string[]): Promise<string> {
    return runTool([this.program, "--config", this.#config, "psm", ...args]);
  }

  /** Inserts rows until one is refused, and gives their number. */
  async fill(value: string): Promise<number> {
    for (let count = 0;; count++) {
      try {
        await this.transact({ op: "insert", row: wanRow(count, [["note", value]]) });
      } catch (error) {
        if (error instanceof TransactionError) return count;
        throw error;
      }
    }
  }

  /** The agent's processor time since the last call, and the most that it has had resident. */
  measure(): { cpuMs: number; peakMiB: number } {
    const { pid } = this.#child;
    const earlierMs = this.#cpuMs;
    this.#cpuMs = cpuMsOf(pid);
    const peakKiB = /VmHWM:\s*(\d+)/.exec(Deno.readTextFileSync(`/proc/${pid}/status`))![1];
    return { cpuMs: this.#cpuMs - earlierMs, peakMiB: Number(peakKiB) / 1024 };
  }
}

function wanRow(priority: number, pairs: string[][], os_persist = true): JsonObject {
  return { type: "dhcp", priority, os_persist, other_config: ["map", pairs] };
}

type Report = (name: string, router: Router) => void;

async function fullStore(
  router: Router,
  kind: string,
  value: string,
  report: Report,
): Promise<void> {
  const count = await router.fill(value);
  await router.restart({ reboots: true });
  report(`boot with a full store: ${count} ${kind} rows`, router);
  await router.transact({ op: "update", where: [], row: { enable: true } });
  report("  then update them all at once", router);
  await router.restart({ reboots: true });
  router.measure();
  // Not quite all, so that the file is nearly twice its live records, and not yet pruned.
  for (let priority = 0; priority < Math.floor(0.95 * count); priority++) {
    const where = [["priority", "==", priority]];
    await router.transact({ op: "update", where, row: { priority: count + priority } });
  }
  report("  or update 95 % of them, one by one", router);
  await router.restart({ reboots: true });
  report("  boot with the old values still in the file", router);
  await router.transact({ op: "update", where: [], row: { enable: true, type: "vlan" } });
  report("  then update them all at once", router);
  await router.restart({ reboots: false });
  report("  restart", router);
  assert.equal(JSON.parse(await router.psm("list", "--json")).length, count);
  const saved = `${router.folder}/saved.json`;
  await router.psm("export", saved);
  await router.transact({ op: "update", where: [], row: { type: "dhcp" } });
  router.measure();
  assert.equal(await router.psm("import", "--replace", saved), `imported ${count} rows\n`);
  report("  import in place of them all", router);
  await router.stop();
}

async function editedMap(router: Router, report: Report): Promise<void> {
  const [keys, edits, step] = [100_000, 600, 20_000];
  const mutate = (...mutations: unknown[]) =>
    router.transact({ op: "mutate", where: [], mutations } as JsonObject);
  await router.transact({ op: "insert", row: wanRow(0, [], false) });
  for (let first = 0; first < keys; first += step) {
    const pairs = Array.from({ length: step }, (_, i) => [`key${first + i}`, "old"]);
    await mutate(["other_config", "insert", ["map", pairs]]);
  }
  for (let edit = 0; edit < edits; edit++) {
    const key = `key${edit * 151}`;
    await mutate(["other_config", "delete", key], ["other_config", "insert", ["map", [[
      key,
      "new",
    ]]]]);
  }
  await router.restart({ reboots: false });
  report(`restart after ${edits} edits to a map of ${keys} keys`, router);
  await router.stop();
}

export async function run(args: string[]): Promise<void> {
  const { values } = parseOptions(args, { program: { type: "string" }, help: { type: "boolean" } });
  if (values.help) return print(HELP);
  const program = values.program ?? await installAgent();
  const start = () => new Router(program).start();

  const empty = await start();
  const emptyStart = empty.measure();
  await empty.stop();
  print(tableRow(["", "CPU ms", "x start", "peak MiB"], WIDTHS));
  const printRow = (name: string, { cpuMs, peakMiB }: typeof emptyStart) => {
    const ratio = (cpuMs / emptyStart.cpuMs).toFixed(1);
    print(tableRow([name, cpuMs.toFixed(0), ratio, peakMiB.toFixed(0)], WIDTHS));
  };
  const report: Report = (name, router) => printRow(name, router.measure());
  printRow("start with no rows", emptyStart);
  await fullStore(await start(), "non-ASCII", "é".repeat(2000), report);
  await fullStore(await start(), "1 MB", "x".repeat(1_000_000), report);
  await editedMap(await start(), report);
}
