// Plain TCP over epoll. The peers are the runtime's sockets on loopback.
import assert from "node:assert/strict";
import { systemClock } from "../../src/base/clock.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { connectToAny } from "../../src/net/address_race.ts";
import { describeFailure } from "../../src/net/failure.ts";
import { hostOf, portOf, socketAddress } from "../../src/base/internet_address.ts";
import { dialTcp, listenTcp } from "../../src/server/sockets/tcp.ts";
import { FakeClock } from "../support/fake_clock.ts";
import { freePort } from "../support/ovsdb_server.ts";
import { sleep, until } from "../support/processes.ts";

const CONTEXT = { name: "remote", clock: systemClock, logger: silentLogger };
const NEVER = new AbortController().signal;
const failsWith = (text) => (error) => (assert.equal(describeFailure(error), text), true);

function start(stream) {
  const seen = { stream, text: "", closes: 0 };
  stream.start(() => ({
    onData: (chunk) => seen.text += new TextDecoder().decode(chunk),
    onDrain() {},
    onEnd: () => stream.close(),
    onClose: () => seen.closes++,
  }));
  return seen;
}

async function listen(host, port = 0, clock = systemClock) {
  const accepted = [];
  const onStream = (stream) => accepted.push(start(stream));
  const listener = await listenTcp({ host, port }, { ...CONTEXT, clock }, { onStream });
  return {
    port: listener.port,
    first: () => until("a connection", () => accepted[0]),
    [Symbol.dispose]() {
      listener.close();
      for (const { stream } of accepted) stream.close();
    },
  };
}

function openSockets() {
  return [...Deno.readDirSync("/proc/self/fd")].filter(({ name }) => {
    try {
      return Deno.readLinkSync(`/proc/self/fd/${name}`).startsWith("socket:");
    } catch {
      return false; // The folder's own descriptor.
    }
  }).length;
}

Deno.test("an address keeps its host, port and zone", () => {
  for (const host of ["192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"]) {
    const address = socketAddress(host, 65001);
    assert.deepEqual([hostOf(address), portOf(address)], [host, 65001]);
  }
  const zoneOf = (host) => new DataView(socketAddress(host, 1).buffer).getUint32(24, true);
  assert.deepEqual(["fe80::1%lo", "fe80::1%7", "fe80::1"].map(zoneOf), [1, 7, 0]);
  assert.throws(() => socketAddress("192.0.2", 1), /Invalid argument/);
});

Deno.test("a name is bound and dialled, and each side learns why the other has gone", async () => {
  using listener = await listen("localhost");
  const dialled = start(await dialTcp({ host: "localhost", port: listener.port }, CONTEXT, NEVER));
  const accepted = await listener.first();
  assert.match(accepted.stream.name, /^tcp:127\.0\.0\.1:\d+$/);
  assert.equal(dialled.stream.peerAddress, "127.0.0.1");
  dialled.stream.write("hello");
  dialled.stream.close();
  await until("the end", () => accepted.closes);
  assert.deepEqual([accepted.text, accepted.stream.failure.message], ["hello", "End of file"]);
  assert.deepEqual([dialled.closes, dialled.stream.failure], [1, undefined]);
});

Deno.test("failures have the texts of strerror, and a port is free again at once", async () => {
  const port = freePort(), host = "127.0.0.1";
  await assert.rejects(dialTcp({ host, port }, CONTEXT, NEVER), failsWith("Connection refused"));
  await assert.rejects(listen("192.0.2.1"), failsWith("Cannot assign requested address"));
  for (let round = 0; round < 2; round++) {
    using listener = await listen(host, port);
    await assert.rejects(listen(host, port), failsWith("Address already in use"));
    const peer = await Deno.connect({ hostname: host, port });
    (await listener.first()).stream.close(); // Leaves our end in TIME_WAIT.
    assert.equal(await peer.read(new Uint8Array(1)), null);
    peer.close();
  }
});

Deno.test("a dial that is refused or given up leaves no descriptor", async () => {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const closedPort = freePort(), before = openSockets();
  for (let ticks = 0; ticks < 12; ticks++) {
    for (const port of [listener.addr.port, closedPort]) {
      const stop = new AbortController();
      const dial = dialTcp({ host: "127.0.0.1", port }, CONTEXT, stop.signal)
        .then((stream) => stream.close(), () => {});
      for (let i = 0; i < ticks; i++) await undefined;
      if (ticks < 11) stop.abort();
      await dial;
    }
  }
  await until("the sockets to close", () => openSockets() <= before);
  listener.close();
});

Deno.test("a peer that is still sending can read why it was dropped", async () => {
  const clock = new FakeClock();
  using listener = await listen("127.0.0.1", 0, clock);
  const peer = await Deno.connect({ hostname: "127.0.0.1", port: listener.port });
  const { stream } = await listener.first();
  stream.protectLastReply();
  stream.write("too long");
  stream.close();
  for (let i = 0; i < 3; i++) await peer.write(new Uint8Array(1000)).then(() => sleep(10));
  assert.equal(await new Response(peer.readable).text(), "too long");
  await clock.advance(2000);
});

Deno.test("an address that cannot even get a socket fails the race with its reason", async () => {
  const connect = () => {
    throw Object.assign(new Error(), { code: "EMFILE" });
  };
  await assert.rejects(
    connectToAny("localhost", connect, systemClock, NEVER),
    failsWith("Too many open files"),
  );
});
