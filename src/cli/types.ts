/** `ovsagent types` @module */
import { loadConfig } from "../agent/config.ts";
import { readSchemaFile } from "../ovsdb/schema_file.ts";
import { readSchema } from "../agent/startup.ts";
import { print } from "../base/output.ts";
import { schemaModule } from "../client/schema_types.ts";
import { type Invocation, parseOptions, refuseArguments } from "./command.ts";

const HELP = `Usage: ovsagent types [SCHEMA]

Prints a TypeScript module that exports the type Schema, for connect<Schema>() of ovsagent/client.
SCHEMA is a schema file. Default: the schema that the configuration gives the agent.

Examples:
  ovsagent types > schema.ts
  ovsagent types opensync.ovsschema > schema.ts
`;

export async function run({ args, configPath }: Invocation): Promise<number> {
  const { values, positionals } = parseOptions(args, { help: { type: "boolean", short: "h" } });
  if (values.help) {
    print(HELP);
    return 0;
  }
  const [path, ...extra] = positionals;
  refuseArguments(extra);
  const schema = path === undefined
    ? await readSchema(loadConfig(configPath))
    : readSchemaFile(path);
  print(schemaModule(schema));
  return 0;
}
