// Rows that reach the limits, in the real agent under its default heap cap.
import assert from "node:assert/strict";
import { OvsdbClient, TransactionError } from "../../src/client/client.ts";
import { encodeContent } from "../../src/psm/format/row_records.ts";
import { RowStore, rowStoreAt } from "../../src/psm/format/row_store.ts";
import { insert, pppoe, update } from "../psm/support.ts";
import { needs, testWith } from "../support/needs.ts";
import { startAgent, tempFolder } from "../support/processes.ts";

const DB = "Open_vSwitch";
const status = async (agent) => JSON.parse((await agent.cli("status", "--json")).stdout);
const reboot = (folder) => Deno.removeSync(`${folder.path}/run`, { recursive: true });

Deno.test("a full store is listed, exported, and imported into a running agent", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  using client = await OvsdbClient.connect(agent.socket);
  const text = (priority) => priority === 0 ? "é😀".repeat(100_000) : "x".repeat(1_000_000);
  for (let priority = 0; priority < 16; priority++) {
    await client.transact(DB, [insert("WAN_Config", pppoe(text(priority), { priority }))]);
  }
  const listed = async () =>
    JSON.parse((await agent.cli("psm", "list", "--json", "--show-secrets")).stdout)
      .map(({ row }) => [row.priority, row.other_config[1][0][1] === text(row.priority)])
      .sort(([a], [b]) => a - b);
  const all = Array.from({ length: 16 }, (_, priority) => [priority, true]);
  assert.deepEqual(await listed(), all);

  const saved = `${folder.path}/saved.json`;
  await agent.cli("psm", "export", saved);
  await client.transact(DB, [update("WAN_Config", { priority: 99 })]);
  assert.equal((await agent.cli("psm", "import", "--replace", saved)).stdout, "imported 16 rows\n");
  assert.deepEqual(await listed(), all);
  assert.deepEqual((await status(agent)).problems, []);
});

Deno.test("a row that grows is refused by a named limit, and boots again", async () => {
  using folder = tempFolder();
  await using agent = await startAgent(folder.path);
  using client = await OvsdbClient.connect(agent.socket);
  await client.transact(DB, [insert("WAN_Config", pppoe())]);
  await assert.rejects(async () => {
    for (let key = 0;; key++) {
      const pair = [`${key}`, "\u4e2d".repeat(400_000)];
      const mutations = [["other_config", "insert", ["map", [pair]]]];
      await client.transact(DB, [{ op: "mutate", table: "WAN_Config", where: [], mutations }]);
    }
  }, (error) => error instanceof TransactionError && /a persistent row takes at most/.test(error));
  await agent.stop("SIGKILL");
  reboot(folder);
  await using next = await startAgent(folder.path);
  const { problems, persistence } = await status(next);
  assert.deepEqual([problems, persistence.rows], [[], 1]);
});

Deno.test("a store that is too large for the heap boots, with its largest rows held", async () => {
  using folder = tempFolder();
  const store = rowStoreAt(`${folder.path}/state`);
  const values = ["set", Array.from({ length: 1024 }, (_, i) => `value ${i}`)];
  store.batch(() => {
    const rows = new RowStore(store);
    rows.add(encodeContent({ table: "WAN_Config", row: pppoe() }));
    for (let i = 0; i < 2000; i++) {
      const row = { name: `tag${i}`, values, os_persist: true };
      rows.add(encodeContent({ table: "Openflow_Local_Tag", row }));
    }
  });
  const { size } = Deno.statSync(store.path);
  for (const _ of ["boot", "restart"]) {
    await using agent = await startAgent(folder.path);
    const { problems, problemKinds, database: { rowsByTable } } = await status(agent);
    const held = problems.reduce((sum, text) => sum + parseInt(text), 0);
    assert.match(problems[0], /rows of Openflow_Local_Tag held on flash: .*limits.databaseBytes/);
    assert.deepEqual([problemKinds, rowsByTable.WAN_Config], [["restore"], 1]);
    assert.equal(held + rowsByTable.Openflow_Local_Tag, 2000);
    await agent.stop("SIGKILL");
  }
  assert.equal(Deno.statSync(store.path).size, size);
});

for (const [count, bytes, rounds] of [[150, 10_000, 6], [3, 500_000, 6], [1, 1_500_000, 8]]) {
  testWith(
    [needs.root(), needs.program("unshare")],
    `updates to ${count} rows of ${bytes} bytes go on in a runDir of 4 MiB`,
    async () => {
      using folder = tempFolder();
      const runDir = `${folder.path}/run`;
      Deno.mkdirSync(runDir);
      const mount = 'mount -t tmpfs -o size=4m ram "$0"; exec "$@"';
      const under = ["unshare", "--mount", "sh", "-ec", mount, runDir];
      await using agent = await startAgent(folder.path, { socket: "db.sock" }, { under });
      using client = await OvsdbClient.connect(agent.socket);
      for (let round = 0; round <= rounds; round++) {
        for (let priority = 0; priority < count; priority++) {
          const row = pppoe(`${round}`.repeat(bytes), { priority, os_persist: false });
          const where = [["priority", "==", priority]];
          await client.transact(DB, [
            round === 0 ? insert("WAN_Config", row) : update("WAN_Config", row, where),
          ]);
        }
      }
      const log = Deno.readTextFileSync(`/proc/${agent.pid}/root${runDir}/conf.db`);
      assert.equal(log.split(`${rounds}`.repeat(bytes)).length - 1, count);
      assert.doesNotMatch(agent.stderr, /No space/);
    },
  );
}
