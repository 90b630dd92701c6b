import assert from "node:assert/strict";
import { exists } from "../../src/base/files.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { encodedSize } from "../../src/openwrt/ubus/blob.ts";
import { Bus, REDIAL_MS } from "../../src/openwrt/ubus/bus.ts";
import { ANSWER_LIMIT_MS } from "../../src/openwrt/ubus/connection.ts";
import {
  encodeMessage,
  MAX_REPLY_BYTES,
  MESSAGE,
  MessageReader,
} from "../../src/openwrt/ubus/message.ts";
import { REGISTER_RETRY_MS } from "../../src/openwrt/ubus/session.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { ROOT } from "../support/needs.ts";
import { mustRun, tempFolder, until } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

const ECHO = { echo: { args: { text: "string", count: "integer" }, run: (args) => args } };

function setUp() {
  const folder = tempFolder();
  const router = startRouter(folder.path, { ownWan: null });
  const clock = new FakeClock();
  const log = [];
  const note = (line) => log.push(line);
  const bug = (place, error) => note(`bug in ${place}: ${error.message}`);
  const logger = { ...silentLogger, error: note, warn: note, info: note, debug: note, bug };
  const bus = new Bus(router.ubusd.path, clock, logger);
  return {
    ...router,
    bus,
    clock,
    log,
    /** Resolves once ubusd has seen all that the bus sent, and the bus all that ubusd sent. */
    settle: () => bus.call("network.interface", "dump"),
    [Symbol.dispose]() {
      bus.close();
      router[Symbol.dispose]();
      folder[Symbol.dispose]();
    },
  };
}

Deno.test("with no socket the bus is silent, and connects once there is one", async () => {
  using rig = setUp();
  const { bus, ubusd, clock, log } = rig;
  ubusd.stop();
  await until("the socket's removal", () => !exists(ubusd.path));
  bus.serve("ours", ECHO);
  await clock.advanceAsync(10 * REDIAL_MS);
  await assert.rejects(rig.settle(), /cannot connect to ubusd at .*: No such file or directory$/);
  assert.deepEqual([log, clock.pending], [[], 0]);
  ubusd.start();
  await until("the object", () => {
    clock.advance(REDIAL_MS); // The first dial may come between ubusd's bind and its listen.
    return ubusd.objects.includes("ours");
  });
  bus.close();
  await assert.rejects(rig.settle(), /closed/);
  await until("the object's end", () => !ubusd.objects.includes("ours"));
  assert.deepEqual([log, clock.pending], [[], 0]);
});

Deno.test("a closed bus lets the process end, even if it was dialling", async () => {
  using rig = setUp();
  const program = `
    import { Bus } from "${ROOT}/src/openwrt/ubus/bus.ts";
    import { leanClock, sleep } from "${ROOT}/src/base/clock.ts";
    for (const path of ["${rig.ubusd.path}", "${rig.ubusd.path}.absent"]) {
      for (const waits of [false, true]) {
        const bus = new Bus(path, leanClock, console);
        bus.serve("ours", {});
        if (waits) await sleep(leanClock, 50);
        bus.close();
      }
    }
    console.log("done");`;
  const output = await mustRun([Deno.execPath(), "run", "-A", "-"], { input: program, cwd: ROOT });
  assert.equal(output.trim(), "done");
});

Deno.test("a served method gets its arguments without the login token", async () => {
  using rig = setUp();
  const { bus, ubusd, log } = rig;
  const fail = { args: {}, run: () => Promise.reject(new TypeError("oops")) };
  const stop = bus.serve("ours", { ...ECHO, fail });
  await rig.settle();
  assert.deepEqual(ubusd.signatureOf("ours"), { echo: { text: 3, count: 5 }, fail: {} });
  const args = { text: "é", count: 5e9, none: null };
  assert.deepEqual(await ubusd.call("ours", "echo", { ...args, ubus_rpc_session: "token" }), args);
  for (const name of ["other", "constructor"]) {
    await assert.rejects(ubusd.call("ours", name), { status: 3 });
  }
  await assert.rejects(ubusd.call("ours", "fail", { ubus_rpc_session: "token" }), { status: 9 });
  assert.deepEqual(log, ["bug in ubus fail: oops"]);

  stop();
  bus.serve("ours", { second: ECHO.echo });
  await rig.settle();
  assert.deepEqual(await ubusd.call("ours", "second"), {});
  assert.equal(log.length, 1);
});

