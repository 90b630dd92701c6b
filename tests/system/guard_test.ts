// The guard, with real traffic. The router dials a controller in another namespace: Debian's
// unchanged ovsdb-client, or one that keeps its first connection open.
import assert from "node:assert/strict";
import { Namespace } from "../../scripts/bench/forward/namespace.ts";
import { OvsdbClient } from "../../src/client/client.ts";
import { findBlock } from "../../src/features/checkpoint/reboot_rules.ts";
import { Network, NETWORK_NEEDS } from "../flow/network.ts";
import { runInProcess } from "../support/in_process.ts";
import { needs, testWith } from "../support/needs.ts";
import { ovsIn, setManager } from "../support/ovsdb_server.ts";
import { mustRun, startAgent, startProcess, tempFolder, until } from "../support/processes.ts";
import { SocketController } from "../checkpoint/socket_controller.ts";
import { startRouter } from "../wan/fake_ubusd.ts";
import { STATIC } from "../wan/rows.ts";

const NEEDS = [...NETWORK_NEEDS, needs.program("ovsdb-client")];
const CONTROLLER = "192.0.2.2", TARGET = `tcp:${CONTROLLER}:6640`;
const insert = (table, row) => ({ op: "insert", table, row });

/** The controller is behind `br-lan`, which also stands for the link that netifd brings up. */
async function setUp(network, seconds, { target = TARGET, under = [], seeded = [] } = {}) {
  const { path } = network.use(tempFolder()), router = network.middle;
  const host = await network.addHost("lan1", `${CONTROLLER}/24`);
  await router.ip(
    "link add br-lan type bridge",
    "link set lan1 master br-lan",
    "address add 192.0.2.1/24 dev br-lan",
    "link set br-lan up",
  );
  const openwrt = network.use(startRouter(path));
  const seed = [
    insert("Open_vSwitch", {}),
    ...setManager({ target, max_backoff: 1000 }),
    ...seeded,
  ];
  Deno.writeTextFileSync(`${path}/seed`, JSON.stringify(seed));
  const agent = network.use(
    await startAgent(path, {
      seed: "seed",
      remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options"],
      bridges: { "br-lan": { kernel: true } },
      wan: openwrt.wan,
      ubusSocket: openwrt.ubusSocket,
      guard: { seconds },
    }, { under: router.wrap(...under) }),
  );
  const ovs = ovsIn(path);
  const client = (name, ...args) => host.wrap("ovsdb-client", name, "ptcp:6640", ...args);
  const cli = async (...args) => (await runInProcess("--config", agent.configPath, ...args)).stdout;
  return {
    router,
    host,
    openwrt,
    agent,
    cli,
    checkpoint: async () => JSON.parse(await cli("status", "--json")).checkpoint,
    /** Leaves the reply unread, since a change that cuts the link can take the reply with it. */
    send: (...operations) =>
      network.use(
        ovs.start(...client("transact", JSON.stringify(["Open_vSwitch", ...operations]))),
      ),
    /** Waits to be dialled, prints the Manager table, and answers echoes. */
    listen: () => network.use(ovs.start(...client("monitor", "Manager", "target"))),
  };
}

/** The controller listens all along, so only the cut keeps it from confirming. */
async function assertUndone({ checkpoint, send, listen }, operations, whileOpen = () => {}) {
  const sender = send(...operations);
  await until("the checkpoint", async () => (await checkpoint()).open?.remote === TARGET);
  await whileOpen();
  await sender.stop("SIGKILL");
  const listener = listen();
  await until("the controller to be back in touch", () => listener.stdout.includes(TARGET), 60_000);
  const { open, lastRollback } = await checkpoint();
  assert.deepEqual([open, lastRollback?.cause], [null, "silence"]);
}

testWith(NEEDS, "a controller that sets a wrong target is back in touch", async () => {
  await using network = await Network.create();
  await assertUndone(await setUp(network, 3), setManager({ target: `tcp:${CONTROLLER}:1` }));
});

