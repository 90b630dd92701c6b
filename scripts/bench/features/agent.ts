/** An agent with rules, tags and other persistent rows, and the ways to time work on it. @module */
import type { JsonObject } from "../../../src/base/json/json.ts";
import { CHECKOUT, runTool } from "../../build/task.ts";
import { transact } from "../ovsdb/leases.ts";
import { type RunningServer, startAgent } from "../ovsdb/servers.ts";
import { SETTINGS, tag } from "../rules/cases.ts";
import { Caller } from "../survey/caller.ts";
import { commandMs, range, serverUsEach } from "../survey/trial.ts";

const REPEATS = 20;
const ROWS_PER_TAG = 10;

export function insertRule(n: number): JsonObject {
  const source = n % 4 === 0 ? `\${group${n % 40}}` : `172.16.${n >> 8}.${n & 255}`;
  const rule = `in_port=${1 + n % 2},udp,nw_src=${source},tp_dst=${n}`;
  const action = `mod_nw_tos:32,output:${2 - n % 2}`;
  const row = { bridge: "br0", token: `r${n}`, priority: n % 200, rule, action, os_persist: true };
  return { op: "insert", table: "Openflow_Config", row };
}

export function insertSetting(n: number): JsonObject {
  const row = { module: `m${n % 7}`, key: `k${n}`, value: `välue ${n}`, os_persist: true };
  return { op: "insert", table: "Node_Config", row };
}

export class FilledAgent implements AsyncDisposable {
  private constructor(
    private readonly program: string,
    readonly size: number,
    readonly server: RunningServer,
    readonly caller: Caller,
  ) {}

  /** It has `size` rules, as many settings, and a tenth as many tags. */
  static async start(program: string, size: number): Promise<FilledAgent> {
    const remotes = ["db:Open_vSwitch,Open_vSwitch,manager_options"];
    const more = { ...SETTINGS, remotes, logLevel: "error" };
    const server = startAgent(program, `${CHECKOUT}/schemas/builtin.schema.json`, { more });
    const agent = new FilledAgent(program, size, server, await Caller.open(server));
    const tags = range(size / ROWS_PER_TAG, (n) => tag(`group${n}`, ["10.0.0.1", "10.0.0.2"]));
    await agent.transact({ op: "insert", table: "Open_vSwitch", row: {} }, ...tags.flat());
    await agent.transact(...range(size, insertRule));
    await agent.transact(...range(size, insertSetting));
    return agent;
  }

  get folder(): string {
    return this.server.socket.replace(/\/[^/]*$/, "");
  }

  transact(...operations: JsonObject[]): Promise<unknown> {
    return this.caller.call(transact(...operations));
  }

  run(...args: string[]): Promise<string> {
    return runTool([this.program, "--config", `${this.folder}/ovsagent.jsonc`, ...args]);
  }

  /** The time of the agent and of the command. */
  timeCommand(...args: string[]): Promise<number> {
    return commandMs(() => this.run(...args), this.server);
  }

  /** The agent's time for each of a few calls, after one that is not timed. */
  async timeCalls(call: (i: number) => Promise<unknown>): Promise<number> {
    await call(REPEATS);
    return await serverUsEach(this.server, REPEATS, call) / 1000;
  }

  timeOperation(operationOf: (i: number) => JsonObject): Promise<number> {
    return this.timeCalls((i) => this.transact(operationOf(i)));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.caller[Symbol.dispose]();
    await this.server.stop();
  }
}
