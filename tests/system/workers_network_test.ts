import assert from "node:assert/strict";
import { Wire } from "../../scripts/bench/forward/wire.ts";
import { CACHE_ENTRIES, MAC_ENTRIES } from "../../src/flow/limits.ts";
import { ROOT, testWith } from "../support/needs.ts";
import { mustRun, OVSAGENT, sleep, startProcess, until } from "../support/processes.ts";
import { Random } from "../support/random.ts";
import { HOST_A, HOST_B, udpFrame } from "../flow/frames.ts";
import { generateFrame } from "../flow/generate.ts";
import { deleteRules, insertRule, insertTag, mutateTag, updateRule } from "../flow/harness.ts";
import { assertPing, Network, NETWORK_NEEDS, receive } from "../flow/network.ts";

/**
 * Returns the bytes that arrived. Do not pass `--bidir`: iperf3 tells its two connections apart by
 * the order in which they are accepted, and hangs if one Worker overtakes the other.
 */
async function iperf(client, server, address, ...options) {
  // A server that stays refuses connections for a moment after each run.
  await using serving = startProcess(server.wrap("iperf3", "--server", "-1", "--forceflush"));
  await until("iperf3", () => serving.stdout.includes("listening"));
  const command = client.wrap("iperf3", "--json", "--client", address, ...options);
  const { error, end } = JSON.parse(await mustRun(command));
  assert.equal(error, undefined);
  return end.sum_received.bytes;
}

function procStatus(pid, field) {
  const tasks = field.startsWith("Rss")
    ? [pid]
    : [...Deno.readDirSync(`/proc/${pid}/task`)].map((it) => it.name);
  const read = (task) => Deno.readTextFileSync(`/proc/${pid}/task/${task}/status`);
  return tasks.reduce(
    (sum, task) => sum + Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(read(task))[1]),
    0,
  );
}

testWith(NETWORK_NEEDS, "hosts talk through the bridge while its rules change", async (t) => {
  await using network = await Network.create();
  const left = await network.addHost("p1", "10.0.0.1/24", "fd00::1/64");
  const right = await network.addHost("p2", "10.0.0.2/24", "fd00::2/64");
  await left.ip(`link set dev eth0 address ${HOST_A}`);
  await network.startAgent({ br0: ["p1", "p2"] });

  await t.step("a tag pauses a device from the moment that it is acknowledged", async () => {
    await network.transact(
      insertTag("frozen", []),
      insertRule("pause", 9, "dl_src=${frozen}", "drop"),
    );
    for (const address of ["10.0.0.2", "fd00::2"]) await assertPing(left, address);
    await network.transact(mutateTag("frozen", "insert", [HOST_A]));
    await assertPing(left, "10.0.0.2", false);
    await until("the rule's count", async () => (await network.ask("dump"))[0].bytes >= 98);
    await network.transact(mutateTag("frozen", "delete", [HOST_A]));
    await assertPing(left, "10.0.0.2");
  });

  await t.step("TCP with offloads runs on while tables grow and shrink", async () => {
    const filler = Array.from(
      { length: 300 },
      (_, port) => insertRule("filler", 5, `udp,tp_dst=${port}`, "drop"),
    );
    await network.transact(insertRule("route", 3, "tcp6", "dec_ttl,normal"));
    let isRunning = true;
    const churn = (async () => {
      while (isRunning) {
        for (const change of [filler, deleteRules("filler")]) await network.transact(change);
      }
    })();
    try {
      for (const address of ["10.0.0.2", "fd00::2"]) {
        assert(await iperf(left, right, address, "--bytes", "200M", "--parallel", "8") > 100e6);
      }
    } finally {
      isRunning = false;
      await churn;
    }
    const { ports: [port], drops, packetsByWorker } = await network.ask("stats");
    assert(
      port.receivedBytes / port.receivedPackets > 1514,
      "segments came in larger than the MTU",
    );
    assert.deepEqual([drops.badLength, drops.receiveErrors, drops.looped], [0, 0, 0]);
    assert(packetsByWorker.every((packets) => packets > 0), "the flows were shared out");
  });

  await t.step("SIGTERM stops it cleanly", async () => {
    assert.equal((await network.agent.stop()).code, 0);
    assert.doesNotMatch(network.agent.stderr, /error/);
  });
});