testWith(NEEDS, "a controller that drops its own traffic is back in touch", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 3);
  const rule = { token: "oops", bridge: "br-lan", priority: 9, rule: "ip", action: "drop" };
  await assertUndone(gateway, [insert("Openflow_Config", { ...rule, os_persist: true })]);
  assert.equal(JSON.parse(await gateway.cli("psm", "list", "--json")).length, 0);
});

testWith(NEEDS, "a controller that sets a wrong WAN address is back in touch", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 3);
  const { router, openwrt: { netifd } } = gateway;
  const other_config = ["map", Object.entries(STATIC)];
  const row = { enable: true, type: "static_ipv4", other_config, os_persist: true };
  // The stand-in moves no packets, so the test unplugs the controller for as long as the row is in use.
  let isBack;
  await assertUndone(gateway, [insert("WAN_Config", row)], async () => {
    await router.ip("link set lan1 nomaster");
    await until("the row's link", () => netifd.online?.name === "ovswan");
    isBack = until("the router's own wan", () => netifd.online?.name === "wan")
      .then(() => router.ip("link set lan1 master br-lan"));
  });
  await isBack;
});

testWith(NEEDS, "a controller that still answers is not rolled back", async () => {
  await using network = await Network.create();
  const { checkpoint, send, listen, cli } = await setUp(network, 60);
  const rule = { token: "fine", bridge: "br-lan", priority: 9, rule: "udp", action: "drop" };
  await send(insert("Openflow_Config", rule)).exited;
  assert.equal((await checkpoint()).open.remote, TARGET);
  listen();
  await until("the confirmation", async () => (await checkpoint()).open === null);
  assert.equal((await checkpoint()).lastRollback, null);
  assert.equal(await cli("ovsh", "-r", "s", "Openflow_Config", "token"), "fine\n");
  assert.match(await cli("history"), /tcp:192\.0\.2\.2:6640\n {2}Openflow_Config: insert 1/);
});

const rule = (token, priority, rule, action) =>
  insert("Openflow_Config", { token, bridge: "br-lan", priority, rule, action, os_persist: true });
const allow = (...matches) => [
  rule("rest", 1, undefined, "drop"),
  ...matches.map((match) => rule(match, 9, match, "normal")),
];
const volatile = (operation) => ({ ...operation, row: { ...operation.row, os_persist: false } });
const byToken = (token) => ({ table: "Openflow_Config", where: [["token", "==", token]] });
const unflag = (token) => ({ op: "update", ...byToken(token), row: { os_persist: false } });

/** Carries connections from a namespace to a port on this one's loopback. */
async function relay(listener, port) {
  for await (const outer of listener) {
    const inner = await Deno.connect({ hostname: "127.0.0.1", port });
    outer.readable.pipeTo(inner.writable).catch(() => {});
    inner.readable.pipeTo(outer.writable).catch(() => {});
  }
}

/** The controller's first connection stays open, and works whatever the outcome is. */
async function connect(network, { host, checkpoint, agent }, hostname = "0.0.0.0") {
  const controller = network.use(await SocketController.listen("allows"));
  relay(network.use(host.enter(() => Deno.listen({ hostname, port: 6640 }))), controller.port);
  const outcomes = () => agent.stderr.match(/the checkpoint is confirmed|rolled back: .*/g) ?? [];
  const routerState = async () => {
    const [{ rows }] = await controller.transact({
      op: "select",
      table: "Router_State",
      where: [],
    });
    return rows[0];
  };
  return async (operations, whileOpen = () => {}) => {
    const earlier = outcomes().length;
    const results = await controller.transact(...operations);
    assert.deepEqual(results.filter((it) => it?.error), []);
    await whileOpen();
    await until("the checkpoint to end", async () => (await checkpoint()).open === null, 60_000);
    // The log says "confirmed" outright. In the row, that looks like a rollback that has yet to show.
    const outcome = await until("the outcome in the log", () => outcomes()[earlier]);
    await until("Router_State", async () => (await routerState()).checkpoint[1].length === 0);
    if (!outcome.startsWith("rolled back")) return "confirmed";
    const { reason } = Object.fromEntries((await routerState()).last_rollback[1]);
    assert.equal(`rolled back: ${reason}`, outcome);
    return reason;
  };
}

