import assert from "node:assert/strict";
import { ROOT } from "../support/needs.ts";
import { testOnBothServers } from "./support.ts";

testOnBothServers("ovsh lists tables and columns, and explains an empty string", async (test) => {
  const { ovsh, out } = test;
  const rule = ["Openflow_Config", "bridge:=br0", "token:=all", "action:=drop"];
  const refused = await ovsh("i", ...rule, "rule:=");
  assert.equal(refused.code, 1);
  assert.match(refused.stderr, /Openflow_Config.rule is optional.*leave the column out/);
  assert.match((await ovsh("s", "Openflow_Config", "-w", "rule==")).stderr, /rule==\["set",\[]]/);
  assert.doesNotMatch((await ovsh("i", "Openflow_Tag", "name:=")).stderr, /optional/);
  await out("i", ...rule);
  await out("i", ...rule, 'rule::["set",[]]');

  assert.match(await out("tables"), /^\| Openflow_Config +\| 2 +\|$/m);
  assert.match(await out("-r", "tables"), /^WAN_Config 0$/m);
  const tables = JSON.parse(await out("-j", "tables"));
  assert.equal(tables.find(({ table }) => table === "Openflow_Config").rows, 2);

  const types = async (table) => (await out("-r", "columns", table)).split("\n");
  const lines = [
    ...await types("WAN_Config"),
    ...await types("Openflow_Tag"),
    ...await types("Openflow_State"),
  ];
  const expected = [
    "priority integer",
    "other_config map of string to string",
    "status optional string (error | success), ephemeral",
    "device_value set of at most 255 string (length 1 to 64)",
    "openflow_config optional uuid (weak, Openflow_Config)",
  ];
  for (const line of expected) assert(lines.includes(line), `${line} in ${lines}`);
  assert.match((await ovsh("columns", "WAN")).stderr, /did you mean "WAN_Config"/);
  assert.equal((await ovsh("tables", "WAN_Config")).code, 255);
}, { schemaPath: `${ROOT}/schemas/builtin.schema.json` });