testWith(NETWORK_NEEDS, "TCP with offloads crosses a trunk on which it is tagged", async () => {
  await using network = await Network.create();
  const left = await network.addHost("p1", "10.0.0.1/24");
  const right = await network.addHost("p2", "10.0.0.2/24");
  await network.middle.ip(
    "link add name t1 type veth peer name t2",
    "link set t1 up",
    "link set t2 up",
  );
  // The far ends work out their checksums and segments from the offload header's offsets.
  await mustRun(network.middle.wrap("ethtool", "--offload", "p1", "tx", "off"));
  await mustRun(network.middle.wrap("ethtool", "--offload", "t1", "tx", "off"));
  await network.startAgent({ br0: ["p1", "t1"], br1: ["p2", "t2"] });
  await network.transact(["br0", "br1"].flatMap((bridge) => [
    insertRule("rest", 0, "", "drop", { bridge }),
    insertRule("tag", 1, "in_port=1", "mod_vlan_vid:42,output:2", { bridge }),
    insertRule("untag", 1, "in_port=2,dl_vlan=42", "strip_vlan,dec_ttl,output:1", { bridge }),
  ]));
  for (const direction of [[], ["--reverse"]]) {
    assert(await iperf(left, right, "10.0.0.2", "--bytes", "30M", ...direction) > 10e6);
  }
  for (const host of [left, right]) {
    const [names, counts] = Deno.readTextFileSync(`/proc/${host.pid}/net/snmp`).match(/^Tcp:.*/gm)
      .map((it) => it.split(" "));
    assert.equal(counts[names.indexOf("InCsumErrors")], "0");
  }
});

testWith(NETWORK_NEEDS, "frames on the wire", async (t) => {
  await using network = await Network.create();
  const [one, two, three] = [
    await network.addWire("p1"),
    await network.addWire("p2"),
    await network.addWire("p3"),
  ];
  await network.startAgent({ br0: ["p1", "p2", "p3"] });
  await network.untilPorts("up up up");

  await t.step("a flood keeps each tag as it was, and a learnt address ends it", () => {
    for (const tags of [[], [[0x8100, 0x7005]], [[0x88a8, 6], [0x8100, 7]]]) {
      one.send([udpFrame({ tags })]);
      for (const wire of [two, three]) assert.deepEqual(receive(wire, 1), [udpFrame({ tags })]);
      const answer = udpFrame({ tags, from: HOST_B, to: HOST_A });
      two.send([answer]);
      assert.deepEqual(receive(one, 1), [answer]);
    }
    assert.deepEqual(three.receive(0), []);
  });

  await t.step("what the router itself sends on a port has not arrived there", () => {
    using router = new Wire(network.middle, "p1");
    router.send([udpFrame({ id: 1 })]);
    assert.deepEqual(receive(one, 1), [udpFrame({ id: 1 })]);
    one.send([udpFrame({ id: 2 })]);
    assert.deepEqual(receive(two, 1), [udpFrame({ id: 2 })]);
  });

  await t.step(
    "no frame meets a mixture of rules, or rules older than the last reply",
    async () => {
      const mark = (n) => `02:00:00:00:01:${n.toString(16)}`;
      const first = (n) => ({ action: `mod_dl_src:${mark(n)},goto_table:1` });
      const second = (n) => ({
        rule: `dl_src=${mark(n)}`,
        action: `mod_dl_dst:${mark(n)},output:2`,
      });
      await network.transact(
        insertRule("first", 1, "", "drop"),
        insertRule("second", 1, "", "drop", { table: 1 }),
      );
      await network.transact(updateRule("first", first(0)), updateRule("second", second(0)));
      const burst = Array.from(
        { length: 200 },
        (_, index) => udpFrame({ sourcePort: index % 100 }),
      );
      for (let n = 1; n <= 150; n++) {
        // Every tenth commit also replaces a table, so that Workers stop in mid-batch.
        const tag = Array.from({ length: n % 20 < 10 ? 0 : 200 }, (_, port) => `${port}`);
        const committed = network.transact(
          updateRule("first", first(n)),
          updateRule("second", second(n)),
          { op: "delete", table: "Openflow_Tag", where: [] },
          insertTag("ports", tag),
          n === 1 ? insertRule("filler", 1, "tcp,tp_dst=${ports}", "drop", { table: 2 }) : [],
        );
        await sleep(0);
        one.send(burst);
        await committed;
        for (const frame of receive(two, burst.length)) {
          assert(
            frame[5] === frame[11] && frame[5] >= n - 1,
            `commit ${n} gave ${frame[5]} and ${frame[11]}`,
          );
        }
      }
      await network.transact(deleteRules());
    },
  );

  await t.step("malformed frames stop no Worker", async () => {
    const random = new Random(), before = (await network.ask("stats")).packets;
    for (let round = 0; round < 20; round++) {
      three.send(Array.from({ length: 50 }, () => generateFrame(random)));
    }
    await until("most to arrive", async () => (await network.ask("stats")).packets > before + 900);
    assert.equal((await network.ask("stats")).workerRestarts, 0);
  });

  await t.step("idle Workers sleep", async () => {
    const wakeUps = () => procStatus(network.agent.pid, "voluntary_ctxt_switches");
    const ticks = () =>
      Deno.readTextFileSync(`/proc/${network.agent.pid}/stat`).split(" ").slice(13, 15).join();
    await until("half a second in which no thread runs", async () => {
      const before = [wakeUps(), ticks()].join();
      await sleep(500);
      return [wakeUps(), ticks()].join() === before;
    });
  });
});