for (
  const [name, rules] of [
    ["an allow-list that forgets ARP", allow("ip")],
    ["a rule that drops new TCP connections", [rule("syn", 9, "tcp,tcp_flags=+syn", "drop")]],
  ]
) {
  testWith(NEEDS, `${name} is rolled back`, async () => {
    await using network = await Network.create();
    const gateway = await setUp(network, 3), outcomeOf = await connect(network, gateway);
    assert.match(await outcomeOf(rules), /did not answer/);
    assert.equal(JSON.parse(await gateway.cli("psm", "list", "--json")).length, 0);
  });
}

testWith(NEEDS, "an allow-list with ARP is confirmed, and a static neighbour stays", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 3), outcomeOf = await connect(network, gateway);
  const { router, host } = gateway;
  assert.equal(
    await outcomeOf([...allow("ip", "arp"), rule("typo", 5, "no", "drop")]),
    "confirmed",
  );
  const [{ address }] = JSON.parse(await mustRun(host.wrap("ip", "-j", "link", "show", "eth0")));
  await router.ip(`neigh replace ${CONTROLLER} lladdr ${address} dev br-lan nud permanent`);
  assert.equal(await outcomeOf([rule("udp", 10, "udp", "drop")]), "confirmed");
  assert.match(await mustRun(router.wrap("ip", "neigh")), /PERMANENT/);
});

testWith(NEEDS, "the neighbour that is looked up anew is the gateway", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 3, { target: "tcp:198.51.100.1:6640" });
  await gateway.host.ip("address add 198.51.100.1/32 dev eth0");
  await gateway.router.ip(`route add default via ${CONTROLLER}`);
  assert.match(await (await connect(network, gateway))(allow("ip")), /did not answer/);
});

/** The router and the host share 2001:db8::/64. `addRoutes` leads to a controller beyond it. */
async function assertNeedsIpv6Neighbour(controller, addRoutes = () => {}) {
  await using network = await Network.create();
  const gateway = await setUp(network, 4, { target: `tcp:[${controller}]:6640` });
  for (const [side, link, last] of [[gateway.router, "br-lan", 1], [gateway.host, "eth0", 2]]) {
    side.enter(() => Deno.writeTextFileSync(`/proc/sys/net/ipv6/conf/${link}/disable_ipv6`, "0"));
    await side.ip(`address add 2001:db8::${last}/64 dev ${link} nodad`);
  }
  await addRoutes(gateway);
  const outcomeOf = await connect(network, gateway, "::");
  assert.equal(await outcomeOf(allow("tcp6", "icmp6")), "confirmed");
  assert.match(await outcomeOf([unflag("icmp6")]), /block neighbour discovery for 2001:db8::2/);
  assert.match(await outcomeOf([{ op: "delete", ...byToken("icmp6") }]), /not answer/);
}

testWith(NEEDS, "an IPv6 neighbour is looked up anew too", async () => {
  await assertNeedsIpv6Neighbour("2001:db8::2");
});

testWith(NEEDS, "an IPv6 route with a source, as on OpenWrt, is followed", async () => {
  await assertNeedsIpv6Neighbour("2001:db8:9::1", async ({ host, router }) => {
    await host.ip("address add 2001:db8:9::1/128 dev eth0 nodad");
    await router.ip("route add default from 2001:db8::/64 via 2001:db8::2");
  });
});

// Another remote's dial makes the kernel forget the next hop, and may come just after this one's.
testWith(NEEDS, "a connection whose next hop is forgotten proves nothing", async () => {
  await using router = await Namespace.create();
  await router.ip("link add br-lan up type bridge", "address add 192.0.2.1/24 dev br-lan");
  const address = { bytes: Uint8Array.of(192, 0, 2, 2), linkIndex: 0 };
  const flowSwitch = { bridges: [{ name: "br-lan", kernel: true }] };
  assert.throws(
    () => router.enter(() => findBlock({ address, port: 6640, nameServers: [] }, { flowSwitch })),
    /next hop/,
  );
});

