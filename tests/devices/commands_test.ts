// The commands and the tool, against a whole agent in a made-up home.
import assert from "node:assert/strict";
import { displayWidth } from "../../src/base/display_width.ts";
import { UserError } from "../../src/base/errors.ts";
import { runInProcess } from "../support/in_process.ts";
import { tempFolder, until } from "../support/processes.ts";
import { Router, seconds } from "./support.ts";

const EMPTY = ["set", []];

Deno.test("a pause is in force on return, approves nobody, and lapses", async () => {
  await using router = await Router.boot();
  const { home } = router;
  const paused = JSON.parse(
    await router.cli("devices", "pause", "tablet", "--for", "30m", "--json"),
  );
  assert.equal(home.accessOf("tablet"), "none");
  assert.deepEqual([paused.group, paused.reason], ["new", "paused"]);
  assert(Math.abs(paused.until - home.dateMs / 1000 - 1800) < 30);
  assert.equal(home.accessOf("tablet", 1000 * paused.until), "full");
  const [state] = await router.rows("Device_State", ["mac", "==", paused.mac]);
  assert.deepEqual([state.access, state.reason, state.until], ["none", "paused", paused.until]);

  await router.reboot();
  assert.equal(await router.standing("tablet"), "none paused");
  home.skip(1801);
  assert.equal(await router.standing("tablet"), "full default");
  const [row] = await router.rows("Device_Config");
  assert.deepEqual([row.paused, row.until, row.group, row.os_persist], [EMPTY, EMPTY, "new", true]);
});

Deno.test("a device's column wins over its group's, then paused, schedule and access", async () => {
  await using router = await Router.boot({ date: "2027-01-04T22:00Z" });
  const after = async (name, args) => {
    const { note } = await router.call(name, args);
    return [await router.standing("PS5"), note];
  };
  await router.call("set", { who: "@kids", access: "local" });
  assert.deepEqual(await after("set", { who: "PS5", group: "@Kids" }), ["local access", ""]);
  assert.deepEqual(await after("set", { who: "PS5", access: "full" }), ["full access", ""]);
  assert.equal((await after("set", { who: "@kids", schedule: ["9pm-7am"] }))[0], "none schedule");
  assert.match(
    (await after("resume", { who: "PS5" }))[1],
    /still blocked by the schedule of the group kids/,
  );
  assert.equal((await after("set", { who: "PS5", schedule: ["1am-7am"] }))[0], "full access");
  assert.equal((await after("pause", { who: "@kids" }))[0], "none paused");
  assert.match(
    (await after("resume", { who: "PS5" }))[1],
    /still paused, because the group kids is/,
  );
  assert.equal((await after("resume", { who: "PS5", seconds: 600 }))[0], "full access");
  assert.match((await after("pause", { who: "@kids" }))[1], /still decide for: PS5/);
  router.home.skip(601);
  assert.equal(await router.standing("PS5"), "none paused");
  await router.call("resume", { who: "@kids" });
  assert.equal((await after("set", { who: "PS5", schedule: [""] }))[0], "none schedule");
  assert.equal((await router.call("device", { who: "PS5" })).until, seconds("2027-01-05T07:00Z"));
  await router.call("resume", { who: "@kids", seconds: 60 });
  assert.equal((await after("set", { who: "PS5", access: "" }))[0], "local access");
});

Deno.test("with @new at none, only set approves a device, and forget takes that back", async () => {
  await using router = await Router.boot();
  await router.call("set", { who: "nas" });
  const { note, members } = await router.call("set", { who: "@new", access: "none" });
  assert.match(note, /^Waiting for approval: .*, and \d+ more/);
  assert.equal(members.length, 13);
  assert.equal(router.home.accessOf("02:11:22:33:44:55"), "none");
  assert.equal(await router.standing("nas"), "full default");
  await router.call("pause", { who: "tablet" });
  assert.match((await router.call("resume", { who: "tablet" })).note, /still waits for approval/);
  await router.call("resume", { who: "tablet", seconds: 60 });
  assert.equal(await router.standing("tablet"), "none access");
  assert.equal((await router.call("set", { who: "tablet", name: "Anna" })).group, "");
  assert.equal(await router.standing("anna"), "full default");
  assert.match(
    await router.cli("devices", "forget", "anna"),
    /new device again, so it has no access/,
  );
  assert.equal(await router.standing("tablet"), "none access");
});

