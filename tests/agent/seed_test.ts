import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { applySeed } from "../../src/agent/seed.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { Database } from "../../src/ovsdb/database.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { needs, OPENSYNC_SCHEMA, ROOT, testWith } from "../support/needs.ts";
import { mustRun, startAgent, tempFolder } from "../support/processes.ts";
import { brokenVariants, harmlessVariants } from "../support/saved_files.ts";

const insert = (table, row, name) => ({ op: "insert", table, row, "uuid-name": name });
const OPERATIONS = [
  insert("Manager", { target: "ssl:192.0.2.1:443" }, "cloud"),
  insert("Open_vSwitch", { manager_options: ["named-uuid", "cloud"] }),
  insert("WAN_Config", { type: "pppoe", other_config: ["map", [["username", "é"]]] }),
];
const ROWS = { Open_vSwitch: 1, Manager: 1, WAN_Config: 1 };

/** Gives the row counts, the warnings, and any error, with `path` shortened to "seed". */
function seed(path, contents, schema = BUILTIN_SCHEMA) {
  if (contents !== undefined) writeFileSync(path, contents);
  const database = new Database(parseSchema(schema)), outcome = { warnings: [] };
  const warn = (message) => outcome.warnings.push(message.replace(path, "seed"));
  try {
    applySeed(database, path, { ...silentLogger, warn });
  } catch (error) {
    outcome.error = error.message.replace(path, "seed");
  }
  const filled = [...database.tables.values()].filter(({ rows }) => rows.size > 0);
  outcome.rows = Object.fromEntries(filled.map(({ name, rows }) => [name, rows.size]));
  return Object.defineProperty(outcome, "database", { value: database });
}

async function realDatabase(path, schemaPath, ...transactions) {
  await mustRun(["ovsdb-tool", "create", path, schemaPath]);
  for (const operations of transactions) {
    await mustRun([
      "ovsdb-tool",
      "transact",
      path,
      JSON.stringify(["Open_vSwitch", ...operations]),
    ]);
  }
  return path;
}

Deno.test("a list of operations seeds the same rows however it was saved, or names the cause", () => {
  using folder = tempFolder();
  const path = `${folder.path}/seed`, text = JSON.stringify(OPERATIONS, null, 2);
  const named = JSON.stringify(["Open_vSwitch", ...OPERATIONS]);
  for (const [name, variant] of Object.entries({ text, named, ...harmlessVariants(text) })) {
    const outcome = seed(path, variant);
    assert.deepEqual(outcome, { warnings: [], rows: ROWS }, name);
    const select = {
      op: "select",
      table: "WAN_Config",
      where: [],
      columns: ["type", "other_config"],
    };
    assert.deepEqual(outcome.database.transact([select]), [{ rows: [OPERATIONS[2].row] }], name);
  }
  for (const [name, [variant, message]] of Object.entries(brokenVariants(text))) {
    assert.match(seed(path, variant).error, message, name);
  }
});

Deno.test("a wrong operation is refused with its line, and seeds nothing", () => {
  using folder = tempFolder();
  const good = '["Open_vSwitch",\n{"op": "insert", "table": "Open_vSwitch", "row": {}},\n';
  const wan = '{"op": "insert", "table": "WAN_Config", "row": {"type": "dhcp",\n';
  const cases = {
    [`${wan}"priority": "1"}}`]: /^seed:4:1: syntax error: column priority of table WAN_Config: /,
    [`${wan}"priorty": 1}}`]: /^seed:4:1: unknown column: .*did you mean "priority"/,
    '{"op": "insert", "row": {},\n"table": "WAN_Confg"}': /^seed:4:1: .*did you mean "WAN_Config"/,
    '{"op": "insert",\n"rows": {}}': /^seed:4:1: .*did you mean "row"/,
    '{"op": "insert", "table": "Open_vSwitch", "row": {}}': /^seed:3:1: constraint violation: /,
    '{"op": "update", "table": "Open_vSwitch", "where": [], "row": {\n"ssl": ["named-uuid", "x"]}}':
      /^seed:4:1: referential integrity violation: /,
    "null": /^seed:3:1: syntax error: an operation must be an object/,
  };
  for (const [operation, message] of Object.entries(cases)) {
    const { error, rows } = seed(`${folder.path}/seed`, `${good}${operation}]`);
    assert.match(error, message);
    assert.deepEqual(rows, {});
  }
  assert.match(seed(`${folder.path}/seed`, "\n{}").error, /^seed:2:1: a seed must be a list/);
  assert.match(seed(`${folder.path}/seed`, '["OVN"]').error, /^seed:1:2: names database "OVN"/);
  assert.equal(seed(`${folder.path}/absent`).error, "seed: No such file or directory");
});

