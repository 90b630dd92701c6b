import assert from "node:assert/strict";
import { madeUpMac, START_SECONDS, watchHome } from "./support.ts";

const MINUTE_MS = 60_000;
const PACED = ["down_bytes", "last_seen", "signal", "up_bytes"];

/** Adds bridge entries that nothing else knows of. Returns a function that takes them away. */
function flood({ home }, count, first = 0) {
  const { read } = home.source;
  home.source.read = () => {
    const reading = read();
    const entry = { bridge: "br-lan", port: "lan4", isWifi: false, ageMs: 0 };
    const madeUp = Array.from({ length: count }, (_, index) => [madeUpMac(first + index), entry]);
    return { ...reading, entries: new Map([...madeUp, ...reading.entries]) };
  };
  return () => home.source.read = read;
}

Deno.test("each device has a row that joins its port, addresses, name and signal", async () => {
  await using seen = await watchHome();
  const { _uuid, _version, signal, ...phone } = seen.row("iPhone");
  assert(signal <= -42 && signal > -81);
  assert.deepEqual(JSON.parse(JSON.stringify(phone)), {
    mac: seen.home.device("iPhone").mac,
    name: "iPhone",
    hostname: "iPhone",
    ipv4: ["192.168.1.103"],
    ipv6: ["fd4e:9c1a:2b70::1a1"],
    bridge: "br-lan",
    port: "phy1-ap0",
    link: "wifi",
    random_mac: true,
    online: true,
    last_seen: START_SECONDS,
    group: "new",
    access: "full",
    reason: "default",
    up_bytes: 0,
    down_bytes: 0,
  });
  const { link, random_mac, signal: none } = seen.row("living-room-tv");
  assert.deepEqual([link, random_mac, none], ["wired", false, undefined]);
});

Deno.test("a device that leaves stays listed with when it was last seen, after a kill too", async () => {
  await using seen = await watchHome();
  seen.clock.advance(MINUTE_MS);
  seen.home.update("tablet", { online: false, hasLease: false });
  seen.clock.advance(100);
  assert.equal(seen.row("tablet").online, false);
  seen.clock.advance(10_000);
  await seen.kill();
  seen.clock.advance(60 * MINUTE_MS);
  await seen.start();
  const { online, last_seen, port, ipv4, signal } = seen.row("tablet");
  assert.deepEqual(
    [online, last_seen, port, ipv4, signal],
    [false, START_SECONDS + 60, "phy1-ap0", ["192.168.1.104"], undefined],
  );
});

Deno.test("setting the date moves last_seen, and leaves the history as it was", async () => {
  await using seen = await watchHome();
  const { mac } = seen.home.device("iPhone");
  seen.home.update("iPhone", { rate: { up: 10, down: 1000 } });
  seen.home.update("tablet", { online: false });
  seen.clock.advance(MINUTE_MS);
  const year = 365 * 86_400;
  seen.home.setDate(seen.home.dateMs + 1000 * year);
  seen.clock.advance(10_000);
  assert.equal(seen.row("tablet").last_seen, START_SECONDS + year);
  const { end, down } = seen.lan.series(mac, "recent");
  assert.equal(end, START_SECONDS + year + 70);
  assert.deepEqual(down.slice(-8), [0, ...Array(7).fill(1000)]);
});

Deno.test("counters reach their rows every ten seconds in one transaction, and the rest at once", async () => {
  await using seen = await watchHome({ size: 14 });
  seen.commits.length = 0;
  for (let second = 0; second < 60; second++) {
    seen.home.update("printer", { online: second % 2 === 1 });
    seen.clock.advance(1000);
    seen.lan.refresh();
    assert.equal(seen.row("printer").online, second % 2 === 1);
  }
  const paced = seen.commits.filter(({ columns }) => columns.some((it) => PACED.includes(it)));
  assert.deepEqual(paced.map(({ atMs }) => atMs / 1000), [10, 20, 30, 40, 50, 60]);
  assert.deepEqual(paced[0].columns, PACED);
});

Deno.test("a home in which nothing happens causes no commit", async () => {
  await using seen = await watchHome({
    prepare: ({ home }) => home.devices.forEach((device) => device.online = false),
  });
  seen.commits.length = 0;
  seen.clock.advance(10 * MINUTE_MS);
  assert.deepEqual(seen.commits, []);
});