testWith(
  NETWORK_NEEDS,
  "a flood of new flows and addresses leaves memory flat and the database answering",
  async () => {
    await using network = await Network.create();
    const wire = await network.addWire("p1");
    await network.addHost("p2");
    await network.startAgent({ br0: ["p1", "p2"] });
    await network.untilPorts("up up");
    await network.transact(insertRule("all", 1, "udp", "normal"));
    const frames = Array.from({ length: 2000 }, () => udpFrame());
    let serial = 0;
    const floodUntil = async (packets) => {
      while ((await network.ask("stats")).packets < packets) {
        for (let burst = 0; burst < 10; burst++) {
          for (const frame of frames) {
            new DataView(frame.buffer).setUint32(8, ++serial);
            new DataView(frame.buffer).setUint32(26, serial);
          }
          wire.send(frames);
        }
        const [{ count }] = await network.transact(updateRule("all", { priority: 1 + serial % 7 }));
        assert.equal(count, 1);
      }
      return procStatus(network.agent.pid, "RssAnon");
    };
    const warmKiB = await floodUntil(200_000), laterKiB = await floodUntil(700_000);
    // Even 16 bytes kept for each packet would show.
    assert(laterKiB - warmKiB < 7500, `grew from ${warmKiB} to ${laterKiB} KiB`);
    const [cache, macs] = (await network.ask("stats")).tables.slice(-2);
    assert(
      cache.entries <= CACHE_ENTRIES && macs.entries <= MAC_ENTRIES &&
        macs.entries > MAC_ENTRIES / 2,
    );
  },
);

testWith(
  NETWORK_NEEDS,
  "ports may come late, go down and come back, and Workers may die",
  async () => {
    await using network = await Network.create();
    const left = await network.addHost("p1", "10.0.0.1/24");
    const program = OVSAGENT.with(-1, `${ROOT}/tests/flow/crashable_agent.ts`);
    await network.startAgent({ br0: ["p1", "p2"] }, program);
    await network.untilPorts("up absent");
    const right = await network.addHost("p2", "10.0.0.2/24");
    await assertPing(left, "10.0.0.2");

    await network.middle.ip("link set p2 down");
    await network.untilPorts("up down");
    assert.equal(
      (await network.ask("stats")).tables.at(-1).entries,
      1,
      "its addresses are forgotten",
    );
    await network.middle.ip("link set p2 up");
    await assertPing(left, "10.0.0.2");

    // It comes back with the index that it had, before the agent has seen it go.
    Deno.kill(network.agent.pid, "SIGSTOP");
    await network.middle.ip(`link set p2 netns ${left.pid}`);
    await left.ip(`link set p2 netns ${network.middle.pid}`);
    await network.middle.ip("link set p2 up");
    Deno.kill(network.agent.pid, "SIGCONT");
    await assertPing(left, "10.0.0.2");

    await network.middle.ip("link delete p2");
    await network.untilPorts("up absent");
    await network.middle.plug("p2", right, "10.0.0.3/24");
    await assertPing(left, "10.0.0.3");

    await network.transact(insertRule("block", 1, "icmp,nw_dst=10.0.0.4", "drop"));
    await right.ip("address add 10.0.0.4/24 dev eth0");
    Deno.kill(network.agent.pid, "SIGUSR2");
    await until("the signal", () => network.agent.stdout.includes("armed"));
    await assert.rejects(network.ask("trace", "br0", "ip"), /a Worker died/);
    await until("new Workers", async () => {
      const { workerRestarts, runningWorkers } = await network.ask("stats");
      return workerRestarts === 2 && runningWorkers === 2;
    });
    await assertPing(left, "10.0.0.3");
    await assertPing(left, "10.0.0.4", false);
  },
);

testWith(
  NETWORK_NEEDS,
  "a port that cannot be opened says why, and the database is served",
  async () => {
    await using network = await Network.create();
    await network.addHost("p1");
    const ports = ["p1", "lo", "p1:alias"];
    await network.startAgent({ br0: ports }, [
      "setpriv",
      "--bounding-set",
      "-net_raw",
      ...OVSAGENT,
    ]);
    await network.transact(insertRule("dns", 1, "udp", "2"));
    assert.deepEqual((await network.ask("trace", "br0", "udp"))[0].outputs, [2]);
    const problems = (await network.ask("stats")).ports.map(({ problem }) => problem);
    [/CAP_NET_RAW/, /not an Ethernet interface/, /no colon/].forEach((it, i) =>
      assert.match(problems[i], it)
    );
    await until(
      "the log",
      () => /error.*port p1 cannot forward: no permission/.test(network.agent.stderr),
    );
  },
);
