// A LanWatcher on an in-process database, with a made-up home and a clock that moves only when told.
import assert from "node:assert/strict";
import { BUILTIN_SCHEMA } from "../../../src/agent/builtin_schema.ts";
import { LanWatcher } from "../../../src/features/devices/seeing/lan.ts";
import { ManagerHost } from "../../../src/manager/host.ts";
import { PlainDatabase } from "../../../src/manager/plain_database.ts";
import { Database } from "../../../src/ovsdb/database.ts";
import { parseSchema } from "../../../src/ovsdb/schema.ts";
import { FakeClock } from "../../support/fake_clock.ts";
import { tempFolder } from "../../support/processes.ts";
import { MadeUpHome } from "../made_up_home.ts";

export const START_SECONDS = Date.UTC(2027, 0, 4, 18) / 1000;
const STANDING = { name: "", group: "new", access: "full", reason: "default" };

/** `await using seen = await watchHome()`. `prepare` gets it before the watcher starts. */
export async function watchHome({ size = 4, fillsLeases = true, prepare = () => {} } = {}) {
  const folder = tempFolder();
  const clock = new FakeClock();
  const database = new Database(parseSchema(BUILTIN_SCHEMA));
  const client = new PlainDatabase(database, { kind: "client", name: "test" });
  const bugs = [];
  const logger = { bug: (_, error) => bugs.push(error), warn() {}, error() {} };
  const seen = {
    clock,
    database,
    client,
    runDir: folder.path,
    home: new MadeUpHome({ size, clock, dateMs: 1000 * START_SECONDS }),
    configured: new Set(),
    /** Each commit's time, and the columns that it changed in the rows that it kept. */
    commits: [],
    rows: (table = "Device_State") => client.rows(table),
    row: (who) => seen.rows().find(({ mac, hostname }) => who === mac || who === hostname),
    async start() {
      seen.host = new ManagerHost(database, clock, logger);
      await seen.host.add("devices", (context) => {
        const lan = seen.lan = new LanWatcher(context, {
          source: seen.home.source,
          counters: () => seen.home.gate,
          configured: () => seen.configured,
          runDir: folder.path,
          fillsLeases,
        });
        return {
          tables: lan.tables,
          changed: (changes) => lan.changed(changes),
          start: () => lan.start(),
          reconcile: () => lan.writeRows(() => STANDING),
          stop: () => lan.stop(),
        };
      });
      await seen.host.start();
    },
    /** Stops it, and leaves the files as a kill would have. */
    async kill() {
      const files = [...Deno.readDirSync(folder.path)]
        .map(({ name }) => [name, Deno.readFileSync(`${folder.path}/${name}`)]);
      await seen.host.stop();
      for (const { name } of [...Deno.readDirSync(folder.path)]) {
        Deno.removeSync(`${folder.path}/${name}`);
      }
      for (const [name, bytes] of files) Deno.writeFileSync(`${folder.path}/${name}`, bytes);
    },
    async [Symbol.asyncDispose]() {
      await seen.host.stop();
      folder[Symbol.dispose]();
      assert.deepEqual(bugs, []);
    },
  };
  database.observe({
    committed: ({ changes }) => {
      const columns = changes.filter(({ before, after }) => before && after).flatMap((
        { table, before, after },
      ) =>
        table.schema.columns.filter(({ index }) =>
          `${before.values[index]}` !== `${after.values[index]}`
        ).map(({ name }) => name)
      );
      seen.commits.push({ atMs: clock.now(), columns: [...new Set(columns)].sort() });
    },
    converted() {},
  });
  prepare(seen);
  await seen.start();
  return seen;
}

export function madeUpMac(number) {
  return `06:66:${number.toString(16).padStart(8, "0").match(/../g).join(":")}`;
}
