import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { Database } from "../../src/ovsdb/database.ts";
import { DatabaseFile } from "../../src/ovsdb/database_file.ts";
import { replayFile } from "../../src/ovsdb/log_replay.ts";
import { parseSchema } from "../../src/ovsdb/schema.ts";
import { tempFolder } from "../support/processes.ts";

Deno.test("small edits to a large map never pile up in the log, across restarts too", () => {
  using folder = tempFolder();
  const path = `${folder.path}/conf.db`, table = "WAN_Config";
  const database = new Database(parseSchema(BUILTIN_SCHEMA));
  const pairs = Array.from({ length: 20_000 }, (_, i) => [`key${i}`, "old"]);
  database.transact([{ op: "insert", table, row: { type: "dhcp", other_config: ["map", pairs] } }]);
  DatabaseFile.create(path, database).close();
  for (let edit = 0; edit < 450;) {
    const { database, file } = DatabaseFile.open(path);
    for (const last = edit + 150; edit < last; edit++) {
      const mutations = [
        ["other_config", "delete", `key${edit}`],
        ["other_config", "insert", ["map", [[`key${edit}`, "new"]]]],
      ];
      assert.deepEqual(database.transact([{ op: "mutate", table, where: [], mutations }]), [{
        count: 1,
      }]);
    }
    file.close();
  }
  const replayed = replayFile(path);
  assert(replayed.steps <= 8_000_000, `a restart copies ${replayed.steps} elements`);
  const [{ rows: [{ other_config }] }] = replayed.database.transact([{
    op: "select",
    table,
    where: [],
  }]);
  assert.equal(other_config[1].filter(([, value]) => value === "new").length, 450);
});