Deno.test("callers with the same sequence number each get their own reply", async () => {
  using rig = setUp();
  const slow = Promise.withResolvers();
  rig.bus.serve("ours", { ...ECHO, slow: { args: {}, run: () => slow.promise } });
  await rig.settle();
  const first = rig.ubusd.call("ours", "slow");
  assert.deepEqual(await rig.ubusd.call("ours", "echo", { n: 2 }), { n: 2 });
  slow.resolve({ n: 1 });
  assert.deepEqual(await first, { n: 1 });
});

Deno.test("nothing too large for ubusd is written, and the connection stays", async () => {
  using rig = setUp();
  const { bus, ubusd, log } = rig;
  const tableOf = (bytes) => ({ t: "x".repeat(bytes - encodedSize({ t: "xxx" }) + 3) });
  bus.serve("ours", { get: { args: {}, run: ({ bytes }) => tableOf(bytes) } });
  await rig.settle();
  const largest = await ubusd.call("ours", "get", { bytes: MAX_REPLY_BYTES });
  assert.equal(encodedSize(largest), 1_048_560);
  const { error } = await ubusd.call("ours", "get", { bytes: MAX_REPLY_BYTES + 1 });
  assert.equal(error.code, "too large");
  assert.match(error.message, /1048564 bytes.*at most 1048560/);
  await assert.rejects(bus.call("network", "add_dynamic", largest), /too large for ubus/);
  await rig.settle();
  assert.deepEqual(log, []);
});

Deno.test("a name that is taken is tried again, with one warning", async () => {
  using rig = setUp();
  const { bus, ubusd, clock, log } = rig;
  const other = ubusd.addObject("ours");
  bus.serve("ours", ECHO);
  for (let round = 0; round < 3; round++) {
    await rig.settle();
    if (round === 2) other.remove();
    clock.advance(REGISTER_RETRY_MS);
  }
  await rig.settle();
  assert.deepEqual(await ubusd.call("ours", "echo", { n: 1 }), { n: 1 });
  assert.equal(log.length, 1);
  assert.match(log[0], /the name "ours" is taken/);
  assert.equal(clock.pending, 0);
});

Deno.test("objects, listeners and subscriptions return after a restart of ubusd", async () => {
  using rig = setUp();
  const { bus, ubusd, clock } = rig;
  const heard = [];
  bus.onConnection((isUp) => heard.push(isUp));
  bus.serve("ours", ECHO);
  bus.listen(["a.*", "b"], (name, { n }) => heard.push(`${name} ${n}`));
  bus.subscribe("hostapd", (name, { n }) => heard.push(`${name} ${n}`));
  for (const n of [1, 2]) {
    const hostapd = ubusd.addObject("hostapd");
    clock.advance(REDIAL_MS);
    await until("the connection", () => heard.at(-1) === true);
    for (const name of ["a.x", "b", "c"]) ubusd.send(name, { n });
    hostapd.notify("assoc", { n });
    assert.deepEqual(await ubusd.call("ours", "echo", { n }), { n });
    ubusd.stop();
    await until("the loss", () => heard.at(-1) === false);
    ubusd.start();
    assert.deepEqual(heard.splice(0), [true, `a.x ${n}`, `b ${n}`, `assoc ${n}`, false]);
  }
});

Deno.test("a subscription follows its object's program, and answers when asked to", async () => {
  using rig = setUp();
  const heard = [];
  const stop = rig.bus.subscribe("hostapd", (name) => heard.push(name));
  await rig.settle();
  for (const isLast of [false, true]) {
    const hostapd = rig.ubusd.addObject("hostapd");
    rig.ubusd.send("ubus.object.add", { path: "hostapd" });
    await until("the subscription", () => hostapd.subscribers > 0);
    await rig.settle();
    hostapd.notify("assoc");
    hostapd.notify("probe", {}, { noReply: false });
    await until("the answer", () => hostapd.answers.length > 0);
    assert.deepEqual([heard.splice(0), hostapd.answers], [["assoc", "probe"], [0]]);
    if (!isLast) hostapd.remove();
    else {
      stop();
      await until("the subscription's end", () => hostapd.subscribers === 0);
    }
  }
  assert.deepEqual(rig.log, []);
});

Deno.test("a listener's exception is a bug, and costs nobody the connection", async () => {
  using rig = setUp();
  const heard = [];
  rig.bus.listen(["e"], () => assert.fail("oops"));
  const stop = rig.bus.listen(["e"], (name) => heard.push(name));
  await rig.settle();
  rig.ubusd.send("e");
  await rig.settle();
  rig.ubusd.send("e");
  stop();
  await rig.settle();
  assert.deepEqual([heard, rig.log], [["e"], ["bug in ubus e: oops", "bug in ubus e: oops"]]);
});