Deno.test("a client's edits to both tables are undone", async () => {
  await using seen = await watchHome();
  const contents = () =>
    ["Device_State", "DHCP_leased_IP"].map((table) =>
      seen.rows(table).map(({ _uuid, _version, ...row }) => JSON.stringify(row)).sort()
    );
  const before = contents();
  seen.clock.advance(5000);
  seen.client.write((tx) => {
    tx.update("Device_State", { hostname: "tablet" }, { up_bytes: 7, name: "mine" });
    tx.delete("Device_State", { hostname: "iPhone" });
    tx.insert("Device_State", { mac: "02:00:00:00:00:01" });
    tx.delete("DHCP_leased_IP", { hostname: "tablet" });
  });
  assert.deepEqual(contents(), before);
});

Deno.test("DHCP_leased_IP follows the leases, unless another manager fills it", async () => {
  await using seen = await watchHome({ size: 2 });
  seen.home.update("iPhone", { expires: START_SECONDS + 3600 });
  seen.home.update("living-room-tv", { hasLease: false });
  seen.clock.advance(MINUTE_MS);
  seen.home.add({ hostname: "forever", expires: 0 });
  seen.clock.advance(100);
  assert.deepEqual(
    seen.rows("DHCP_leased_IP").map((it) => [it.hwaddr, it.inet_addr, it.hostname, it.lease_time]),
    [
      [seen.home.device("iPhone").mac, "192.168.1.103", "iPhone", 3600],
      [seen.home.device("forever").mac, "192.168.1.104", "forever", 0xffff_ffff],
    ],
  );

  await using foreign = await watchHome({ fillsLeases: false });
  foreign.client.write((tx) => tx.insert("DHCP_leased_IP", { hwaddr: "theirs" }));
  foreign.clock.advance(MINUTE_MS);
  assert.deepEqual(foreign.rows("DHCP_leased_IP").map(({ hwaddr }) => hwaddr), ["theirs"]);
});

Deno.test("rates are live, and both histories add up to the bytes", async () => {
  await using seen = await watchHome({ size: 2 });
  const [tv, phone] = seen.home.devices.map(({ mac }) => mac);
  seen.home.update(tv, { rate: { up: 100, down: 9000 } });
  seen.home.update(phone, { rate: { up: 0, down: 0 } });
  seen.clock.advance(30 * MINUTE_MS);
  seen.home.update(tv, { rate: { up: 0, down: 0 } });
  seen.home.update(phone, { rate: { up: 50, down: 500 } });
  seen.clock.advance(5000);
  seen.lan.refresh();
  const idle = { up_bytes: 180_000, down_bytes: 16_200_000, up_rate: 0, down_rate: 0 };
  assert.deepEqual(seen.lan.usage(tv), idle);
  assert.deepEqual(seen.lan.usage(phone), {
    up_bytes: 250,
    down_bytes: 2500,
    up_rate: 50,
    down_rate: 500,
  });
  assert.equal(seen.lan.usage(undefined).down_bytes, 16_202_500);
  assert.deepEqual(seen.lan.series(undefined, "recent"), {
    step: 10,
    end: START_SECONDS + 1805,
    up: [...Array(59).fill(100), 50],
    down: [...Array(59).fill(9000), 500],
    up_bytes: 59_250,
    down_bytes: 5_312_500,
  });
  assert.deepEqual(seen.lan.series(tv, "day").down, [...Array(93).fill(0), 9000, 9000, 0]);
});

Deno.test("totals and history outlast a restart, and the time in between is filled in", async () => {
  await using seen = await watchHome({ size: 1 });
  const [{ mac }] = seen.home.devices;
  seen.home.update(mac, { rate: { up: 0, down: 1000 } });
  seen.clock.advance(MINUTE_MS);
  await seen.host.stop();
  seen.home.update(mac, { rate: { up: 0, down: 3000 } });
  seen.clock.advance(MINUTE_MS);
  await seen.start();
  const expected = [0, ...Array(6).fill(1000), ...Array(6).fill(3000)];
  assert.deepEqual(seen.lan.series(mac, "recent").down.slice(-13), expected);
  assert.equal(seen.row(mac).down_bytes, 240_000);

  await seen.host.stop();
  seen.home.update(mac, { online: false });
  seen.clock.advance(25 * 60 * MINUTE_MS);
  await seen.start();
  assert.deepEqual(seen.lan.series(mac, "day").down, Array(96).fill(0));
});

