// What `ovsagent types` prints, under the real type checker.
import assert from "node:assert/strict";
import { needs, OPENSYNC_SCHEMA, ROOT, testWith } from "../support/needs.ts";
import { mustRun, OVSAGENT, run, tempFolder } from "../support/processes.ts";

/** The checker also fails for each of these that is no error. */
const refused = (lines) => lines.map((line) => `// @ts-expect-error\n${line}`).join("\n");

const MANAGER = `
import { connect, listen, type Row } from "ovsagent/client";
import type { Schema } from "./opensync.ts";
import type { Schema as Odd } from "./odd.ts";

const db = await connect<Schema>();
const leases = await db.watch("DHCP_leased_IP");
leases.onChange(({ before, after }) => console.log(before?.hwaddr.length, after?._uuid.length));
const wans = await db.watch("WAN_Config", { columns: ["type"], where: [["priority", ">", 1]] });
const [wan] = wans.rows.values();
const kind: "dhcp" | "pppoe" | "static_ipv4" | "vlan" = wan.type;
const [whole]: Row<Schema["WAN_Config"]>[] = await db.select("WAN_Config");
const note: string | undefined = whole.other_config.get("note");
const count: number = (await db.transact((tx) => tx.delete("Node_State", { module: "a" }))).count;
await db.transact(async (tx) => {
  const manager = tx.insert("Manager", { target: "ptcp:1", max_backoff: 2n ** 60n });
  const ssl = tx.insert("SSL", {});
  tx.update("Open_vSwitch", {}, { manager_options: [manager, whole._uuid], ssl });
  tx.update("WAN_Config", { _uuid: wan._uuid }, { enable: false, status: undefined });
  tx.mutate("WAN_Config", [], [["priority", "+=", 1], ["other_config", "delete", ["a"]]]);
  tx.mutate("Openflow_Tag", [["device_value", "includes", ["a"]]], [["cloud_value", "insert", []]]);
  const [tag] = await tx.read("Openflow_Tag", {}, ["name"]);
  ${
  refused([
    'tx.insert("WAN_Konfig", {});',
    'tx.insert("WAN_Config", { enabled: true });',
    'tx.insert("WAN_Config", { priority: "1" });',
    'tx.insert("WAN_Config", { type: "static" });',
    'tx.insert("WAN_Config", { other_config: { a: "b" } });',
    'tx.insert("Openflow_Tag", { device_value: "a" });',
    'tx.insert("Openflow_Tag", { name: manager });',
    'tx.update("Open_vSwitch", {}, { ssl: manager });',
    'tx.update("WAN_Config", { kind: "dhcp" }, {});',
    'tx.update("WAN_Config", { type: "dchp" }, {});',
    'tx.delete("WAN_Config", [["type", "<", "dhcp"]]);',
    'tx.delete("WAN_Config", [["priority", "==", true]]);',
    'tx.mutate("WAN_Config", {}, [["type", "+=", 1]]);',
    "tag.device_value;",
  ])
}
});
${
  refused([
    'db.watch("Leases");',
    'db.watch("WAN_Config", { columns: ["kind"] });',
    "wan.priority;",
    "whole.status.length;",
    'whole.type === "static";',
    "whole.enable = true;",
    'listen<Schema>("ptcp:1", (router) => router.select("Leases"));',
  ])
}

const odd = await connect<Odd>();
await odd.upsert("class", { readonly: '"; throw 1; /*\\n\\u2028\${x}' }, { new: 4611686018427387904n });
${refused(['odd.upsert("class", { readonly: "other" }, {});'])}

const untyped = await connect();
await untyped.transact((tx) => {
  const row = tx.insert("A", { a: 1, b: ["x"], c: new Map([["k", 1n]]), d: undefined });
  tx.mutate("B", [["n", "<", 1]], [["refs", "insert", [row]], ["n", "+=", 1]]);
  tx.update("B", { _uuid: row, a: 1 }, { ref: row });
});
`;

const ODD_SCHEMA = String.raw`{"name": "Odd", "tables": {"class": {"columns": {
  "readonly": {"type": {"key": {"type": "string", "enum": "\"; throw 1; /*\n\u2028$` +
  String.raw`{x}"}}},
  "new": {"type": {"key": {"type": "integer", "enum": ["set", [-1, 4611686018427387904]]}}}
}}}}`;

testWith(
  [needs.shared()],
  "a wrong table, column, value or enum member fails the check",
  async () => {
    using folder = tempFolder();
    const write = (name, text) => Deno.writeTextFileSync(`${folder.path}/${name}`, text);
    const types = (...args) =>
      mustRun([...OVSAGENT, `--config=${folder.path}/c`, "types", ...args]);
    write("c", "{}");
    write("odd.json", ODD_SCHEMA);
    write("odd.ts", await types(`${folder.path}/odd.json`));
    const opensync = await types(OPENSYNC_SCHEMA);
    assert.equal(opensync.match(/^ {2}"\w+": \{$/gm).length, 137);
    write("opensync.ts", opensync);
    write("manager.ts", MANAGER);
    // The examples must suit today's built-in schema.
    write("schema.ts", await types());
    const examples = ["allowance.ts", "quarantine.ts", "controller.ts"];
    for (const name of examples) write(name, Deno.readTextFileSync(`${ROOT}/examples/${name}`));
    const check = [
      Deno.execPath(),
      "check",
      `--config=${ROOT}/deno.json`,
      "manager.ts",
      ...examples,
    ];
    const { code, stderr } = await run(check, { cwd: folder.path, env: { NO_COLOR: "1" } });
    assert.equal(code, 0, stderr);
  },
);
