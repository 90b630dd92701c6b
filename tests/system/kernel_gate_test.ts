// Devices' access and byte counts with real traffic, with the agent running, restarting and dead.
import assert from "node:assert/strict";
import { Namespace } from "../../scripts/bench/forward/namespace.ts";
import { Wire } from "../../scripts/bench/forward/wire.ts";
import { hookedLinks } from "../../src/flow/kernel/attachments.ts";
import { ethernet, ipv4, udp } from "../flow/frames.ts";
import { insertRule } from "../flow/harness.ts";
import { AT_ROUTER, Home, ON_INTERNET } from "../flow/kernel/home.ts";
import { INTERNET, ROUTER, ROUTER_NEEDS } from "../flow/kernel/router.ts";
import { assertPing } from "../flow/network.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, sleep, startProcess, until } from "../support/processes.ts";

const rule = (token, match, action) =>
  insertRule(token, 65535, match, action, { bridge: "br-lan" });

testWith(
  ROUTER_NEEDS,
  "an access holds both ways, over any rule, on open connections",
  async () => {
    await using home = await Home.create();
    const { tablet, laptop, internet, space } = home;
    await home.transact(rule("all", "", "normal"));
    await home.assertAccess(tablet, "full");
    const far = await Promise.all(ON_INTERNET.map((it) => home.connect(tablet, internet, it, 443)));
    const near = await home.connect(tablet, laptop, laptop.address, 445);
    const dns = await Promise.all(AT_ROUTER.map((it) => home.connect(tablet, space, it, 53)));
    const ssh = await Promise.all(AT_ROUTER.map((it) => home.connect(tablet, space, it, 22)));
    const assertOpen = async (open, closed) => {
      const before = new Map([...open, ...closed].map((link) => [link, link.echoed]));
      for (const link of [...closed, ...open]) await link.send();
      await until("the echoes", () => open.every((link) => link.echoed > before.get(link)));
      await sleep(200);
      for (const link of closed) assert.equal(link.echoed, before.get(link));
    };

    await home.call("set", { who: tablet.mac, access: "local" });
    await assertOpen([near, ...dns, ...ssh], far);
    await home.assertAccess(tablet, "local");
    await home.call("pause", { who: tablet.mac });
    await assertOpen(ssh, [...far, near, ...dns]);
    for (const host of [tablet, space]) await host.ip("neighbour flush all");
    await home.assertAccess(tablet, "none");
    await home.assertReach(laptop, internet, ON_INTERNET, true);

    const trace = async (fields) => (await home.ask("trace", "br-lan", fields))[0];
    const fromTablet = `in_port=lan1,dl_src=${tablet.mac},dl_dst=${ROUTER.mac},udp`;
    assert.deepEqual((await trace(`${fromTablet},nw_dst=${ROUTER.address}`)).outputs, [65534]);
    const { outputs, flows, steps } = await trace(`${fromTablet},nw_dst=${INTERNET}`);
    assert.deepEqual([outputs, flows], [[], []]);
    assert.match(steps.join(), /02:00:00:00:00:01 has the access none, so this is dropped/);
    assert((await trace("in_port=lan1,udp")).missingFields.includes("dl_src"));
    assert((await home.ask("stats")).drops.access > 0);

    await home.call("resume", { who: tablet.mac });
    await home.call("set", { who: tablet.mac, access: "" });
    await assertOpen([...far, near, ...dns, ...ssh], []);
  },
);

