import assert from "node:assert/strict";
import { runInProcess } from "../support/in_process.ts";
import { tempFolder } from "../support/processes.ts";

Deno.test("types prints the configured schema, with the columns that persist adds", async () => {
  using folder = tempFolder();
  Deno.writeTextFileSync(`${folder.path}/c.jsonc`, '{"persist": {"Node_Config": {}}}');
  const { stdout } = await runInProcess("--config", `${folder.path}/c.jsonc`, "types");
  const [nodeConfig] = /"Node_Config": \{[^}]*\}/.exec(stdout);
  assert.match(nodeConfig, /"os_persist": boolean;\n {4}"persist": boolean \| undefined;/);
  assert.match(stdout, /"type": "dhcp" \| "pppoe" \| "static_ipv4" \| "vlan";/);
});

Deno.test("types names the file and line of a bad schema", async () => {
  using folder = tempFolder();
  const path = `${folder.path}/bad.json`;
  Deno.writeTextFileSync(path, '{"name": "X", "tables": {\n"a\\"; b": {}}}');
  const { code, stdout, stderr } = await runInProcess("types", path);
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /bad\.json:\d+:\d+: .*must be an identifier/);
});