testWith(NEEDS, "a rule that the kernel was never given is not confirmed", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 1), outcomeOf = await connect(network, gateway);
  await gateway.cli("flow", "detach");
  assert.equal(
    await outcomeOf([insert("WAN_Config", { type: "dhcp", enable: false })]),
    "confirmed",
  );
  assert.match(await outcomeOf(allow("ip")), /had not taken effect/);
});

testWith(
  [...NEEDS, needs.program("dnsmasq")],
  "a cached name does not hide a lost DNS",
  async () => {
    await using network = await Network.create();
    const { path } = network.use(tempFolder());
    Deno.writeTextFileSync(`${path}/resolv.conf`, "nameserver 127.0.0.1\n");
    const script = `mount --bind ${path}/resolv.conf /etc/resolv.conf && exec "$@"`;
    const under = ["unshare", "--mount", "sh", "-c", script, "sh"];
    const gateway = await setUp(network, 4, { target: "tcp:cloud.test:6640", under });
    const { router, host } = gateway;
    const dnsmasq = (namespace, ...args) =>
      network.use(startProcess(namespace.wrap(
        ...[
          "dnsmasq",
          "--no-daemon",
          "--conf-file=/dev/null",
          "--no-resolv",
          "--no-hosts",
          ...args,
        ],
      )));
    await router.ip("link set lo up");
    dnsmasq(host, "--local=/test/", `--host-record=cloud.test,${CONTROLLER},3600`);
    dnsmasq(router, `--server=${CONTROLLER}`);
    const outcomeOf = await connect(network, gateway);
    assert.equal(await outcomeOf([rule("ping", 9, "icmp", "drop")]), "confirmed");
    assert.match(await outcomeOf([rule("dns", 9, "udp,tp_dst=53", "drop")]), /did not answer/);
    assert.match(
      await outcomeOf([...allow("arp", "tcp"), volatile(rule("udp", 9, "udp", "normal"))]),
      /would block DNS to 192.0.2.2 on br-lan, since rule "udp" lacks os_persist/,
    );
  },
);

const DROP_ALL = rule("rest", 1, undefined, "drop"),
  PASS_ALL = rule("all", 20, undefined, "normal");
const CLOUD = insert("Openflow_Tag", { name: "cloud", cloud_value: CONTROLLER, os_persist: true });
const BY_TAG = allow("arp", "ip,nw_dst=${cloud}", "ip,nw_src=${cloud}");
const inTable = (table, operation) => ({ ...operation, row: { ...operation.row, table } });

/** Each has the seed's rules, a local client's, the owner's change, and the outcome. */
const REBOOTS = {
  "a stored drop under a volatile allow": [
    [],
    [],
    [DROP_ALL, volatile(PASS_ALL)],
    /rule "rest" would block ARP for 192.0.2.2 on br-lan, since rule "all" lacks os_persist/,
  ],
  "a stored allow with a volatile tag": [
    [],
    [],
    [volatile(CLOUD), ...BY_TAG],
    /would block TCP to 192.0.2.2 on br-lan, since rule .* needs \$\{cloud\}, which lacks/,
  ],
  "a stored allow with a stored tag": [[], [], [CLOUD, ...BY_TAG], /^confirmed/],
  "an allow that loses its flag": [[], allow("arp", "ip"), [unflag("ip")], /since rule "ip" lacks/],
  "a stored drop of rewritten answers": [[], [], [
    rule("mark", 9, "tcp,in_port=lan1", "mod_nw_tos:8,resubmit(,1)"),
    inTable(1, rule("marked", 9, "ip,nw_tos=8", "drop")),
    inTable(1, rule("others", 1, undefined, "normal")),
    inTable(1, volatile(PASS_ALL)),
  ], /rule "marked" would block the answer to TCP/],
  "volatile outputs, from which the bridge learns nothing": [
    [
      rule("out", 20, "in_port=LOCAL", "output:lan1"),
      rule("in", 20, "in_port=lan1", "output:LOCAL"),
    ],
    [],
    [
      DROP_ALL,
      { op: "delete", ...byToken("in") },
      volatile(rule("up", 20, "in_port=lan1", "output:LOCAL")),
    ],
    /since rule "up" lacks/,
  ],
  "a stored drop under a seeded allow": [[volatile(PASS_ALL)], [], [DROP_ALL], /^confirmed/],
  "the loss of a stored allow over a deleted seeded drop": [[volatile(DROP_ALL)], [PASS_ALL], [
    { op: "delete", ...byToken("rest") },
    { op: "delete", ...byToken("all") },
  ], /after a reboot, rule "rest" would block ARP/],
  "a volatile rule beside a stored parental drop": [[], [], [
    rule("bedtime", 9, "dl_src=02:00:00:00:00:99", "drop"),
    volatile(rule("web", 10, "tcp", "normal")),
  ], /^confirmed/],
  "a change beside an older lockout": [[], [DROP_ALL, volatile(PASS_ALL)], [
    rule("udp", 30, "udp", "drop"),
  ], /^confirmed/],
};