Deno.test("a stranger who takes a device's name does not get its commands", async () => {
  await using router = await Router.boot();
  const { mac } = await router.call("set", { who: "PS5", name: "console" });
  const stranger = router.home.add({ hostname: "console" });
  router.home.update("PS5", { online: false });
  await router.reboot();
  assert.equal((await router.call("pause", { who: "console" })).mac, mac);
  assert.equal(router.home.accessOf(stranger.mac), "full");
});

Deno.test("a group is renamed with its members", async () => {
  await using router = await Router.boot();
  assert.match((await router.call("set", { who: "PS5", group: "kids" })).note, /no settings yet/);
  await router.call("pause", { who: "@KIDS" });
  await router.call("set", { who: "@kids", name: "teens" });
  const groups = await router.call("groups");
  assert.deepEqual(groups.map(({ name, paused }) => [name, paused]), [["new", null], [
    "teens",
    true,
  ]]);
  assert.equal(await router.standing("PS5"), "none paused");
  assert.match((await router.call("forget", { who: "@teens" })).note, /Still in the group: PS5/);
  assert.equal(await router.standing("PS5"), "full default");
});

Deno.test("a mistake is refused with its cause, and stores nothing", async () => {
  await using router = await Router.boot();
  const mistakes = [
    [["pause", "tablt"], /no device is named "tablt"; did you mean "tablet"/],
    [["pause", "@nwe"], /no group @nwe; did you mean "@new"/],
    [["pause", "tablet", "--for", "30"], /--for takes a number with s, m, h or d/],
    [["show", "02:00:00:00:00:01"], /no device has the address/],
    [["show", "@kids"], /no group @kids/],
    [["set", "tablet", "--name", "x", "--schedule", "9pm-25"], /"9pm-25": at column 5.*forms work/],
    [["set", "tablet", "--access", "non"], /none, "", not "non"; did you mean "none"/],
    [["pause", "new"], /no device is named "new"; did you mean "@new"/],
    [["pause", "a\nb"], /named "a\\u000ab"/],
    [["set", "tablet", "--name", "10.0.0.1"], /look like a MAC or IP address/],
    [["set", "tablet", "--name", "a\x1b[2J"], /control characters/],
    [["set", "tablet", "--group", "g".repeat(65)], /at most 64 characters/],
    [["set", "tablet", ...Array(17).fill("--schedule=9pm-7am")], /at most 16 schedules/],
    [["set", "@new", "--name", "old"], /cannot be renamed/],
    [["set", "@a", "--group", "b"], /cannot be in another group/],
  ];
  for (const [args, cause] of mistakes) {
    await assert.rejects(router.cli("devices", ...args), cause);
  }
  assert.deepEqual([await router.rows("Device_Config"), await router.rows("Device_Group")], [
    [],
    [],
  ]);
});

Deno.test("a command says so if the kernel has not taken its change", async () => {
  await using router = await Router.boot();
  const { gate } = router.home, { setPolicy } = gate;
  gate.setPolicy = () => {
    throw new UserError("Cannot allocate memory");
  };
  await assert.rejects(router.cli("devices", "pause", "nas"), /stored, but not in force.*allocate/);
  assert.match((await router.call("status")).problems.join(), /the kernel refuses the policy/);
  gate.setPolicy = setPolicy;
  gate.failure = () => "lan1 has no hook";
  await assert.rejects(router.cli("devices", "pause", "PS5"), /not in force yet: lan1 has no hook/);
  assert.equal(router.home.accessOf("nas"), "none");
});

