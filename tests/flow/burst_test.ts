// Changes to rules and tags share a write, and each still gets the answer that it would get alone.
import assert from "node:assert/strict";
import { Server } from "../../src/server/server.ts";
import { sendBurst } from "../server/fake_client.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { Random, rounds, SEED } from "../support/random.ts";
import * as H from "./harness.ts";

const TAG = "Openflow_Tag";
const numbers = (first, count) => Array.from({ length: count }, (_, i) => `${first + i}`);
const errorIn = (results) => results.find((result) => result?.error)?.error;

/** A switch whose store counts its writes. */
async function start(options) {
  const database = H.newDatabase(), server = new Server({ clock: new FakeClock() });
  const flows = Object.assign(await H.startSwitch({ database, ...options }), { writes: 0 });
  const isClients = ({ author }) => author.kind === "client";
  database.attachStore({ mayBatch: isClients, commit: (it) => flows.writes += isClients(it) });
  server.addDatabase(database);
  flows.results = async (transactions) => (await sendBurst(server, [transactions]))[0];
  flows.burst = async (transactions) => (await flows.results(transactions)).map(errorIn);
  return flows;
}

async function outcomesIn(flows) {
  const rules = (await flows.ask("dump")).map(({ uuid: _, ...rule }) => JSON.stringify(rule));
  const states = flows.select("Openflow_State").map(({ token, success }) => `${token} ${success}`);
  return [rules.sort(), states.sort()];
}

Deno.test("a burst of rules and tags takes one write, and all are in force", async () => {
  await using flows = await start();
  const rules = numbers(1, 20).map((n) => [H.insertRule(n, 1, `tcp,tp_dst=${n}`, "drop")]);
  await flows.burst([[H.insertTag("ports", ["80"])], ...rules]);
  await flows.burst([
    [H.insertRule("web", 2, "tcp,tp_dst=${ports}", "drop")],
    [H.mutateTag("ports", "insert", ["443"])],
    [H.updateRule("1", { action: "normal" })],
    H.deleteRules("2"),
  ]);
  assert.equal(flows.writes, 2);
  const tokensFor = (port) => flows.tokens(`in_port=1,tcp,tp_dst=${port}`);
  assert.deepEqual(await Promise.all([443, 2, 20].map(tokensFor)), [["web"], [], ["20"]]);
});

Deno.test("a rule that a burst has just put in force cannot be taken out by mistake", async () => {
  const rule = [H.insertRule("new", 1, "tcp,tp_src=${a},tp_dst=${a}", "drop")];
  for (
    const mistake of [
      H.updateRule("new", { action: "dorp" }),
      H.updateRule("new", { rule: "tcp,tp_dst=${typo}" }),
      H.mutateTag("a", "insert", numbers(100, 200)),
      { op: "update", table: TAG, where: [], row: { name: "b" } },
    ]
  ) {
    await using flows = await start();
    const errors = await flows.burst([[H.insertTag("a", ["1"])], rule, [mistake]]);
    assert.deepEqual(errors, [undefined, undefined, "constraint violation"]);
    assert.deepEqual(await flows.tokens("in_port=1,tcp,tp_src=1,tp_dst=1"), ["new"]);
  }
});

Deno.test("a rule that a burst has repaired cannot be broken again in the same way", async () => {
  // The second case empties the tag, which no check refuses.
  for (const count of [199, 200]) {
    await using flows = await start();
    const rule = H.insertRule("big", 1, "tcp,tp_src=${a},tp_dst=${a}", "drop");
    flows.transact(H.insertTag("a", numbers(100, 200)), rule);
    const change = (mutator) => [H.mutateTag("a", mutator, numbers(100, count))];
    const errors = await flows.burst([change("delete"), change("insert")]);
    assert.deepEqual(errors, [undefined, "constraint violation"]);
    assert.equal((await flows.dumped("big")).success, true);
  }
});

Deno.test("a rule that a burst has given its tag cannot be made to skip every value", async () => {
  await using flows = await start();
  flows.transact(H.insertRule("web", 1, "tcp,tp_dst=${a}", "drop"));
  const mistake = H.updateRule("web", { rule: "dl_src=${a}" });
  const errors = await flows.burst([[H.insertTag("a", ["80"])], [mistake]]);
  assert.deepEqual(errors, [undefined, "constraint violation"]);
  assert.deepEqual(await flows.tokens("in_port=1,tcp,tp_dst=80"), ["web"]);
});

Deno.test("an edit cannot rely on a resubmit that its burst has removed", async () => {
  const bridge = "no/bridge";
  await using flows = await start({ bridges: { [bridge]: { ports: [], kernel: true } } });
  const insert = (token, action) => H.insertRule(token, 1, "", action, { bridge });
  flows.transact(insert("pause", "drop"), insert("jump", "resubmit(7,1)"));
  const edit = H.updateRule("pause", { rule: "in_port=7" });
  const errors = await flows.burst([H.deleteRules("jump"), [edit]]);
  assert.deepEqual(errors, [undefined, "constraint violation"]);
});

Deno.test("a transaction finds the state rows that the earlier ones of its burst leave", async () => {
  await using flows = await start();
  const insert = (token) => H.insertRule(token, 1, token, "drop");
  const states = { table: "Openflow_State", where: [], columns: ["token"] };
  const rows = [{ token: "tcp" }];
  const [, [selected]] = await flows.results([[insert("tcp")], [
    { op: "select", ...states },
    H.insertTag("a", []),
  ]]);
  assert.deepEqual(selected, { rows });
  const ifInForce = { op: "wait", ...states, until: "==", rows, timeout: 0 };
  const errors = await flows.burst([H.deleteRules("tcp"), [ifInForce, insert("udp")]]);
  assert.deepEqual(errors, [undefined, "timed out"]);
});

Deno.test("random bursts end as the same transactions do one by one", async () => {
  await using batched = await start();
  await using alone = await start();
  const random = new Random(SEED);
  const [token, name] = [() => random.pick([..."pqrs"]), () => random.pick([..."ab"])];
  const match = () =>
    random.pick(["tcp", "udp", "tpc", "tcp,tp_dst=${a}", "tcp,tp_src=${b},tp_dst=${a}"]);
  const values = () => random.pick([["1"], ["2", "3"], ["4"], numbers(100, 130)]);
  const dropTag = (it) => ({ op: "delete", table: TAG, where: [["name", "==", it]] });
  const kinds = [
    (it = token()) => [...H.deleteRules(it), H.insertRule(it, random.below(3), match(), "drop")],
    () => H.deleteRules(token()),
    () => [H.updateRule(token(), { rule: match() })],
    () => [H.updateRule(token(), { priority: random.below(3) })],
    (it = name()) => [dropTag(it), H.insertTag(it, values())],
    () => [H.mutateTag(name(), random.pick(["insert", "delete"]), values())],
  ];
  for (let round = 0; round < rounds(150); round++) {
    const transactions = Array.from({ length: 3 }, () => random.pick(kinds)());
    const errors = transactions.map((operations) => alone.offer(operations)?.error);
    const context = `seed ${SEED}: ${JSON.stringify(transactions).slice(0, 2000)}`;
    assert.deepEqual(await batched.burst(transactions), errors, context);
    assert.deepEqual(await outcomesIn(batched), await outcomesIn(alone), context);
  }
  assert(batched.writes < 0.9 * alone.writes, `${batched.writes} writes of ${alone.writes}`);
});
