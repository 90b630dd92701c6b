// The tabs Overview, Rules and History, and what all tabs have in common.
import assert from "node:assert/strict";
import { until } from "../support/processes.ts";
import * as ui from "./support.ts";

const { browserTest, button, field, link, region, rowOf, sees, startSite } = ui;
const rule = (token, more) => ({ bridge: "br-lan", token, priority: 1, action: "drop", ...more });

browserTest("the overview shows the health, the WAN and the controllers", async () => {
  await using site = await startSite({ config: { remotes: ["unix:absent.sock"] } });
  await site.insert("WAN_Config", { enable: true, priority: 1, type: "dhcp" });
  const page = await site.open("");
  await sees(region(page, "Internet (WAN)"), /^Connected$/);
  await sees(region(page, "Internet (WAN)"), (await site.call("wan")).link.ip);
  await sees(region(page, "Controllers"), /Not connected .*absent\.sock/);
  await page.getByRole("img", { name: /Last ten minutes/ }).waitFor();
  await sees(page, "All is well");
  await site.insert("Openflow_Config", rule("typo", { rule: "tcp_dts=80" }));
  await sees(region(page, "Health"), "1 problem");
  await sees(region(page, "Health"), /^1 rule is not in force\.$/);
  assert.match((await site.call("status")).problems[0], /see ovsagent flow dump/);
});

browserTest("an unconfirmed change counts down, and is kept or undone", async () => {
  await using site = await startSite();
  const page = await site.open("overview");
  const banner = region(page, "Unconfirmed change");
  for (const [name, token] of [["Keep", "kept"], ["Undo now", "undone"]]) {
    await site.call("checkpoint", { seconds: 100 });
    await site.insert("Openflow_Config", rule(token));
    const secondsLeft = async () => parseInt(await banner.getByRole("timer").textContent());
    const first = await secondsLeft();
    await until("the countdown", async () => await secondsLeft() < first);
    await button(banner, name).click();
    await banner.waitFor({ state: "detached" });
  }
  assert.deepEqual((await site.call("rules")).map(({ token }) => token), ["kept"]);
  await sees(page, /A change was undone/);
  await link(page, "History").click();
  await sees(page.getByRole("row").nth(1), /mum in LuCI/);
  await sees(page.getByRole("row").nth(1), "Openflow_Config: removed 1 row");
});

browserTest(
  "rules show their hits or why they are not in force, and a packet is traced",
  async () => {
    await using site = await startSite();
    const dns = rule("dns", { rule: "udp,udp_dst=53", priority: 9 });
    await site.insert("Openflow_Config", rule("typo", { rule: "tcp_dts=80" }), dns);
    const page = await site.open("rules");
    await sees(page.getByRole("row").nth(1), "udp,udp_dst=53");
    await sees(page.getByRole("row").nth(1), "0 packets");
    await sees(page.getByRole("row").nth(2), "Not in force");
    await sees(page.getByRole("row").nth(2).locator(".ovs-hint"), /tcp_dts/);

    await field(page, "Packet").fill("in_port=1,udp,udp_dst=many");
    await button(page, "Trace").click();
    assert.match(await ui.refusalOf(field(page, "Packet")), /many/);
    await field(page, "Packet").fill("in_port=1,udp,udp_dst=53");
    await button(page, "Trace").click();
    await sees(page.getByRole("status"), /"dns"[^]*Result: dropped/);
  },
);

browserTest("long lists come whole, in replies that ubusd does not drop", async () => {
  await using site = await startSite({ size: 400 });
  const rules = Array.from(
    { length: 700 },
    (_, i) => rule(`rule-${i}`, { rule: `tcp,tcp_dst=${i}` }),
  );
  await site.insert("Openflow_Config", ...rules);
  const page = await site.open("overview");
  const sizes = [];
  page.on("response", (response) => sizes.push(Number(response.headers()["content-length"])));
  await link(page, "Devices").click();
  await sees(page, "400 devices");
  await button(page, "Show more (144 left)").click();
  assert.equal(new Set(await page.locator(".ovs-who a").allTextContents()).size, 400);

  // A pause shows without the list being read again, even while a reading is under way.
  const { promise: released, resolve: release } = Promise.withResolvers();
  await page.route("**/ubus/**", async (route) => {
    if (route.request().postData().includes('"devices"')) await released;
    await route.continue();
  });
  await button(page, "Pause tablet").click();
  await sees(rowOf(page, "tablet"), "Paused");
  release();
  await page.unrouteAll({ behavior: "wait" });

  // A command that ends once the list is back on show must not pass its result off as a device.
  const { promise: isBack, resolve: goOn } = Promise.withResolvers();
  await page.route("**/ubus/**", async (route) => {
    if (route.request().postData().includes('"reserve"')) await isBack;
    await route.continue();
  });
  await link(page, "tablet").click();
  await button(page, "Reserve").click();
  await page.goBack();
  await sees(page, "400 devices");
  const reserved = page.waitForResponse((it) => it.request().postData()?.includes('"reserve"'));
  goOn();
  await reserved;
  await page.unrouteAll({ behavior: "wait" });
  await sees(rowOf(page, "tablet"), "Paused");

  await link(page, "Rules").click();
  await sees(page, "700 rules");
  await field(page, "Search").fill("rule-699");
  await sees(page, "tcp_dst=699");
  assert(Math.max(...sizes) > 20_000 && Math.max(...sizes) < 100_000, `${Math.max(...sizes)}`);
});

browserTest("with devices off, the page says how to turn them on", async () => {
  await using site = await startSite({ config: { devices: undefined } });
  const page = await site.open("devices");
  for (const tab of ["Devices", "Groups", "Overview"]) {
    await link(page, tab).click();
    await ui.afterPolls(page);
    const advice = region(page, "Devices are turned off");
    for (const text of ["/etc/ovsagent.jsonc", '"devices": {}', "reload"]) await sees(advice, text);
  }
  await sees(page, "All is well");
});

browserTest("names stay text, no password arrives, and nothing overflows a phone", async () => {
  await using site = await startSite({ size: 3 });
  const markup = `<img src=x onerror="window.injected=1"><b id=x>${"W".repeat(16)}`;
  const { mac } = site.home.add({ hostname: markup });
  await site.call("set", { who: `@${markup}`, schedule: ["21:00-07:00"] });
  await site.call("set", { who: mac, group: markup });
  await site.insert("Openflow_Config", rule(markup, { rule: markup }));
  const other_config = new Map([["username", "alice"], ["password", "hunter2"]]);
  await site.insert("WAN_Config", { enable: true, priority: 1, type: "pppoe", other_config });

  for (const screen of ["phone", "desktop"]) {
    const page = await site.open("overview", { screen, username: markup });
    const bodies = [];
    page.on("response", (response) => bodies.push(response.text().catch(() => "")));
    for (const route of ["devices", `devices/${mac}`, "groups", "rules", "history", "overview"]) {
      await page.evaluate((hash) => location.hash = hash, route);
      await ui.afterPolls(page);
      if (route !== "overview") await sees(page, markup);
      const found = await page.evaluate(() => ({
        elements: document.querySelectorAll("img, #x").length,
        injected: globalThis.injected,
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
      }));
      assert.deepEqual(found, { elements: 0, injected: undefined, overflow: 0 }, route);
    }
    const received = (await Promise.all(bodies)).join("\n");
    assert.match(received, /WAN_Config/);
    assert.doesNotMatch(received, /hunter2/);
    assert(!received.includes(page.session));
    await page.close();
  }
});
