// Converts a populated database to a schema with one edit, valid or not, and back again.
import { mangleJson } from "../../support/mangle.ts";
import { COLUMNS, DATABASE, holds, SCHEMA } from "./schema.ts";
import { TABLES } from "./transactions.ts";

// Reals stay as they are, because the comparison knows them by their columns' names.
const swappable = (table) => COLUMNS[table].filter((column) => !holds(column, "real"));

// Steer: the oracle crashes on a value that does not suit its new column, so none is narrowed.
const EDITS = {
  dropTable: ({ schema, name }) => delete schema.tables[name],
  dropColumn: ({ table, column }) => delete table.columns[column],
  addColumn: ({ table, donor }) => table.columns.added = donor,
  addMangledColumn: ({ table, donor, random }) => table.columns.added = mangleJson(donor, random),
  widen: ({ table, column }) =>
    Object.assign(table.columns[column].type, { min: 0, max: "unlimited" }),
  unconstrain: ({ table, column }) => {
    const { type } = table.columns[column];
    type.key = type.key.type ?? type.key;
  },
  addIndex: ({ table, column }) => (table.indexes ??= []).push([column]),
  limitRows: ({ table, random }) => table.maxRows = random.below(5),
  toggleRoot: ({ table }) => table.isRoot = !table.isRoot,
  makeEphemeral: ({ table, column }) => table.columns[column].ephemeral = true,
  mangleTable: ({ table, random }) => {
    const { columns: _, ...rest } = table;
    Object.assign(table, mangleJson({ maxRows: 50, isRoot: true, ...rest }, random));
  },
  rename: ({ schema, random }) =>
    schema[random.pick(["name", "version", "cksum"])] = random.pick(["Other", "2.0.10", "1.2", ""]),
};

function editedSchema(random) {
  const schema = copy(SCHEMA), name = random.pick(TABLES), from = random.pick(TABLES);
  const donor = copy(SCHEMA.tables[from].columns[random.pick(swappable(from)).name]);
  const column = random.pick(swappable(name)).name;
  random.pick(Object.values(EDITS))({
    schema,
    name,
    table: schema.tables[name],
    column,
    donor,
    random,
  });
  return schema;
}

/** Unlike `structuredClone`, this parts the columns that share an object for their type. */
function copy(json) {
  if (typeof json !== "object") return json;
  if (Array.isArray(json)) return json.map(copy);
  return Object.fromEntries(Object.entries(json).map(([name, value]) => [name, copy(value)]));
}

/** Gives the error tag of the conversion, or "converted". */
export async function convertAndReturn(scenario) {
  const call = async (method, ...params) =>
    (await scenario.request(1, method, [DATABASE, ...params])).reply;
  const { error } = await call("convert", editedSchema(scenario.random));
  if (error) return error;
  const tables = Object.keys((await call("get_schema")).result.tables);
  const onEveryRow = (op) => call("transact", ...tables.map((table) => ({ op, table, where: [] })));
  await onEveryRow("select");
  if ((await call("convert", SCHEMA)).error) {
    await onEveryRow("delete");
    await call("convert", SCHEMA);
  }
  await scenario.begin();
  return "converted";
}
