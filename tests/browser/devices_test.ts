// What a parent does on the tabs Devices and Groups.
import assert from "node:assert/strict";
import { until } from "../support/processes.ts";
import * as ui from "./support.ts";

const { browserTest, button, field, link, region, rowOf, sees, startSite } = ui;
const namesOn = (page) => page.locator(".ovs-who a").allTextContents();

browserTest("one tap on a phone pauses a device, and history names who did it", async () => {
  await using site = await startSite();
  const page = await site.open("devices", { screen: "phone" });
  const { mac, ipv4 } = site.home.device("tablet");
  const row = rowOf(page, "tablet");
  for (const text of [mac, ipv4, /Wi-Fi, -\d+/, /↓ .*bit\/s/, "Internet on"]) await sees(row, text);

  await button(page, "Pause tablet").tap();
  await sees(row, "Paused");
  assert.equal(site.home.accessOf("tablet", Date.now() + 30 * 86_400_000), "none");
  await button(page, "Resume tablet").tap();
  await sees(row, "Internet on");
  assert.equal(site.home.accessOf("tablet"), "full");

  await button(page, "Pause tablet for 1 hour").tap();
  await sees(row, /until \d\d:\d\d/);
  const accessAfter = (minutes) => site.home.accessOf("tablet", Date.now() + minutes * 60_000);
  assert.deepEqual([accessAfter(58), accessAfter(61)], ["none", "full"]);

  await link(page, "History").tap();
  await sees(page.getByRole("row").filter({ hasText: "Resumed tablet" }), "mum in LuCI");
  await site.cli("devices", "set", "tablet", "--name", "Mia");
  await sees(page.getByRole("row").filter({ hasText: "Changed tablet" }), "ovsagent devices");
});

browserTest("devices are searched and sorted, and no poll moves a row", async () => {
  await using site = await startSite({ size: 6 });
  const page = await site.open("devices");
  await sees(page, "6 devices, 5 online");
  const byName = ["iPhone", "living-room-tv", "PS5", "tablet", "work-laptop", "Pixel-8"];
  assert.deepEqual(await namesOn(page), byName);
  site.home.update("iPhone", { online: false });
  site.home.add({ hostname: "another" });
  await sees(page, "7 devices, 5 online");
  assert.deepEqual(await namesOn(page), [...byName, "another"]);

  await field(page, "Sort by").selectOption("Address");
  assert.deepEqual(await namesOn(page), site.home.devices.map(({ hostname }) => hostname));
  await field(page, "Search").fill(site.home.device("PS5").mac.toUpperCase());
  assert.deepEqual(await namesOn(page), ["PS5"]);
  await field(page, "Search").fill("LAPTOP work");
  assert.deepEqual(await namesOn(page), ["work-laptop"]);
});

