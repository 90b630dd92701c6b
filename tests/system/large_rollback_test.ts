// A rollback of as many rules as can be stored, in the real agent under its default heap cap.
import assert from "node:assert/strict";
import { OvsdbClient } from "../../src/client/client.ts";
import { insert, remove, update } from "../psm/support.ts";
import { startAgent, tempFolder } from "../support/processes.ts";

const DB = "Open_vSwitch", TABLE = "Openflow_Config";
const CONFIG = { bridges: { br0: {} } };
const RULES = 16_000;
/** An agent that only just fits would crash now and then, so these must fit with some to spare. */
const SPARE_MB = { deleted: 8, changed: 8, replaced: 0 };

async function insertRules(client, action) {
  for (let first = 0; first < RULES; first += 500) {
    const rules = Array.from({ length: 500 }, (_, i) => first + i).map((n) => ({
      ...{ token: `rule-${n}`, bridge: "br0", priority: 100, action, os_persist: true },
      rule: `tcp,nw_dst=10.0.${n >> 8}.${n & 255},tp_dst=80`,
    }));
    await client.transact(DB, rules.map((rule) => insert(TABLE, rule)));
  }
}

async function countDropping(agent) {
  using client = await OvsdbClient.connect(agent.socket);
  const [all, dropping] = await client.transact(DB, [
    update(TABLE, {}),
    update(TABLE, {}, [["action", "==", "drop"]]),
  ]);
  assert.equal(all.count, dropping.count);
  return all.count;
}

const CHANGES = {
  deleted: (client) => client.transact(DB, [remove(TABLE)]),
  changed: (client) => client.transact(DB, [update(TABLE, { action: "normal" })]),
  replaced: async (client) => {
    await client.transact(DB, [remove(TABLE)]);
    await insertRules(client, "normal");
  },
};

for (const [name, change] of Object.entries(CHANGES)) {
  Deno.test(`${RULES} rules that were ${name} come back, by a rollback or a reboot`, async () => {
    using folder = tempFolder();
    await using agent = await startAgent(folder.path, CONFIG, { spareMb: SPARE_MB[name] });
    using client = await OvsdbClient.connect(agent.socket);
    await insertRules(client, "drop");
    await agent.cli("checkpoint", "--seconds", "600");
    await change(client);
    const { code, stderr } = await agent.cli("rollback");
    // On a busy machine the command stops waiting first.
    assert(code === 0 || /it will still do this/.test(stderr), stderr + agent.stderr);
    assert.equal(await countDropping(agent), RULES);

    await agent.cli("checkpoint", "--seconds", "600");
    await change(client);
    await agent.stop("SIGKILL");
    Deno.removeSync(`${folder.path}/run`, { recursive: true });
    await using rebooted = await startAgent(folder.path, CONFIG);
    assert.equal(await countDropping(rebooted), RULES);
  });
}
