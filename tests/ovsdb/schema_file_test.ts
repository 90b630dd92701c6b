import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { readSchemaFile } from "../../src/ovsdb/schema_file.ts";
import { tempFolder } from "../support/processes.ts";
import { brokenVariants, harmlessVariants } from "../support/saved_files.ts";

const TEXT = `{
  "name": "Demo",
  "version": "1.0.0",
  "tables": {
    "Host": {
      "maxRows": 9,
      "columns": {
        "count": {
          "type": { "key": { "type": "integer", "maxInteger": 9223372036854775806 } },
          "mutable": false
        }
      }
    }
  }
}`;

function read(contents) {
  using folder = tempFolder();
  writeFileSync(`${folder.path}/s`, contents);
  return readSchemaFile(`${folder.path}/s`);
}

Deno.test("a schema reads the same however it was saved, or names the cause", () => {
  const clean = read(TEXT);
  assert.equal(clean.tables.get("Host").columns[0].type.key.max, 2n ** 63n - 2n);
  for (const [name, variant] of Object.entries(harmlessVariants(TEXT))) {
    assert.deepEqual(read(variant), clean, name);
  }
  for (const [name, [variant, message]] of Object.entries(brokenVariants(TEXT))) {
    assert.throws(() => read(variant), message, name);
  }
});

Deno.test("a wrong schema is refused with its line", () => {
  const cases = [
    ["1.0.0", "1.0", /s:3:3: "version" must look like/],
    ["9,", "0,", /s:6:7: table "Host": "maxRows" must be/],
    ["mutable", "mutible", /s:10:11: table "Host": column "count": .*did you mean "mutable"/],
    ['"integer"', '"int"', /s:[89]:\d+: table "Host": column "count": /],
    [TEXT, "OVSDB JSON 2 0\n{}", /s:1:1: this is a database file/],
    [TEXT, "[]", /s:1:1: a schema must be an object/],
  ];
  for (const [from, to, message] of cases) {
    assert.throws(() => read(TEXT.replace(from, to)), message);
  }
});
