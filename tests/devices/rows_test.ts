// `Device_Config` and `Device_Group` as tables: controllers, checkpoints, roles and the store.
import assert from "node:assert/strict";
import { SocketController } from "../checkpoint/socket_controller.ts";
import { commit, map, named, op, SCHEMA, set } from "../support/database.ts";
import { setManager } from "../support/ovsdb_server.ts";
import { until } from "../support/processes.ts";
import { guestOf } from "../support/roles.ts";
import { Router, startManager } from "./support.ts";

const MAC = "0a:bb:0c:dd:ee:ff";
const device = (row) => op.insert("Device_Config", { mac: MAC, ...row });
const group = (name, row) => op.insert("Device_Group", { name, ...row });
const macOf = (number) =>
  `02:00:00:00:${number.toString(16).padStart(4, "0").replace(/../, "$&:")}`;
const problemsOf = async (router) => (await router.call("status")).problems;

/** Sixteen ranges a day, which no other number has. */
function busySchedule(number) {
  const range = (hour) => `${hour}:00-${hour}:${10 + (hour === 0 ? number % 40 : number / 40 | 0)}`;
  return set(...Array.from({ length: 16 }, (_, hour) => range(hour)));
}

Deno.test("a client's row is in force with the reply, and its MAC address has one spelling", async () => {
  await using router = await Router.boot();
  assert.equal(
    await router.transact(device({ mac: "0A-BB-0C-DD-EE-FF", paused: true })),
    undefined,
  );
  assert.equal(router.home.accessOf(MAC), "none");
  assert.equal((await router.rows("Device_Config"))[0].mac, MAC);
  assert.equal(
    (await router.transact(device({ mac: "0abb.0cdd.eeff" }))).error,
    "constraint violation",
  );
  await router.cli("ovsh", "u", "Device_Config", "-w", "mac==0ABB0CDDEEFF", "paused:=false");
  assert.equal(await router.standing(MAC), "full default");
});

Deno.test("a client's bad row is refused with its column", async () => {
  await using router = await Router.boot();
  const refusals = [
    [device({ mac: "tablet" }), /column mac of table Device_Config: expected an address/],
    [op.insert("Device_Config", {}), /column mac/],
    [device({ mac: "01:00:5e:00:00:01" }), /multicast/],
    [device({ paused: true, until: Date.now() }), /column until .*milliseconds/],
    [
      group("kids", { schedule: set("9pm-7am", "mon 9") }),
      /column schedule .*column 6.*forms work/,
    ],
  ];
  for (const [operation, cause] of refusals) {
    assert.match((await router.transact(operation)).details, cause);
  }
  await assert.rejects(
    router.cli("ovsh", "i", "Device_Group", "name:=a", "schedule:=late"),
    /forms work/,
  );
  await router.cli("ovsh", "i", "Device_Group", "name:=new", "schedule:=Mon 11am–1pm");
  assert.equal(await router.standing("tablet"), "none schedule");
  const mutation = op.mutate("Device_Group", [], ["schedule", "insert", "late"]);
  assert.match((await router.transact(mutation)).details, /forms work/);
});

Deno.test("a row without os_persist lasts until a reboot, unless a command stores it", async () => {
  await using router = await Router.boot();
  const rows = [1, 2, 3].map((n) => device({ mac: macOf(n), name: `d${n}`, access: "local" }));
  await router.transact(...rows);
  await router.call("pause", { who: "d1" });
  await router.call("resume", { who: "d2" });
  assert.match(await router.cli("devices", "show", "d3"), /a reboot loses it/);
  await router.stop();
  await router.start();
  assert.equal(await router.standing("d3"), "local access");
  await router.reboot();
  assert.deepEqual((await router.rows("Device_Config")).map(({ name }) => name), ["d1"]);
  assert.equal(await router.standing("d1"), "none paused");
});

Deno.test("a seeded row is found by any spelling, and a command's change to it is stored once", async () => {
  const files = { seed: [device({ mac: MAC.toUpperCase(), name: "tv" })] };
  await using router = await Router.boot({ config: { seed: "seed" }, files });
  await router.call("pause", { who: "tv" });
  for (let boot = 0; boot < 2; boot++) {
    await router.reboot();
    const rows = await router.rows("Device_Config");
    assert.deepEqual(rows.map(({ mac, paused }) => [mac, paused]), [[MAC, true]]);
    assert.deepEqual(await problemsOf(router), []);
  }
});