Deno.test("the list is an aligned table by name, whatever a device calls itself", async () => {
  await using router = await Router.boot();
  router.home.update("nas", { hostname: `书房的\u202e${"x".repeat(60)}` });
  router.home.update("PS5", { rate: { up: 12_500, down: 1_250_000 } });
  await router.cli("devices", "set", "PS5", "--name", "A console", "--schedule", "Sun-Thu 9pm–7am");
  const [heads, ...lines] = (await router.cli("devices")).trimEnd().split("\n");
  assert.equal(lines.length, 14);
  assert.match(lines[0], /^A console +192.168.1.107 +78:c8:81:\S+ +wired .* full until /);
  assert.match(lines.at(-1), /offline/);
  const macColumns = lines.map((line) => displayWidth(line.split(/(?:\w\w:){5}/)[0]));
  assert.deepEqual([...new Set(macColumns)], [heads.indexOf("MAC")]);
  assert(!lines.join().includes("\u202e"));

  const shown = await router.cli("devices", "show", "a console");
  assert.match(shown, /^schedule +sun-thu 21:00-07:00$/m);
  assert.match(shown, /^10 minutes +down [·▁-█]{30} /m);
  assert.match(await router.cli("status"), /^devices +12 of 14 online, 13 new, 0 without full/m);
});

Deno.test("devices comes in pages, and with charts", async () => {
  await using router = await Router.boot();
  const all = (await router.call("devices")).map(({ mac }) => mac);
  const page = await router.call("devices", { limit: 3, after: all[4], chart: true });
  assert.deepEqual(page.map(({ mac }) => mac), all.slice(5, 8));
  assert.equal(page[0].chart.length, 20);
  router.home.zoneRule = "IST-5:30";
  assert.equal((await router.call("traffic")).utc_offset, 19_800);
});

Deno.test("devices needs a kernel bridge, and says so", async () => {
  using folder = tempFolder();
  const path = `${folder.path}/c.jsonc`;
  Deno.writeTextFileSync(path, '{"runDir": "run", "stateDir": "state",\n"devices": {}}');
  const { code, stderr } = await runInProcess("--config", path, "serve", "--check");
  assert.equal(code, 1);
  assert.match(stderr, /c.jsonc:2.*devices needs a kernel bridge, such as "bridges"/);
});

Deno.test("a command says so if it has done other than its user may think", async () => {
  await using router = await Router.boot();
  const noteOf = async (name, args) => (await router.call(name, { who: "PS5", ...args })).note;
  assert.equal(await noteOf("forget"), "It had no settings.");
  await noteOf("pause");
  assert.match(await noteOf("resume", { seconds: 60 }), /pause will not come back/);
  assert.equal(await noteOf("resume", { seconds: 60 }), "");
  for (const who of ["PS5", "@new"]) {
    const note = await noteOf("set", { who, schedule: ["9:30-7:00"] });
    assert.match(note, /^09:30-07:00 starts in the morning/);
  }
  assert.equal(await noteOf("set", { schedule: ["9:30pm-7:00", "9:00-15:00", "sun all day"] }), "");
  assert.equal(await noteOf("forget"), "It is a new device again, so it has no access.");
});

Deno.test("the router's gateway is never in @new, and only its own row limits it", async () => {
  await using router = await Router.boot();
  await router.call("pause", { who: "@new" });
  router.home.add({ hostname: "modem", isGateway: true });
  await until("the gateway to pass", () => router.home.accessOf("modem") === "full");
  const { group, note } = await router.call("pause", { who: "modem" });
  assert.deepEqual([group, await router.standing("modem")], ["", "none paused"]);
  assert.match(note, /this router's gateway/);
  await router.call("resume", { who: "modem" });
  await router.reboot();
  assert.equal(await router.standing("modem"), "full default");
  router.home.update("modem", { isGateway: false });
  await until("it to be new", () => router.home.accessOf("modem") === "none");
});

Deno.test("a command that limits a device warns of traffic that skips the kernel's program", async () => {
  await using router = await Router.boot();
  router.home.gate.problems = () => [{ kind: "bypass", text: "flow offload is on" }];
  const who = "PS5", warning = "Warning: flow offload is on.";
  assert.equal((await router.call("pause", { who })).note, warning);
  assert.equal((await router.call("resume", { who })).note, "");
  assert.equal((await router.call("set", { who, schedule: ["9pm-7am"] })).note, warning);
});

Deno.test("a random MAC address is mentioned when a limit is set, and not at each pause", async () => {
  await using router = await Router.boot();
  const who = "tablet";
  assert.match((await router.call("set", { who, schedule: ["9pm-7am"] })).note, /a random one/);
  assert.equal((await router.call("pause", { who })).note, "");
});