testWith(
  ROUTER_NEEDS,
  "with the agent dead, times, new addresses and new ports",
  async ({ step }) => {
    await using home = await Home.create();
    const { tablet, laptop, internet, space } = home;
    await home.call("set", { who: laptop.mac, name: "laptop" });
    await home.call("set", { who: "@new", access: "none" });

    await step("a pause ends, and a break from one does", async () => {
      const guest = await home.addDevice(3);
      await home.untilMembers("lan1", "lan2", "lan3");
      await home.call("set", { who: tablet.mac, group: "kids" });
      await home.call("set", { who: guest.mac, name: "guest" });
      await home.call("pause", { who: "@kids" });
      const { until: end } = await home.call("resume", { who: tablet.mac, seconds: 6 });
      await home.call("pause", { who: guest.mac, seconds: 6 });
      await home.agent.stop("SIGKILL");
      await assertPing(tablet, INTERNET);
      await assertPing(guest, INTERNET, false);
      await until("the time to run out", () => Date.now() / 1000 > end + 0.1);
      await home.assertAccess(tablet, "none");
      await home.assertAccess(guest, "full");
    });

    await step("a new MAC address frees nobody", async () => {
      await tablet.ip("link set eth0 address 06:00:00:00:00:77");
      for (const host of [space, laptop]) await host.ip("neighbour flush all");
      await home.assertAccess(tablet, "none");
    });

    await step("the router is reached at addresses that it gains", async () => {
      await space.ip(
        "link set br-lan address 02:00:00:00:00:fd",
        "address add 192.168.1.253/24 dev br-lan",
        "address add fd01::fd/64 dev br-lan",
      );
      for (const host of [tablet, laptop]) await host.ip("neighbour flush all");
      await home.assertAccess(tablet, "none", ["192.168.1.253", "fd01::fd"]);
      await home.assertReach(laptop, internet, ON_INTERNET, true);
    });

    await step("an address that the router has lost leads nowhere", async () => {
      const lost = ["203.0.113.2", "2001:db8::2"];
      await home.assertReach(tablet, space, lost, true);
      for (
        const [old, next, length] of [[lost[0], "203.0.113.3", 24], [lost[1], "2001:db8::3", 64]]
      ) {
        await space.ip(
          `address del ${old}/${length} dev wan`,
          `address add ${next}/${length} dev wan`,
        );
        await internet.ip(
          `address add ${old}/${length} dev eth0`,
          `route replace default via ${next}`,
        );
      }
      await home.assertReach(laptop, internet, lost, true);
      await home.assertReach(tablet, internet, lost, false);
    });

    await step("a port that is made again lets nothing through the router", async () => {
      await space.ip("link del lan1");
      const again = await home.addDevice(1);
      await space.ip("neighbour flush all");
      assert(!space.enter(hookedLinks).has("lan1"));
      await home.assertReach(again, space, AT_ROUTER, true);
      await home.assertReach(again, internet, ON_INTERNET, false);
      await home.assertReach(internet, again, again.addresses, false);
    });
  },
);

testWith(
  ROUTER_NEEDS,
  "no frame passes, and no count is lost, at a restart or a reload",
  async () => {
    await using home = await Home.create();
    const { tablet, laptop, internet, space } = home;
    const laptopsBytes = async () => (await home.call("device", { who: laptop.mac })).up_bytes;
    await home.call("pause", { who: tablet.mac });
    await mustRun(laptop.wrap("ping", "-c100", "-i0.002", "-s1000", ROUTER.address));
    await assertPing(space, INTERNET);
    const frames = [ROUTER.mac, laptop.mac].map((to) =>
      ethernet({ from: tablet.mac, to }, ipv4({ from: tablet.address, to: INTERNET }, udp(9, 9)))
    );
    const wires = [laptop, internet].map((host) => home.use(new Wire(host)));
    const hasLeak = (wire) => {
      for (let some = wire.receive(0); some.length > 0; some = wire.receive(0)) {
        if (some.some((frame) => frame[12] === 8 && frame[23] === 17)) return true;
      }
      return false;
    };
    home.use(home.flood(tablet, frames));
    await home.untilReceived("lan1", 1000);

    for (const signal of ["SIGKILL", "SIGTERM"]) {
      await home.agent.stop(signal);
      await home.startAgent();
      assert(await laptopsBytes() >= 104_200);
    }
    // These outgrow the program, so another is loaded.
    const ports = Array.from({ length: 2500 }, (_, index) => 1000 + index);
    await home.transact(ports.map((port) => rule(`r${port}`, `tcp,tp_dst=${port}`, "drop")));
    // Each of these is a new policy, in which the tablet's entry moves.
    for (let round = 0; round < 100; round++) {
      await home.call("set", { who: `06:00:00:00:01:${10 + round % 90}`, access: "local" });
    }
    await home.untilReceived("lan1", 1000);
    assert(await laptopsBytes() >= 104_200);
    assert.deepEqual(wires.map(hasLeak), [false, false]);

    await home.agent.stop();
    await home.startAgent({});
    for (const wire of wires) await until("frames without devices", () => hasLeak(wire));
  },
);

testWith(ROUTER_NEEDS, "the router reaches a controller behind a paused gateway", async () => {
  await using home = await Home.create();
  const { laptop: gateway, space } = home;
  const controller = "198.51.100.1";
  await gateway.ip(`address add ${controller}/32 dev lo`, "link set lo up");
  await space.ip(`route add ${controller} via ${gateway.address}`);
  await home.call("set", { who: "@new", access: "none" });
  await home.assertReach(gateway, home.tablet, home.tablet.addresses, false);
  for (const port of [53, 6640]) await home.connect(space, gateway, controller, port);
  await home.connect(gateway, space, ROUTER.address, 6640);
});

testWith(ROUTER_NEEDS, "a detach frees every device, with the agent dead too", async () => {
  await using home = await Home.create();
  await home.call("pause", { who: home.tablet.mac });
  await home.agent.stop("SIGKILL");
  assert.deepEqual([...home.space.enter(hookedLinks)].sort(), ["br-lan", "lan1", "lan2"]);
  assert.equal((await home.cli("flow", "detach")).code, 0);
  assert.deepEqual([...home.space.enter(hookedLinks)], []);
  await home.assertAccess(home.tablet, "full");
});