Deno.test("bad stored rows block no restore, and are problems until they are fixed", async () => {
  await using router = await Router.boot({ config: { devices: undefined } });
  await router.transact(
    device({ mac: "0ABB0CDDEEFF", schedule: set("secret", "11:00-13:00"), os_persist: true }),
    device({ mac: "secret", os_persist: true }),
    group("new", { access: "local", os_persist: true }),
  );
  await assert.rejects(router.call("devices"), /has no "devices" key/);
  router.configure({ devices: {} });
  await router.reboot();
  assert.deepEqual([await router.standing(MAC), await router.standing("nas")], [
    "none schedule",
    "local access",
  ]);
  const problems = await problemsOf(router);
  assert.equal(problems.filter((text) => /Device_Config row \S+ is ignored/.test(text)).length, 2);
  assert.doesNotMatch(problems.join(), /secret/);
  const byMac = (mac) => [["mac", "==", mac]];
  assert.equal(
    await router.transact(op.update("Device_Config", byMac(MAC), { name: "tv" })),
    undefined,
  );
  await router.call("set", { who: "tv", schedule: ["11:00-13:00"] });
  await router.transact(op.delete("Device_Config", byMac("secret")));
  assert.deepEqual(await problemsOf(router), []);
});

Deno.test("a rollback undoes commands, and history has them but no state", async () => {
  await using router = await Router.boot();
  await router.call("pause", { who: "PS5" });
  await router.cli("checkpoint");
  await router.call("resume", { who: "PS5" });
  await router.call("set", { who: "@new", access: "local" });
  const tables = (await router.call("history")).flatMap(({ tables }) => Object.keys(tables));
  assert.deepEqual(tables, ["Device_Config", "Device_Config", "Device_Group"]);
  await router.cli("rollback");
  assert.deepEqual([router.home.accessOf("PS5"), router.home.accessOf("nas")], ["none", "full"]);
  await router.cli("checkpoint");
  await router.call("forget", { who: "PS5" });
  await router.reboot();
  assert.equal(await router.standing("PS5"), "none paused");
});

Deno.test("the guard keeps a controller's pause only if the kernel has it", async () => {
  await using controller = await SocketController.listen("allows");
  const seed = [op.insert("Open_vSwitch", {}), ...setManager({ target: controller.target })];
  const remotes = ["db:Open_vSwitch,Open_vSwitch,manager_options"];
  const config = { seed: "seed", remotes, guard: { seconds: 20 } };
  await using router = await Router.boot({ config, files: { seed } });
  const openOne = async () => (await router.call("status")).checkpoint.open;
  router.home.gate.failure = () => "no hook";
  await controller.transact(device({ paused: true, os_persist: true }));
  assert.deepEqual(await openOne(), { remote: controller.target, secondsLeft: null });
  router.home.gate.failure = () => undefined;
  await until("the proof", async () => await openOne() === null);
  await router.reboot();
  assert.equal(await router.standing(MAC), "none paused");
});

Deno.test("an export carries the rows to another router, and a reset frees everybody", async () => {
  await using first = await Router.boot();
  await first.call("set", { who: "PS5", name: "console", group: "kids" });
  await first.call("set", { who: "@kids", schedule: ["11:00-13:00"] });
  const file = `${first.folder.path}/export`;
  await first.cli("psm", "export", file);
  assert.doesNotMatch(Deno.readTextFileSync(file), /Device_State|DHCP_leased_IP/);
  await using second = await Router.boot();
  await second.call("set", { who: "PS5", name: "other" });
  await second.cli("psm", "import", file);
  assert.equal(second.home.accessOf("PS5"), "none");
  assert.equal((await second.rows("Device_Config")).length, 1);
  await second.cli("reset", "--yes");
  assert.equal(await second.standing("PS5"), "full default");
  await assert.rejects(second.call("device", { who: "console" }), /no device is named/);
});

Deno.test("rows and schedules past their limits are refused", async () => {
  await using router = await Router.boot();
  const many = Array.from({ length: 1024 }, (_, n) => device({ mac: macOf(n + 1), group: "all" }));
  assert.equal(await router.transact(...many), undefined);
  await assert.rejects(router.call("pause", { who: "PS5" }), /nothing has changed.*1024/);
  const refusal = await router.transact(group("all", { schedule: busySchedule(0) }));
  assert.match(refusal.details, /114688 times of no access a week, and the limit is 14000/);
  const twice = { who: "@all", schedule: ["1:00-2:00", "3:00-4:00"] };
  await assert.rejects(router.call("set", twice), /nothing has changed.*limit is 14000/);
  assert.deepEqual(await router.rows("Device_Group"), []);
});