Deno.test("a call that gets no answer fails alone, and every data reply is kept", async () => {
  using rig = setUp();
  const { bus, ubusd, clock, log } = rig;
  const [asked, late] = [Promise.withResolvers(), Promise.withResolvers()];
  const parts = [{ a: 1, n: 1 }, { b: 2, n: 2 }];
  ubusd.addObject("other", { slow: () => (asked.resolve(), late.promise), parts: () => parts });
  const slow = bus.call("other", "slow");
  await asked.promise;
  clock.advance(ANSWER_LIMIT_MS);
  await assert.rejects(slow, /no answer to "other slow" on ubus in 10 s/);
  late.resolve({ late: true });
  assert.deepEqual(await bus.call("other", "parts"), { a: 1, b: 2, n: 2 });
  assert.deepEqual(await bus.callForReplies("other", "parts"), parts);
  await assert.rejects(bus.call("absent", "parts"), { status: 4 });
  assert.deepEqual([log, clock.pending], [[], 0]);
});

Deno.test("a registration that gets no answer is made again on a new connection", async () => {
  using rig = setUp();
  const { bus, ubusd, clock, log } = rig;
  const heard = [];
  await rig.settle();
  ubusd.isHung = true;
  bus.listen(["e"], (name) => heard.push(name));
  await until("the time-out", () => (clock.advance(ANSWER_LIMIT_MS), log.length > 0));
  ubusd.isHung = false;
  await until("a new connection", () => rig.settle().catch(() => clock.advance(ANSWER_LIMIT_MS)));
  ubusd.send("e");
  await until("the event", () => heard.length > 0);
  assert.match(log[0], /no answer to/);
});

Deno.test("the stand-in drops what ubusd drops", async () => {
  using rig = setUp();
  const socket = await Deno.connect({ transport: "unix", path: rig.ubusd.path });
  const writer = socket.writable.getWriter();
  const send = (message) => writer.write(encodeMessage({ sequence: 1, peer: 0, ...message }));
  const messages = (async function* () {
    const reader = new MessageReader();
    for await (const chunk of socket.readable) yield* reader.read(chunk);
  })();
  const next = async () => (await messages.next()).value;
  await send({ type: MESSAGE.addObject, path: "raw", signature: {} });
  const [, { objectId }] = [await next(), await next(), await next()];

  const call = rig.ubusd.call("raw", "get");
  const { sequence, peer } = await next();
  await send({ type: MESSAGE.data, sequence, peer, data: { lacks: "attribute 3" } });
  await send({ type: MESSAGE.status, sequence, peer, objectId, status: 0 });
  assert.equal(await call, undefined);

  const data = { text: "x".repeat(700_000) };
  rig.ubusd.addObject("large", { get: () => [data, data] });
  assert.equal((await rig.bus.callForReplies("large", "get")).length, 1);

  await send({ type: MESSAGE.data, objectId, data: { t: "x".repeat(2 ** 20) } }).catch(() => {});
  await until("the end of its connection", () => !rig.ubusd.objects.includes("raw"));
  await messages.return();
});

Deno.test("an object is added and answers in the same bytes as libubus's", async () => {
  // Recorded between OpenWrt's ubusd and a C program with the same object, during `ubus call`.
  const script = [
    ["sends", "000000001690e22700000004"],
    [
      "expects",
      "000600010000000000000040020000096f75727300000000060000308200002c00046563686f0000850000100004" +
      "74657874000000000003850000100005636f756e740000000005",
    ],
    [
      "sends",
      "000200010000000000000014030000085fcd6e8105000008d4f7c8a0" +
      "00010001000000000000000c0100000800000000" +
      "00050002dc944f3d00000044030000085fcd6e81040000096563686f000000000c000009726f6f74000000000d00" +
      "0009726f6f7400000000070000148300000f000474657874000068690000",
    ],
    [
      "expects",
      "00020002dc944f3d00000020030000085fcd6e81070000148300000f000474657874000068690000" +
      "00010002dc944f3d000000140100000800000000030000085fcd6e81",
    ],
  ];
  using folder = tempFolder();
  using listener = Deno.listen({ transport: "unix", path: `${folder.path}/s` });
  const bus = new Bus(`${folder.path}/s`, new FakeClock(), silentLogger);
  bus.serve("ours", ECHO);
  using ubusd = await listener.accept();
  for (const [step, hex] of script) {
    const bytes = step === "sends" ? Uint8Array.fromHex(hex) : new Uint8Array(hex.length / 2);
    if (step === "sends") await ubusd.write(bytes);
    else for (let at = 0; at < bytes.length;) at += await ubusd.read(bytes.subarray(at));
    assert.equal(bytes.toHex(), hex);
  }
  bus.close();
});