async function transactLocally({ agent }, operations) {
  using client = await OvsdbClient.connect(agent.socket);
  await client.transact("Open_vSwitch", operations);
}

for (const [name, [seeded, local, change, outcome]] of Object.entries(REBOOTS)) {
  testWith(NEEDS, `the rules of the next boot: ${name}`, async () => {
    await using network = await Network.create();
    const gateway = await setUp(network, 4, { seeded }),
      outcomeOf = await connect(network, gateway);
    await transactLocally(gateway, local);
    assert.match(await outcomeOf(change), outcome);
  });
}

testWith(NEEDS, "the rules of the next boot: only a bridge on the route counts", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 4);
  await gateway.router.ip(
    "address flush dev br-lan",
    "link set lan1 nomaster",
    "address add 192.0.2.1/24 dev lan1",
  );
  const outcomeOf = await connect(network, gateway);
  assert.equal(await outcomeOf([DROP_ALL, volatile(PASS_ALL)]), "confirmed");
});

testWith(NEEDS, "the rules of the next boot: a stored move to a blocked remote", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 4);
  const { checkpoint, host, send } = gateway;
  await transactLocally(gateway, [
    ...allow("arp", "tcp,tp_dst=6640", "tcp,tp_src=6640"),
    volatile(PASS_ALL),
  ]);
  const other = network.use(await SocketController.listen("allows"));
  relay(network.use(host.enter(() => Deno.listen({ port: 6641 }))), other.port);
  const row = { target: `tcp:${CONTROLLER}:6641`, os_persist: true };
  send({ op: "update", table: "Manager", where: [], row });
  await until("the rollback", async () => (await checkpoint()).lastRollback, 30_000);
  assert.match(await gateway.cli("ovsh", "-r", "s", "Router_State", "last_rollback"), /block TCP/);
});

testWith(NEEDS, "the rules of the next boot: a flag within the seconds is in time", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 20), outcomeOf = await connect(network, gateway);
  const outcome = await outcomeOf([DROP_ALL, volatile(PASS_ALL)], async () => {
    await until(
      "the proof to be withheld",
      async () => ((await gateway.checkpoint()).open?.secondsLeft ?? 20) < 18,
    );
    await transactLocally(gateway, [{
      op: "update",
      ...byToken("all"),
      row: { os_persist: true },
    }]);
  });
  assert.equal(outcome, "confirmed");
});

testWith(NEEDS, "the rules of the next boot: 16,000 of them fit the heap", async () => {
  await using network = await Network.create();
  const gateway = await setUp(network, 15), outcomeOf = await connect(network, gateway);
  for (let first = 0; first < 16_000; first += 500) {
    const rules = Array.from({ length: 500 }, (_, i) => first + i)
      .map((n) => rule(`rule-${n}`, 9, `tcp,nw_dst=10.0.${n >> 8}.${n & 255},tp_dst=80`, "drop"));
    await transactLocally(gateway, rules);
  }
  assert.equal(await outcomeOf([volatile(PASS_ALL), rule("udp", 9, "udp", "drop")]), "confirmed");
  assert.match(await outcomeOf([DROP_ALL]), /since rule "all" lacks os_persist/);
});