browserTest("the keyboard alone pauses and renames a device, and keeps its place", async () => {
  await using site = await startSite({ size: 3 });
  const page = await site.open("overview");
  const hasFocus = (target) => target.evaluate((it) => it === document.activeElement);
  const tabTo = async (target) => {
    await target.waitFor();
    for (let presses = 0; !await hasFocus(target); presses++) {
      assert(presses < 40, `cannot reach ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo(link(page, "Devices"));
  await page.keyboard.press("Enter");
  await tabTo(button(page, "Pause tablet"));
  await page.keyboard.press("Space");
  await sees(rowOf(page, "tablet"), "Paused");
  await ui.afterPolls(page);
  assert(await hasFocus(button(page, "Resume tablet")));

  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await tabTo(field(page, "Name"));
  await page.keyboard.type("Mia");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Mia" }).waitFor();
  await page.goBack();
  assert(await hasFocus(link(page, "Mia")));
});

browserTest("a refusal stands beside its field, and nothing typed is lost", async () => {
  await using site = await startSite();
  const { mac } = site.home.device("tablet");
  const page = await site.open(`devices/${mac}`);
  const typed = () => Promise.all(["Name", "Access"].map((it) => field(page, it).inputValue()));
  await field(page, "Name").fill("@tablet");
  await field(page, "Access").selectOption("Home network only");
  await ui.afterPolls(page);
  await button(page, "Save").click();
  assert.match(await ui.refusalOf(field(page, "Name")), /cannot start with @/);
  assert.equal(site.home.accessOf(mac), "full");
  assert.deepEqual(await typed(), ["@tablet", "local"]);
  await page.reload();
  assert.deepEqual(await typed(), ["@tablet", "local"]);

  await field(page, "Name").fill("Mia's tablet");
  await button(page, "Save").click();
  await sees(page, "Saved.");
  assert.equal(site.home.accessOf(mac), "local");
  // Once it is saved, a field follows the agent again.
  await site.call("set", { who: mac, name: "Theo's tablet" });
  await until("the new name", async () => (await typed())[0] === "Theo's tablet");

  await page.getByText("Forget this device…").click();
  await button(page, "Forget this device").click();
  await sees(rowOf(page, "tablet"), "Internet on");
});

browserTest("a device gets a fixed address and a forward, and the doctor's word", async () => {
  await using site = await startSite();
  const { mac } = site.home.device("PS5");
  const page = await site.open(`devices/${mac}`, { screen: "phone" });
  for (const name of [/Last ten minutes/, /Last 24 hours/]) {
    await page.getByRole("img", { name }).waitFor();
  }
  await button(page, "Pause PS5").tap();
  await sees(region(page, "Its way to the Internet"), "Fix: choose Resume above.");

  await field(page, "IPv4 address").fill("192.168.1.300");
  await button(page, "Reserve").tap();
  assert.match(await ui.refusalOf(field(page, "IPv4 address")), /Must be an IPv4 address/);
  await field(page, "IPv4 address").fill("192.168.1.50");
  await button(page, "Reserve").tap();
  await button(page, "Remove the fixed address").waitFor();

  await page.getByText("Forward a port").tap();
  await field(page, "Outside port").fill("3074");
  await field(page, "Its port").fill("70000");
  await field(page, "Protocol").selectOption("UDP");
  await button(page, "Forward").tap();
  assert.match(await ui.refusalOf(field(page, "Its port")), /^Must be .* 65535/);
  await field(page, "Its port").fill("3075");
  await button(page, "Forward").tap();
  await sees(page, "UDP port 3074 to its port 3075");
  await ui.untilIdle(page);
  const { forwards: [forward], reservations } = await site.call("settings");
  assert.deepEqual([forward.dst_ipaddr, forward.status], ["192.168.1.50", "success"]);
  assert.deepEqual(reservations.map(({ hw_addr }) => hw_addr), [mac]);
  await page.getByText("Forget this device…").tap();
  await sees(page, "Its port forwards stay open");

  for (const name of ["Remove UDP port 3074", "Remove the fixed address"]) {
    await button(page, name).tap();
    await button(page, name).waitFor({ state: "detached" });
  }
  assert.deepEqual(await site.call("settings"), { forwards: [], reservations: [] });
});

browserTest("a group gets members and a schedule, which is drawn as a week", async () => {
  await using site = await startSite();
  const page = await site.open("groups", { screen: "phone" });
  const adding = region(page, "Add a group");
  await adding.getByLabel("Name").fill("kids");
  await button(adding, "Add").tap();
  const kids = region(page, "kids");
  await kids.getByLabel("Add a device").selectOption("tablet");
  await button(kids.getByRole("form", { name: "Add a member" }), "Add").tap();
  await link(kids, "tablet").waitFor();

  await kids.getByText("Add a time off").tap();
  const form = kids.getByRole("form", { name: "Add a time off" });
  for (const day of ["Fri", "Sat"]) await form.getByLabel(day).uncheck();
  await form.getByLabel("From").fill("20:30");
  await button(form, "Add").tap();
  for (const name of ["Fri: off 00:00 to 07:00", "Sat: always on", "Sun: off 20:30 to 24:00"]) {
    await kids.getByRole("img", { name, exact: true }).waitFor();
  }
  await sees(kids, /until (\w+ )?(20:30|07:00)/);
  await ui.untilIdle(page);
  await kids.getByRole("button", { name: /^Remove .*20:30-07:00/ }).tap();
  await sees(kids, "No times off");

  await button(kids, "Pause kids").tap();
  await button(kids, "Resume kids").waitFor();
  assert.deepEqual(["tablet", "PS5"].map((it) => site.home.accessOf(it)), ["none", "full"]);
  await button(kids, "Remove tablet").tap();
  await kids.getByText("Delete this group…").tap();
  assert.equal(site.home.accessOf("tablet"), "full");
  await button(kids, "Delete this group").tap();
  await kids.waitFor({ state: "detached" });
});

browserTest("a device that a schedule holds can be allowed for a while", async () => {
  await using site = await startSite({ size: 3 });
  await site.call("set", { who: "tablet", schedule: ["00:00-12:00", "12:00-00:00"] });
  const page = await site.open("devices");
  await sees(rowOf(page, "tablet"), "Off by schedule");
  await button(page, "Allow tablet for 30 minutes").click();
  await sees(rowOf(page, "tablet"), /Internet on\s*until/);
  assert.equal(site.home.accessOf("tablet", Date.now() + 31 * 60_000), "none");
});

browserTest("new devices wait for approval, which only a clear request gives", async () => {
  await using site = await startSite({ size: 3 });
  const page = await site.open("groups");
  const newcomers = region(page, "New devices");
  await newcomers.getByRole("combobox").selectOption("Waits, blocked");
  await button(newcomers, "Save").click();
  await sees(page, "3 devices waiting for approval");
  await button(page, "Approve iPhone").click();
  await sees(page, "2 devices waiting for approval");
  assert.equal(site.home.accessOf("iPhone"), "full");

  await link(page, "tablet").click();
  const settings = region(page, "Settings"); // The tab that is being left has a name and a Save too.
  await field(settings, "Name").fill("Whose is this?");
  await button(settings, "Save").click();
  await sees(page, "Saved.");
  assert.equal(site.home.accessOf("tablet"), "none");
  await button(page, "Approve Whose is this?").click();
  await sees(page.locator(".ovs-heading"), "Internet on");
  assert.equal(site.home.accessOf("tablet"), "full");
});

browserTest("times follow the router's clock, and say so if the browser's differs", async () => {
  await using site = await startSite({ size: 3 });
  const { until: end } = await site.call("pause", { who: "tablet", seconds: 600 });
  const { utc_offset } = await site.call("traffic");
  const onRouter = new Date((end + utc_offset) * 1000).toISOString().slice(11, 16);
  const page = await site.open("devices", { timezoneId: "Pacific/Chatham" });
  await sees(rowOf(page, "tablet"), new RegExp(`until ${onRouter}.*, router time`));
  await link(page, "Groups").click();
  await sees(page, /The router's clock says \d\d:\d\d/);
});

browserTest(
  "a double tap does not reach the button that has taken the first one's place",
  async () => {
    await using site = await startSite({ size: 3 });
    await site.call("set", { who: "@new", access: "none" });
    const page = await site.open("groups", { screen: "phone" });
    await sees(page, "3 devices waiting for approval");
    const { x, y } = await button(page, "Approve iPhone").boundingBox();
    // The moment between the taps never ends, however slow this machine is.
    await page.evaluate(() => {
      const { setTimeout } = globalThis;
      globalThis.setTimeout = (run, ms) => ms === 500 ? 0 : setTimeout(run, ms);
    });
    await page.touchscreen.tap(x + 20, y + 20);
    await sees(page, "2 devices waiting for approval");
    await page.touchscreen.tap(x + 20, y + 20);
    await ui.afterPolls(page);
    assert.equal((await site.call("status")).devices.new, 2);
  },
);

browserTest(
  "a renamed group keeps its members and its pause, and takes no other's name",
  async () => {
    await using site = await startSite({ size: 3 });
    await site.call("set", { who: "tablet", group: "kids" });
    await site.call("set", { who: "@guests" });
    await site.call("pause", { who: "@kids" });
    const page = await site.open("groups", { screen: "phone" });
    const kids = region(page, "kids");
    await kids.getByText("Rename this group").tap();
    await field(kids, "New name").fill("guests");
    await button(kids, "Rename").tap();
    assert.match(await ui.refusalOf(field(kids, "New name")), /already/);
    await field(kids, "New name").fill("Children");
    await button(kids, "Rename").tap();
    await link(region(page, "Children"), "tablet").waitFor();
    assert.equal(await kids.count(), 0);
    assert.equal(site.home.accessOf("tablet"), "none");
  },
);

browserTest("a long outage does not make the router's clock look wrong", async () => {
  await using site = await startSite({ size: 3 });
  const page = await site.open("groups");
  await ui.afterPolls(page);
  await page.route("**/ubus/", (route) => route.fulfill({ json: { id: 1, result: [4] } }));
  await sees(page, "ovsagent is not running.");
  await page.evaluate(() => {
    for (const clock of [Date, performance]) {
      const now = clock.now.bind(clock);
      clock.now = () => now() + 3_600_000;
    }
  });
  // Another kind of outage draws the tab again.
  await page.route("**/ubus/", (route) => route.abort());
  await sees(page, "The router does not answer.");
  assert.equal(await page.getByText("The router's clock says").count(), 0);
});

browserTest("naming a new device lifts no limit that the group new puts on it", async () => {
  await using site = await startSite({ size: 3 });
  const rename = async (who) => {
    const { mac } = site.home.device(who);
    const page = await site.open(`devices/${mac}`);
    await ui.afterPolls(page);
    await field(page, "Name").fill(`Whose ${who}?`);
    await button(page, "Save").click();
    await sees(page, "Saved.");
    return (await site.call("device", { who: mac })).group;
  };
  assert.equal(await rename("living-room-tv"), "");
  await site.call("set", { who: "@new", schedule: ["21:00-07:00"] });
  assert.equal(await rename("iPhone"), "new");
  // Its pause hides that it waits for approval.
  await site.call("set", { who: "@new", schedule: [], access: "local" });
  await site.call("pause", { who: "tablet", seconds: 600 });
  assert.equal(await rename("tablet"), "new");
});
