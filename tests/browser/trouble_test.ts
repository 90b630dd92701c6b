// The page with a stopped agent, a lost connection, an expired login and a read-only one.
import assert from "node:assert/strict";
import { ACL_FILE, APP } from "../../scripts/build/page.ts";
import { pageRoot, UBUS_PATHS } from "../../scripts/demo/web_server.ts";
import * as ui from "./support.ts";

const { browserTest, button, field, link, rowOf, sees, startSite } = ui;

for (const dialect of ["uhttpd", "luci"]) {
  browserTest(`a stopped agent is reported, and the page recovers (${dialect})`, async () => {
    await using site = await startSite({ dialect });
    const page = await site.open(`devices/${site.home.device("tablet").mac}`);
    await field(page, "Name").fill("Mia's tablet");
    await site.stopAgent();
    await sees(page.getByRole("alert"), "ovsagent is not running.");
    await button(page, "Save").click();
    await sees(page.getByRole("alert"), "That was not done");
    const latecomer = await site.open("devices");
    await sees(latecomer, "ovsagent is not running.");

    await site.startAgent();
    await page.getByText("ovsagent is not running.").waitFor({ state: "detached" });
    await button(page, "Save").click();
    await link(latecomer, "Mia's tablet").waitFor();
  });

  browserTest(`an expired login is reported, and the next one goes on (${dialect})`, async () => {
    await using site = await startSite({ dialect });
    const page = await site.open(`devices/${site.home.device("tablet").mac}`);
    await field(page, "Name").fill("Mia's tablet");
    site.web.logins.sessions.delete(page.session);
    await sees(page.getByRole("alert"), "Your login has expired.");
    await button(page, "Log in").waitFor();

    // This is what logging in from another tab does.
    const reloaded = page.waitForEvent("load");
    await page.useSession(site.web.logins.logIn({ username: "dad", canWrite: true }));
    await reloaded;
    await button(page, "Save").click();
    await page.getByRole("heading", { name: "Mia's tablet" }).waitFor();
    assert.equal((await site.call("history")).at(-1).client.user, "dad");
  });

  browserTest(`a read-only login is refused by the ACL (${dialect})`, async () => {
    await using site = await startSite({ dialect });
    const { mac } = site.home.device("tablet");
    const page = await site.open("devices", { canWrite: false });
    assert(await button(page, "Pause tablet").isDisabled());
    await button(page, "Pause tablet").evaluate((it) => (it.disabled = false, it.click()));
    await sees(page.getByRole("alert"), "Your login is not allowed to do that.");

    const { write } = JSON.parse(Deno.readTextFileSync(await pageRoot() + ACL_FILE))[APP];
    for (const method of write.ubus.ovsagent) {
      const params = [page.session, "ovsagent", method, { who: mac }];
      const url = `http://127.0.0.1:${site.web.port}${UBUS_PATHS[dialect]}`;
      const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "call", params });
      const reply = await (await fetch(url, { method: "POST", body })).json();
      assert.equal(reply.error.code, -32002, method);
    }
    assert.deepEqual(await site.call("history"), []);

    const enabled = new Set();
    for (const route of [`devices/${mac}`, "groups", "rules"]) {
      await page.evaluate((hash) => location.hash = hash, route);
      await ui.afterPolls(page);
      for (const text of await page.locator("button:enabled").allTextContents()) enabled.add(text);
    }
    assert.deepEqual([...enabled].filter((it) => !/^Show more/.test(it)), ["Check again", "Trace"]);
  });
}

browserTest("a lost connection and a dropped reply are reported, and pass", async () => {
  await using site = await startSite({ size: 3 });
  const page = await site.open("devices");
  await sees(page, "3 devices");
  await page.context().setOffline(true);
  await sees(page.getByRole("alert"), "The router does not answer.");
  await page.context().setOffline(false);
  await page.getByRole("alert").waitFor({ state: "detached" });

  // ubusd drops the data when too much is queued, and still reports success.
  await page.route("**/ubus/", (route) => route.fulfill({ json: { id: 1, result: [0] } }));
  await sees(page.getByRole("alert"), "too busy");
  await sees(rowOf(page, "tablet"), "Internet on");
  await page.unrouteAll();
  await page.getByRole("alert").waitFor({ state: "detached" });
});

browserTest("a call that hangs is given up, so that polls go on", async () => {
  await using site = await startSite({ size: 3 });
  const page = await site.open("devices");
  await sees(page, "3 devices");
  await page.evaluate(() => {
    const timeout = AbortSignal.timeout.bind(AbortSignal);
    AbortSignal.timeout = (ms) => timeout(ms / 10);
  });
  await page.route("**/ubus/", () => {});
  await sees(page.getByRole("alert"), "ovsagent does not answer.");
  await page.unrouteAll({ behavior: "ignoreErrors" });
  site.home.add();
  await sees(page, "4 devices");
});
