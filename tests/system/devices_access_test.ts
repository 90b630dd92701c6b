// An owner's commands, from the command line to real packets.
import assert from "node:assert/strict";
import { exists } from "../../src/base/files.ts";
import { INTERNET, ROUTER, Router, ROUTER_NEEDS } from "../flow/kernel/router.ts";
import { op } from "../support/database.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, run, sleep, until } from "../support/processes.ts";

async function createHome() {
  const router = await Router.create();
  await router.addBridge();
  await router.addWan();
  const hosts = [await router.addHost(1), await router.addHost(2)];
  return Object.assign(router, {
    hosts,
    start: (more) => router.startAgent({ devices: {}, ubusSocket: "none", ...more }),
    async devices(...args) {
      const { code, stdout, stderr } = await router.cli("devices", ...args, "--json");
      assert.equal(code, 0, stderr);
      return JSON.parse(stdout);
    },
    /** Whether each host gets an answer from the Internet. */
    whoPasses: () => Promise.all(hosts.map((host) => reaches(host, INTERNET))),
  });
}

async function reaches(host, address) {
  return (await run(host.wrap("ping", "-c1", "-W1", address))).code === 0;
}

const sleepUntil = (seconds) => sleep(1000 * seconds - Date.now());

testWith(ROUTER_NEEDS, "a pause holds with the agent killed, and ends on time", async () => {
  await using home = await createHome();
  const [tablet, laptop] = home.hosts;
  await home.start();
  assert.deepEqual(await home.whoPasses(), [true, true]);
  await until("both devices", async () => (await home.devices()).length === 2);
  await home.devices("set", tablet.address, "--name", "tablet");
  await home.devices("pause", laptop.mac);
  const { until: end } = await home.devices("pause", "tablet", "--for", "8s");
  await home.agent.stop("SIGKILL");
  assert.deepEqual(await home.whoPasses(), [false, false]);
  assert(await reaches(laptop, ROUTER.address));
  await sleepUntil(end + 0.1);
  assert.deepEqual(await home.whoPasses(), [true, false]);
  await home.start();
  assert.equal((await home.devices("show", "tablet")).config.paused, null);
  await home.devices("resume", laptop.mac);
  assert.deepEqual(await home.whoPasses(), [true, true]);
});

testWith(ROUTER_NEEDS, "a bedtime starts and ends in local time with the agent dead", async () => {
  await using home = await createHome();
  // A zone with odd seconds brings the next whole minute near.
  const odd = 59 - (Math.floor(Date.now() / 1000) + 16) % 60, offset = 5 * 3600 + odd;
  await home.start({ under: ["env", `TZ=ODD-5:00:${odd}`] });
  const edge = 60 * Math.ceil((Date.now() / 1000 + offset + 10) / 60) - offset;
  const time = (hours) =>
    new Date(1000 * (edge + offset + 3600 * hours)).toISOString().slice(11, 16);
  const [early, late] = home.hosts;
  await home.devices("set", early.mac, "--schedule", `${time(-1)}-${time(0)}`);
  const report = await home.devices("set", late.mac, "--schedule", `${time(0)}-${time(1)}`);
  assert.equal(report.until, edge);
  await home.agent.stop("SIGKILL");
  assert.deepEqual(await home.whoPasses(), [false, true]);
  await sleepUntil(edge + 0.1);
  assert.deepEqual(await home.whoPasses(), [true, false]);
});

testWith(
  ROUTER_NEEDS,
  "after a reboot, a pause and @new hold, and a new MAC escapes nothing",
  async () => {
    await using before = await createHome();
    await before.start();
    await before.devices("set", before.hosts[0].mac, "--name", "tablet");
    await before.devices("set", before.hosts[1].mac, "--name", "laptop");
    await before.devices("pause", "tablet");
    await before.devices("set", "@new", "--access", "none");
    await before.agent.stop("SIGKILL");

    await using home = await createHome();
    await home.start({ stateDir: `${before.folder}/state` });
    assert.deepEqual(await home.whoPasses(), [false, true]);
    await home.agent.stop("SIGKILL");
    const [tablet] = home.hosts, disguise = "06:12:34:56:78:9a";
    await tablet.ip(`link set eth0 address ${disguise}`);
    assert(await reaches(tablet, ROUTER.address));
    assert.deepEqual(await home.whoPasses(), [false, true]);
    await home.start({ stateDir: `${before.folder}/state` });
    const { group, access, random_mac } = await home.devices("show", disguise);
    assert.deepEqual([group, access, random_mac], ["new", "none", true]);
    await home.devices("set", disguise);
    assert.deepEqual(await home.whoPasses(), [true, true]);
  },
);

