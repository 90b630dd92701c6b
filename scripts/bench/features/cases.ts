/** The work that is timed. Each case leaves the agent with about the rows that it found. @module */
import { setTimeout as sleep } from "node:timers/promises";
import type { Json, JsonObject } from "../../../src/base/json/json.ts";
import { DATABASE, transact } from "../ovsdb/leases.ts";
import { Caller, type Request } from "../survey/caller.ts";
import { range, repeat } from "../survey/trial.ts";
import { type FilledAgent, insertRule, insertSetting } from "./agent.ts";

/** Resolves to milliseconds. */
type Case = (agent: FilledAgent) => Promise<number>;

const ROWS_PER_MONITOR = 25;
/** The agent opens a new remote well within this time. */
const LISTENING_MS = 500;

const rule = (n: number) => ({ table: "Openflow_Config", where: [["token", "==", `r${n}`]] });
const setting = (n: number) => ({ table: "Node_Config", where: [["key", "==", `k${n}`]] });
const watching = (n: number) => ({ Node_Config: [{ where: setting(n).where }] });
const command = (...args: string[]): Case => (agent) => agent.timeCommand(...args);

function editSetting(n: number): JsonObject {
  return { op: "update", ...setting(n), row: { value: crypto.randomUUID() } };
}

function editRule(n: number): JsonObject {
  return { op: "update", ...rule(n), row: { priority: Math.floor(200 * Math.random()) } };
}

function ask(agent: FilledAgent, name: string, args: JsonObject = {}): Promise<Json> {
  return agent.caller.call(["ovsagent", [name, args]]);
}

/** Times `measure` while a checkpoint is open. */
function underCheckpoint(measure: Case): Case {
  return async (agent) => {
    await agent.run("checkpoint");
    const ms = await measure(agent);
    await agent.run("confirm");
    return ms;
  };
}

function rollbackOf(operation: JsonObject): Case {
  return async (agent) => {
    await agent.run("checkpoint");
    await agent.transact(operation);
    return await agent.timeCommand("rollback");
  };
}

function withMonitors(measure: (agent: FilledAgent, watcher: Caller) => Promise<number>): Case {
  return async (agent) => {
    using watcher = await Caller.open(agent.server);
    await repeat(
      agent.size / ROWS_PER_MONITOR,
      (n) => watcher.call(["monitor_cond", [DATABASE, n, watching(n)]]),
    );
    return await measure(agent, watcher);
  };
}

/** Times a client of a role that may read the settings, among a tenth as many roles as rows. */
function withRole(request: (i: number) => Request): Case {
  return async (agent) => {
    const socket = `${agent.folder}/role.sock`;
    const permissions = ["map", [["Node_Config", ["named-uuid", "permission"]]]];
    const insert = (table: string, row: JsonObject) => ({ op: "insert", table, row });
    const listOn = (manager_options: Json) => (
      { op: "update", table: "Open_vSwitch", where: [], row: { manager_options } }
    );
    await agent.transact(
      { ...insert("RBAC_Permission", { table: "Node_Config" }), "uuid-name": "permission" },
      ...range(agent.size / 10, (n) => insert("RBAC_Role", { name: `role${n}`, permissions })),
      { ...insert("Manager", { target: `punix:${socket}`, role: "role7" }), "uuid-name": "m" },
      listOn(["named-uuid", "m"]),
    );
    await sleep(LISTENING_MS);
    using caller = await Caller.open({ socket });
    const ms = await agent.timeCalls((i) => caller.call(request(i)));
    await agent.transact(listOn(["set", []]), { op: "delete", table: "RBAC_Role", where: [] });
    return ms;
  };
}

function addKeys(from: number, count: number): JsonObject {
  const pairs = range(count, (n) => [`key${from + n}`, "value"]);
  const mutations = [["external_ids", "insert", ["map", pairs]]];
  return { op: "mutate", table: "Open_vSwitch", where: [], mutations };
}

export const CASES: Record<string, Case> = {
  "edit a stored row": (agent) => agent.timeOperation(editSetting),
  "insert and delete a stored row": (agent) =>
    agent.timeCalls(async () => {
      await agent.transact(insertSetting(agent.size));
      await agent.transact({ op: "delete", ...setting(agent.size) });
    }),
  "edit a rule": (agent) => agent.timeOperation(editRule),
  "add a rule": (agent) => agent.timeOperation((i) => insertRule(agent.size + i)),
  "edit a rule, then ask for status": (agent) =>
    agent.timeCalls((i) => agent.transact(editRule(i)).then(() => ask(agent, "status"))),
  "edit a tag that no rule uses": (agent) =>
    agent.timeOperation((i) => ({
      op: "update",
      table: "Openflow_Tag",
      where: [["name", "==", "group41"]],
      row: { cloud_value: `10.1.0.${i}` },
    })),
  "status": (agent) => agent.timeCalls(() => ask(agent, "status")),
  "history": (agent) => agent.timeCalls(() => ask(agent, "history")),
  "trace a packet": (agent) =>
    agent.timeCalls(() => ask(agent, "trace", { bridge: "br0", packet: "in_port=1,udp" })),
  "a page of 50 rules": (agent) => agent.timeCalls(() => ask(agent, "rules", { limit: 50 })),
  "edit a row under many monitors": withMonitors((agent) => agent.timeOperation(editSetting)),
  "change one of many monitors": withMonitors((agent, watcher) =>
    agent.timeCalls((i) => watcher.call(["monitor_cond_change", [0, 0, watching(i)]]))
  ),
  "start and cancel one more monitor": withMonitors((agent, watcher) =>
    agent.timeCalls(async (i) => {
      await watcher.call(["monitor_cond", [DATABASE, "more", watching(i)]]);
      await watcher.call(["monitor_cancel", ["more"]]);
    })
  ),
  "edit a tenth of the rows under many monitors": withMonitors((agent) =>
    agent.timeCalls(() => agent.transact(...range(agent.size / 10, editSetting)))
  ),
  "select a row, with a role": withRole((i) => transact({ op: "select", ...setting(i) })),
  "add a key to a large map": async (agent) => {
    await agent.transact(addKeys(0, agent.size));
    return await agent.timeOperation((i) => addKeys(agent.size + i, 1));
  },
  "checkpoint": async (agent) => {
    const ms = await agent.timeCommand("checkpoint");
    return ms + await agent.timeCommand("confirm");
  },
  "edit a row under a checkpoint": underCheckpoint((agent) => agent.timeOperation(editSetting)),
  "edit a rule under a checkpoint": underCheckpoint((agent) => agent.timeOperation(editRule)),
  "rollback of one row": rollbackOf({ op: "delete", ...setting(1) }),
  "rollback of all rules": rollbackOf({ op: "delete", ...rule(0), where: [] }),
  "psm list": command("psm", "list"),
  "psm export": (agent) => agent.timeCommand("psm", "export", `${agent.folder}/first.json`),
  "psm import --replace": async (agent) => {
    await agent.run("psm", "export", `${agent.folder}/rows.json`);
    return await agent.timeCommand("psm", "import", "--replace", `${agent.folder}/rows.json`);
  },
  "ovsh select of one row": command("ovsh", "s", "Node_Config", "-w", "key==k7"),
  "ovsh select of all rules": command("ovsh", "s", "Openflow_Config"),
  "ovsh tables": command("ovsh", "tables"),
  "flow dump": command("flow", "dump"),
};