Deno.test("with garbled files it starts from the kernel's counts, and shows no burst", async () => {
  await using seen = await watchHome({ size: 1 });
  const [{ mac }] = seen.home.devices;
  seen.home.update(mac, { rate: { up: 0, down: 1000 } });
  seen.clock.advance(MINUTE_MS);
  await seen.host.stop();
  for (const { name } of Deno.readDirSync(seen.runDir)) {
    const path = `${seen.runDir}/${name}`;
    Deno.truncateSync(path, Deno.statSync(path).size - 9);
  }
  await seen.start();
  seen.clock.advance(2000);
  assert.deepEqual(seen.lan.usage(mac), {
    up_bytes: 0,
    down_bytes: 62_000,
    up_rate: 0,
    down_rate: 1000,
  });
  assert.deepEqual(seen.lan.series(mac, "recent").down.slice(-2), [0, 1000]);
});

Deno.test("a total never goes back when the kernel evicts a counter", async () => {
  await using seen = await watchHome({ size: 1 });
  const [{ mac }] = seen.home.devices;
  seen.home.update(mac, { rate: { up: 0, down: 1000 } });
  seen.clock.advance(MINUTE_MS);
  seen.home.gate.forgetCounts([mac]);
  seen.clock.advance(MINUTE_MS);
  assert.equal(seen.lan.usage(mac).down_bytes, 120_000);
});

Deno.test("a configured device is listed before it is seen, and a forgotten one leaves", async () => {
  await using seen = await watchHome();
  const unseen = "00:16:3e:00:00:01";
  seen.configured.add(unseen);
  assert.equal(seen.lan.sightings().get(unseen).online, false);
  seen.clock.advance(10_000);
  seen.home.update("tablet", { online: false });
  seen.clock.advance(100);
  seen.configured.delete(unseen);
  const [tablet, phone] = ["tablet", "iPhone"].map((name) => seen.home.device(name).mac);
  for (const mac of [tablet, phone]) seen.lan.forget(mac);
  assert.equal(seen.lan.usage(phone).down_bytes, 0);
  seen.clock.advance(MINUTE_MS);
  // Its lease is no news to the next run either.
  await seen.kill();
  await seen.start();
  assert.deepEqual(seen.rows().map(({ name }) => name), [
    "living-room-tv",
    "iPhone",
    "work-laptop",
  ]);
});

Deno.test("a flood fills the list, evicts no real device, keeps none out, and is then cleared", async () => {
  await using seen = await watchHome({ size: 14 });
  seen.configured.add("00:16:3e:00:00:01");
  seen.home.add({ hostname: "", hasLease: false });
  seen.clock.advance(100);
  seen.home.update(seen.home.devices.at(-1).mac, { online: false });
  let end = flood(seen, 50_000);
  seen.clock.advance(10_000);
  end();
  end = flood(seen, 50_000, 50_000);
  seen.home.add({ hostname: "newcomer", online: true });
  seen.configured.add("00:16:3e:00:00:02");
  seen.clock.advance(10_000);
  const real = [...seen.configured, ...seen.home.devices.map(({ mac }) => mac)].sort();
  const listed = () => seen.rows().map(({ mac }) => mac).sort();
  assert.equal(listed().length, 2048);
  assert.deepEqual(listed().filter((mac) => real.includes(mac)), real);
  assert.match(seen.lan.problems()[0].text, /more than 2048 MAC addresses/);
  end();
  seen.clock.advance(10_000);
  assert.deepEqual(listed(), real);
  assert.deepEqual(seen.lan.problems(), []);
});

Deno.test("when real devices fill the list, the one that has been away longest gives way", async () => {
  await using seen = await watchHome({
    size: 2048,
    prepare: ({ home }) => home.devices.forEach((device) => device.online = true),
  });
  seen.home.update("iPhone", { online: false });
  seen.clock.advance(10_000);
  seen.home.update("living-room-tv", { online: false });
  seen.home.add({ hostname: "newcomer", online: true });
  seen.clock.advance(10_000);
  const isListed = (name) => seen.row(name) !== undefined;
  assert.deepEqual(["iPhone", "living-room-tv", "newcomer"].map(isListed), [false, true, true]);
  assert.equal(seen.home.gate.readCounts([seen.home.device("iPhone").mac]).size, 0);
});

Deno.test("a full database is a problem until the rows fit again", async () => {
  await using seen = await watchHome({ size: 1 });
  const { maxBytes } = seen.database;
  seen.database.maxBytes = 1;
  for (let i = 0; i < 2000; i++) seen.home.add();
  seen.clock.advance(100);
  assert.match(seen.lan.problems()[0].text, /^cannot write the devices' rows: .*databaseBytes/);
  seen.database.maxBytes = maxBytes;
  seen.clock.advance(10_000);
  assert.deepEqual([seen.lan.problems(), seen.rows().length], [[], 2001]);
});
