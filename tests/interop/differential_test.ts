// The same generated traffic goes to `ovsagent serve` and to Debian's ovsdb-server. Replies,
// notifications, contents and log files must agree. FUZZ_SEED and FUZZ_SCALE vary the run.
import assert from "node:assert/strict";
import { parseJson } from "../../src/json/json.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, OVSAGENT, tempFolder } from "../support/processes.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import { canonical, canonicalResults } from "./differential/canonical.ts";
import { Coverage } from "./differential/coverage.ts";
import { Pair } from "./differential/pair.ts";
import { CLIENTS, Scenario } from "./differential/scenario.ts";
import { COLUMNS, DATABASE } from "./differential/schema.ts";

const STEPS_PER_ROUND = 800;

function selectAll(wanted) {
  return Object.entries(COLUMNS).map(([table, columns]) => ({
    op: "select",
    table,
    where: [],
    columns: ["_uuid", ...columns.filter(wanted).map(({ name }) => name)],
  }));
}

/** Each server's log, read by the other's tool, must hold all but the ephemeral columns. */
async function compareLogs(pair, folder) {
  const operations = selectAll((column) => !column.ephemeral), query = [DATABASE, ...operations];
  const { reply } = await pair.request(0, "transact", query);
  const readers = [[pair.ours, ["ovsdb-tool"]], [pair.oracle, [...OVSAGENT, "ovsdb-tool"]]];
  for (const [{ file, aliases, server }, tool] of readers) {
    Deno.copyFileSync(file, `${folder}/copy.db`);
    const output = await mustRun([...tool, "query", `${folder}/copy.db`, JSON.stringify(query)]);
    const replayed = canonicalResults(canonical(parseJson(output), aliases), operations);
    assert.deepEqual({ logOf: server.name, replayed }, {
      logOf: server.name,
      replayed: reply.result,
    });
  }
}

testWith(
  [needs.program("ovsdb-server"), needs.program("ovsdb-tool")],
  `ovsagent answers generated traffic as ovsdb-server does (seed ${SEED})`,
  async () => {
    using folder = tempFolder();
    await using pair = await Pair.start(folder.path, CLIENTS);
    const coverage = new Coverage(), scenario = new Scenario(pair, new Random(), coverage);
    await scenario.begin();
    // An unlucky seed gets more rounds in which to reach everything.
    const more = (round) => round < rounds(4) || (round < 12 && coverage.missing().length > 0);
    for (let round = 0; more(round); round++) {
      for (let step = 0; step < STEPS_PER_ROUND; step++) await scenario.step();
      await pair.request(0, "transact", [DATABASE, ...selectAll(() => true)]);
      await compareLogs(pair, folder.path);
    }
    assert.deepEqual(coverage.missing(), []);
    assert.doesNotMatch(pair.ours.server.stderr, /error/i);
  },
);
