// Runs a test of ovsh twice: against our agent, and against Debian's ovsdb-server.
import { runInProcess } from "../support/in_process.ts";
import { needs, testWith } from "../support/needs.ts";
import { OVSAGENT, startAgent, startOracle, tempFolder } from "../support/processes.ts";

const many = (key, value) => ({ type: { key, value, min: 0, max: "unlimited" } });

export const SCHEMA = {
  name: "Open_vSwitch",
  tables: {
    Host: {
      isRoot: true,
      indexes: [["name"]],
      columns: {
        name: { type: "string" },
        note: { type: "string" },
        count: { type: "integer" },
        load: { type: "real" },
        tags: many("string"),
        options: many("string", "string"),
        ports: many({ type: "uuid", refTable: "Port" }),
      },
    },
    Port: { columns: { number: { type: "integer" } } },
    Event: { isRoot: true, columns: { key: { type: "string" }, seen: many("integer") } },
  },
};

/** `body` gets `ovsh(...args)`, `out(...args)` for the stdout of a success, and `command`. */
export function testOnBothServers(name, body, { schemaPath, requirements = [] } = {}) {
  const servers = {
    "the agent": [[], (folder, schema) => startAgent(folder, { schema })],
    "ovsdb-server": [[needs.program("ovsdb-server")], startOracle],
  };
  for (const [serverName, [needed, start]] of Object.entries(servers)) {
    testWith([...requirements, ...needed], `${name}, on ${serverName}`, async () => {
      using folder = tempFolder();
      Deno.writeTextFileSync(`${folder.path}/schema.json`, JSON.stringify(SCHEMA));
      await using server = await start(folder.path, schemaPath ?? `${folder.path}/schema.json`);
      const prefix = ["--config", `${folder.path}/client.jsonc`, "ovsh"];
      Deno.writeTextFileSync(prefix[1], JSON.stringify({ socket: server.socket }));
      const ovsh = (...args) => runInProcess(...prefix, ...args);
      const out = async (...args) => {
        const { code, stdout, stderr } = await ovsh(...args);
        if (code !== 0 || stderr !== "") throw new Error(`ovsh ${args} exited ${code}: ${stderr}`);
        return stdout;
      };
      await body({ ovsh, out, server, command: [...OVSAGENT, ...prefix] });
    });
  }
}
