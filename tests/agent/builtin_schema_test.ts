import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { needs, OPENSYNC_SCHEMA, ROOT, testWith } from "../support/needs.ts";
import { startOracle, tempFolder } from "../support/processes.ts";

const CONTROLLER_TABLES = ["Open_vSwitch", "Manager", "SSL"];
const SETTING_TABLES = ["IP_Port_Forward", "DHCP_reserved_IP"];
const RULE_TABLES = ["Openflow_Config", "Openflow_Tag", "Openflow_Local_Tag", "Openflow_Tag_Group"];

/** The tables as the real server spells them, so that equal types compare equal. */
async function canonicalTables(schemaPath) {
  using folder = tempFolder();
  await using server = await startOracle(folder.path, schemaPath);
  using client = await OvsdbClient.connect(server.socket);
  return (await client.getSchema("Open_vSwitch")).tables;
}

Deno.test("the built-in schema can persist controllers, WAN settings, rules, tags and roles", () => {
  const persistent = Object.keys(BUILTIN_SCHEMA.tables)
    .filter((name) => BUILTIN_SCHEMA.tables[name].columns.os_persist?.type === "boolean");
  assert.deepEqual(persistent, [
    ...CONTROLLER_TABLES,
    "WAN_Config",
    ...SETTING_TABLES,
    "Outranked_Rows",
    "Node_Config",
    ...RULE_TABLES,
    "Device_Config",
    "Device_Group",
    "RBAC_Role",
    "RBAC_Permission",
  ]);
});

testWith(
  [needs.shared(), needs.program("ovsdb-server")],
  "the built-in tables agree with OpenSync's",
  async () => {
    const ours = await canonicalTables(`${ROOT}/schemas/builtin.schema.json`);
    const theirs = await canonicalTables(OPENSYNC_SCHEMA);
    for (const name of Object.keys(theirs).filter((name) => name.startsWith("Openflow_"))) {
      assert(name in ours, name);
    }
    for (const name of [...CONTROLLER_TABLES, "Node_Config", ...RULE_TABLES]) {
      delete ours[name].columns.os_persist;
    }
    for (const name of SETTING_TABLES) {
      for (const added of ["status", "reason", "os_persist"]) delete ours[name].columns[added];
    }
    delete ours.Openflow_State.columns.reason;
    delete ours.Manager.columns.role;
    delete ours.Router_State;
    delete ours.Outranked_Rows;
    for (const name of ["Device_Config", "Device_Group", "Device_State"]) delete ours[name];
    delete ours.RBAC_Role;
    delete ours.RBAC_Permission;
    delete theirs.Manager.maxRows; // The agent can have several controllers.
    // The rest of this table belongs to ovs-vswitchd.
    const { columns } = theirs.Open_vSwitch;
    theirs.Open_vSwitch.columns = Object.fromEntries(
      Object.keys(ours.Open_vSwitch.columns).map((name) => [name, columns[name]]),
    );
    for (const [name, table] of Object.entries(ours)) assert.deepEqual(table, theirs[name], name);
  },
);