Deno.test("a seeded row that nothing keeps alive gets a warning", () => {
  using folder = tempFolder();
  const { warnings } = seed(`${folder.path}/seed`, `[\n${JSON.stringify(OPERATIONS[0])}]`);
  assert.match(warnings.join(), /^seed:2:1: this row is gone/);
});

testWith(
  [needs.program("ovsdb-tool"), needs.shared()],
  "a database file of another schema version seeds what fits",
  async () => {
    using folder = tempFolder();
    const path = await realDatabase(`${folder.path}/conf.db.bck`, OPENSYNC_SCHEMA, OPERATIONS, [
      insert("AWLAN_Node", { model: "demo" }),
      { op: "update", table: "Open_vSwitch", where: [], row: { iface_types: "system" } },
    ]);
    assert.deepEqual(seed(path), {
      rows: ROWS,
      warnings: ["seed: left out, as the schema lacks them: AWLAN_Node, Open_vSwitch.iface_types"],
    });
  },
);

testWith([needs.program("ovsdb-tool")], "a database file that cannot seed says why", async () => {
  using folder = tempFolder();
  const schemaPath = `${ROOT}/schemas/builtin.schema.json`;
  const late = [insert("WAN_Config", { type: "dhcp" })];
  const path = await realDatabase(`${folder.path}/db`, schemaPath, OPERATIONS, late);
  const text = Deno.readTextFileSync(path);
  assert.deepEqual(seed(path), { warnings: [], rows: { ...ROWS, WAN_Config: 2 } });

  const narrower = structuredClone(BUILTIN_SCHEMA);
  narrower.tables.WAN_Config.columns.type.type.key.enum = "dhcp";
  const misfit = seed(path, text, narrower);
  assert.match(misfit.error, /^seed: does not fit the schema: column type of table WAN_Config/);
  assert.deepEqual(misfit.rows, {});
  assert.match(
    seed(path, text, { ...BUILTIN_SCHEMA, name: "OVN" }).error,
    /holds database Open_vSwitch/,
  );
  assert.match(
    seed(path, text.replace("192.0.2.1", "192.0.2.2")).error,
    /^seed: damaged at byte \d+/,
  );
  assert.match(seed(path, text.replaceAll("\n", "\r\n")).error, /copy it as binary/);
  assert.match(seed(path, `\ufeff${text}`).error, /copy it as binary/);
  assert.match(seed(path, text.replace("JSON", "CLUSTER")).error, /clustered/);
  assert.deepEqual(seed(path, `${text}\n \n`).rows, { ...ROWS, WAN_Config: 2 });
  const torn = seed(path, text.slice(0, -1));
  assert.deepEqual(torn.rows, ROWS);
  assert.match(torn.warnings.join(), /the last record.* is incomplete/);
});

Deno.test("the agent serves the manual's example seed, and refuses to start on a wrong one", async () => {
  using folder = tempFolder();
  const manual = Deno.readTextFileSync(`${ROOT}/docs/configuration.md`);
  const example = /```jsonc\n(\[\n.*?)```/s.exec(manual)[1].replace(/ssl:[\d.:]+/, "");
  const config = { seed: "seed.jsonc" };
  Deno.writeTextFileSync(`${folder.path}/seed.jsonc`, example.replace('"enable"', '"enabled"'));
  await assert.rejects(
    startAgent(folder.path, config),
    /exited 1: .*seed\.jsonc:\d+:\d+: .*"enable"\?/,
  );
  Deno.writeTextFileSync(`${folder.path}/seed.jsonc`, example);
  await using agent = await startAgent(folder.path, config);
  assert.equal((await agent.cli("ovsh", "-r", "s", "WAN_Config", "type")).stdout, "dhcp\n");
});