testWith(
  [...ROUTER_NEEDS, needs.program("unshare")],
  "on full flash the commands work until the reserve is gone, and then detaching frees a device",
  async () => {
    await using home = await createHome();
    const state = `${home.folder}/state`;
    Deno.mkdirSync(state);
    const mount = 'mount -t tmpfs -o size=512k flash "$0"; exec "$@"';
    await home.start({ under: ["unshare", "--mount", "sh", "-ec", mount, state] });
    const [tablet, laptop] = home.hosts;
    await home.devices("pause", tablet.mac);
    const filler = `/proc/${(await home.status()).pid}/root${state}/filler`;
    const reserve = filler.replace("filler", "flash-reserve");
    let priority = 0;
    const fill = async () => {
      await mustRun(["sh", "-c", 'cat /dev/zero >> "$0"; true', filler]);
      // A controller's changes use up the store's last block, and none of the reserve.
      const insert = () =>
        op.insert("WAN_Config", { type: "dhcp", priority: priority++, os_persist: true });
      await assert.rejects(async () => {
        while (priority < 500) await home.transact([insert()]);
      }, /No space left/);
    };
    const isWhole = () => exists(reserve) && [...Deno.readDirSync(reserve)].length === 8;
    await until("the reserve", isWhole);
    const macs = Array.from({ length: 600 }, (_, at) => `06000000${1000 + at}`);
    await home.transact(
      macs.map((mac) => op.insert("Device_Config", { mac, group: "many", os_persist: true })),
    );
    await fill();
    const renamed = await home.cli("devices", "set", "@many", "--name", "too many");
    assert.match(renamed.stderr, /nothing has changed/);
    assert(isWhole(), "a change that fails spends nothing");
    // The pause has to make a row, which its first attempt takes back.
    for (const name of ["resume", "forget", "pause"]) {
      await fill();
      await home.devices(name, tablet.mac);
      assert.equal(await reaches(tablet, INTERNET), name !== "pause");
    }
    assert(!isWhole());
    assert.equal((await home.cli("checkpoint", "--seconds", "600")).code, 0);
    await home.devices("pause", laptop.mac);
    await fill();
    assert.equal((await home.cli("confirm")).stderr, "");
    assert.deepEqual(await home.whoPasses(), [false, false]);
    Deno.removeSync(filler);
    await home.devices("resume", laptop.mac);
    await until("a whole reserve", isWhole);

    Deno.removeSync(reserve, { recursive: true });
    await fill();
    const resumed = await home.cli("devices", "resume", tablet.mac, "--for", "1h");
    assert.match(resumed.stderr, /nothing has changed: .*"ovsagent flow detach" frees/);
    assert.match((await home.cli("devices", "pause", laptop.mac)).stderr, /nothing has changed/);
    assert.deepEqual(await home.whoPasses(), [false, true]);
    assert.equal((await home.cli("flow", "detach")).code, 0);
    assert.deepEqual(await home.whoPasses(), [true, true]);
    const { stdout: list } = await home.cli("devices");
    assert.match(list, /paused \(not in force\)\n[^]*not in force: `flow detach` has freed every/);
    assert.match((await home.devices("show", "@new")).now.not_in_force, /flow detach/);
    const { problems } = await home.status();
    assert.match(JSON.stringify(problems), /`flow detach` has freed every device/);
  },
);

testWith(ROUTER_NEEDS, "closing @new on an access point leaves its gateway open", async () => {
  await using home = await createHome();
  const [modem, laptop] = home.hosts, stranger = await home.addHost(3);
  await home.start();
  await home.devices("set", laptop.mac);
  await home.devices("set", "@new", "--access", "none");
  const reached = () => Promise.all([modem, stranger].map((it) => reaches(laptop, it.address)));
  const untilReached = (...wanted) =>
    until(`${wanted}`, async () => `${await reached()}` === `${wanted}`);
  assert.deepEqual(await reached(), [false, false]);
  await home.space.ip(`route add default via ${modem.address}`);
  await untilReached(true, false);
  await home.agent.stop("SIGKILL");
  await home.start();
  assert.deepEqual(await reached(), [true, false]);

  await home.space.ip("route delete default", "neighbour flush dev br-lan");
  assert.equal((await home.devices("show", modem.mac)).access, "full");
  await home.space.ip(`route add default nexthop via ${INTERNET} nexthop via ${stranger.address}`);
  await untilReached(false, true);

  // A device that claims the address of the WAN's gateway gains nothing.
  await home.space.ip(
    `route replace default via ${INTERNET}`,
    `neighbour add ${INTERNET} lladdr ${stranger.mac} dev br-lan`,
  );
  await untilReached(false, false);
});