Deno.test("more schedules than a transaction may bring are still enforced", async () => {
  const seed = Array.from(
    { length: 200 },
    (_, n) => device({ mac: macOf(n + 1), schedule: busySchedule(n) }),
  );
  await using router = await Router.boot({ config: { seed: "seed" }, files: { seed } });
  const { devices } = router.home.policy;
  assert([...devices.values()].reduce((sum, { changes }) => sum + changes.length, 0) <= 32_768);
  assert.equal(await router.standing(macOf(200)), "none schedule");
  assert.match((await problemsOf(router)).join(), /need the agent running/);
  assert.equal((await router.call("pause", { who: macOf(1) })).reason, "paused");
});

Deno.test("a foreign schema gains the tables, unless it has others of those names", async () => {
  await using router = await Router.boot({ config: { schema: "s" }, files: { s: SCHEMA } });
  await router.call("pause", { who: "tablet" });
  await router.reboot();
  assert.equal(await router.standing("tablet"), "none paused");
  await router.stop();
  const Device_Group = { isRoot: true, columns: { paused: { type: "boolean" } } };
  const schema = { ...SCHEMA, tables: { ...SCHEMA.tables, Device_Group } };
  Deno.writeTextFileSync(`${router.folder.path}/s`, JSON.stringify(schema));
  await assert.rejects(router.reboot(), /devices needs Device_Group.paused to have the type/);
});

Deno.test("a role can be limited to pausing, and leaves rows to the owner", async () => {
  await using manager = await startManager("2027-01-04T12:00Z");
  const { database, home, mac } = manager;
  commit(
    database,
    op.insert("RBAC_Permission", { authorization: "", update: set("paused", "until") }, "p"),
    op.insert("RBAC_Role", { name: "sitter", permissions: map(["Device_Config", named("p")]) }),
    device({ mac, access: "local" }),
  );
  const sitter = {
    kind: "client",
    name: "ssl:1",
    role: "sitter",
    commonName: "s",
    isConfined: true,
  };
  const update = (row) => database.transact([op.update("Device_Config", [], row)], sitter)[0];
  assert.equal(update({ access: "full" }).error, "permission error");
  assert.deepEqual(update({ paused: true }), { count: 1 });
  assert.equal(home.accessOf(mac), "none");

  const guest = guestOf(database, "Device_Group");
  const group = (_, index) => op.insert("Device_Group", { name: `g${index}` });
  assert.match(guest(...Array.from({ length: 33 }, group)).details, /only half of the 64 rows/);
  assert.equal(guest(...Array.from({ length: 32 }, group)), undefined);
});

Deno.test("an until that is ages away is a pause without an end", async () => {
  const seed = [device({ paused: true, until: 2 ** 53 - 1, schedule: "9pm-7am" })];
  await using router = await Router.boot({ config: { seed: "seed" }, files: { seed } });
  assert.match(await router.cli("devices", "show", MAC), /^access +paused$/m);
});

Deno.test("an imported row replaces the device's row, however its MAC address is typed", async () => {
  await using router = await Router.boot();
  await router.call("set", { who: MAC, access: "full" });
  const exported = await router.cli("psm", "export"), file = `${router.folder.path}/edited`;
  Deno.writeTextFileSync(file, exported.replace(MAC, "0A-BB-0C-DD-EE-FF").replace("full", "none"));
  await router.cli("psm", "import", file);
  for (const next of [() => router.cli("psm", "import", file), () => router.reboot(), () => {}]) {
    assert.equal(await router.standing(MAC), "none access");
    assert.deepEqual((await router.rows("Device_Config")).map(({ mac }) => mac), [MAC]);
    assert.deepEqual(await problemsOf(router), []);
    await next();
  }
  await router.call("forget", { who: MAC });
  assert.equal(await router.cli("psm", "list", "--json"), "[]\n");
});

Deno.test("two spellings of one address do not keep other rows' lapsed pauses", async () => {
  const seed = [
    device({ mac: MAC.toUpperCase(), os_persist: true }),
    device({}),
    device({ mac: macOf(1), paused: true, until: 1 }),
  ];
  await using router = await Router.boot({ config: { seed: "seed" }, files: { seed } });
  assert.deepEqual(await router.rows("Device_Config", ["paused", "==", true]), []);
  assert.match((await problemsOf(router)).join(), /another row has the same mac/);
});