testWith(ROUTER_NEEDS, "a pause is in force while one of two bridges is absent", async () => {
  await using home = await Home.create();
  const { tablet, internet, space } = home;
  await home.agent.stop();
  const bridges = { "br-lan": { kernel: true }, "br-guest": { kernel: true } };
  await home.startAgent({ devices: { leases: "leases" }, bridges });
  await home.call("pause", { who: tablet.mac });
  await home.assertReach(tablet, internet, ON_INTERNET, false);
  await space.ip("link del br-lan");
  await home.untilMembers();
  await assert.rejects(home.call("resume", { who: tablet.mac }), /not in force yet.*not exist/);
});

testWith(ROUTER_NEEDS, "an agent with another stateDir leaves no pause behind", async () => {
  await using home = await Home.create();
  await home.call("pause", { who: home.tablet.mac });
  await home.agent.stop();
  await home.startAgent({ stateDir: "other-state", runDir: "other-run" });
  await home.assertAccess(home.tablet, "full");
});

testWith(ROUTER_NEEDS, "a container on a macvlan of the bridge stays within reach", async () => {
  await using home = await Home.create();
  const { tablet, laptop, space } = home;
  const container = home.use(await Namespace.create());
  const address = "192.168.1.50";
  await space.ip(`link add link br-lan name eth0 netns ${container.pid} type macvlan mode bridge`);
  await container.ip("link set eth0 up", `address add ${address}/24 dev eth0`);
  await home.call("set", { who: laptop.mac, name: "laptop" });
  await home.call("set", { who: tablet.mac, access: "local" });
  await home.call("set", { who: "@new", access: "none" });
  for (const device of [laptop, tablet]) await assertPing(device, address);
  // Another ARP reply would hide a lapse.
  for (const device of [laptop, tablet]) {
    await device.ip(`neighbour change ${address} dev eth0 nud permanent`);
    await container.ip(`neighbour change ${device.address} dev eth0 nud permanent`);
  }
  await home.agent.stop();
  await home.startAgent();
  for (const device of [laptop, tablet]) await assertPing(device, address);
});

const DHCP_NEEDS = [...ROUTER_NEEDS, ...["dnsmasq", "busybox"].map(needs.program)];

testWith(DHCP_NEEDS, "a paused device gets its lease from a server on the LAN", async () => {
  await using home = await Home.create();
  const { tablet, laptop } = home;
  const options = "-k -C /dev/null --port=0 --no-ping --pid-file= --leasefile-ro --log-facility=-";
  const range = "--dhcp-range=192.168.1.100,192.168.1.199";
  const server = home.use(startProcess(laptop.wrap("dnsmasq", ...options.split(" "), range)));
  await until("dnsmasq", () => server.stderr.includes("DHCP, IP range"));
  await home.call("pause", { who: tablet.mac });
  await mustRun(tablet.wrap("busybox", ..."udhcpc -i eth0 -nqf -t 10 -T 1 -s true".split(" ")));
  await home.assertAccess(tablet, "none");
});

const COUNTING_NEEDS = [...ROUTER_NEEDS, needs.program("iperf3")];

testWith(COUNTING_NEEDS, "large segments count as the frames that go on the wire", async () => {
  await using home = await Home.create();
  const { tablet, internet, space } = home;
  // The router then cuts the segments up as it sends them, and the far ends count real frames.
  for (const port of ["lan1", "wan"]) {
    await mustRun(space.wrap("ethtool", "-K", port, "tso", "off", "gso", "off"));
  }
  const server = home.use(startProcess(internet.wrap("iperf3", "--server", "--forceflush")));
  await until("iperf3", () => server.stdout.includes("listening"));
  await home.call("set", { who: tablet.mac, name: "tablet" });
  await home.transact(rule("steals no count", `dl_src=${tablet.mac}`, "normal"));
  // One direction at a time, since with both at once either could starve the other.
  const runs = ON_INTERNET.flatMap((address) => [[address], [address, "--reverse"]]);
  for (const [index, [address, ...direction]] of runs.entries()) {
    await assertPing(tablet, address);
    await until("iperf3", () => server.stdout.split("listening").length > index + 1);
    await mustRun(tablet.wrap("iperf3", "--client", address, "--bytes", "20M", ...direction));
  }
  const { up_bytes, down_bytes } = await home.call("device", { who: "tablet" });
  // The uploads are about 29,000 frames. Acknowledgements count the same on both sides.
  const framesAdded = internet.receivedPackets("eth0") - space.receivedPackets("lan1");
  assert(framesAdded > 14_500, "no large segments");
  for (const [counted, host] of [[up_bytes, internet], [down_bytes, tablet]]) {
    const onWire = host.receivedBytes("eth0");
    assert(Math.abs(counted / onWire - 1) < 0.01, `counted ${counted} of ${onWire}`);
  }
});
