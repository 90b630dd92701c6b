// The whole chain: Chromium, the shipped files, the stand-ins for uhttpd and ubusd, and a real agent
// in this process, which watches a made-up home.
import assert from "node:assert/strict";
import { launchBrowser, ROUTER_NAME, SCREENS } from "../../scripts/demo/browser.ts";
import { COOKIE, PAGE_PATH, serveLuci } from "../../scripts/demo/web_server.ts";
import { Agent } from "../../src/agent/agent.ts";
import { loadConfig } from "../../src/agent/config.ts";
import { connect } from "../../src/client/mod.ts";
import { Log } from "../../src/server/daemon/log.ts";
import { MadeUpHome } from "../devices/made_up_home.ts";
import { startOpenWrt } from "../settings/support.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, OVSAGENT, until } from "../support/processes.ts";

export const BROWSER_NEEDS = [needs.program("chromium")];
export const TABS = ["Overview", "Devices", "Groups", "Rules", "History"];

let launching;
Deno.test.afterAll(async () => await (await launching)?.close());

export function browserTest(name, fn) {
  testWith(BROWSER_NEEDS, name, fn);
}

/**
 * `await using tab = await openTab(url, { screen: "phone" })`. Its `page` is Playwright's. An
 * exception in the page fails the test.
 */
export async function openTab(url, { screen = "desktop", session, ...options } = {}) {
  const browser = await (launching ??= launchBrowser());
  const context = await browser.newContext({ ...SCREENS[screen], ...options });
  context.setDefaultTimeout(30_000);
  const useSession = (value) =>
    context.addCookies([{ name: COOKIE, value, domain: ROUTER_NAME, path: "/cgi-bin/luci/" }]);
  if (session !== undefined) await useSession(session);
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.stack));
  await page.goto(url);
  return {
    page,
    useSession,
    async [Symbol.asyncDispose]() {
      await context.close();
      assert.deepEqual(errors, []);
    },
  };
}

/** `await using site = await startSite()`. `config` is added to the agent's configuration. */
export async function startSite({ size, dialect, config = {} } = {}) {
  const stack = new AsyncDisposableStack();
  const { ubusd, ubusSocket, wan, folder, procd } = stack.use(startOpenWrt());
  const bridges = { "br-lan": { ports: [] } };
  const settings = { runDir: "run", stateDir: "state", workers: 1, devices: {}, ...config };
  Deno.writeTextFileSync(
    `${folder}/config`,
    JSON.stringify({ ubusSocket, wan, bridges, ...settings }),
  );
  const loaded = loadConfig(`${folder}/config`);
  const home = new MadeUpHome({ size });
  let agent;
  const site = Object.assign(stack, {
    ...{ home, ubusd, procd },
    async startAgent() {
      agent = await Agent.start({ ...loaded, home }, new Log({ level: "off" }), () => {});
      await until("the object", () => ubusd.objects.includes("ovsagent"));
    },
    async stopAgent() {
      await agent?.stop();
      agent = undefined;
    },
    /** Runs a command behind the page's back. */
    async call(method, args) {
      const reply = await ubusd.call("ovsagent", method, args);
      assert.equal(reply.error, undefined);
      return reply[method] ?? reply;
    },
    cli: (...args) => mustRun([...OVSAGENT, "--config", `${folder}/config`, ...args]),
    async insert(table, ...rows) {
      const db = await connect(`unix:${loaded.socket}`);
      await db.transact((tx) => rows.forEach((row) => tx.insert(table, row)));
      db.close();
    },
    /** Resolves to a page that a new login has opened at `#route`. */
    async open(route, { username = "mum", canWrite = true, ...options } = {}) {
      const session = site.web.logins.logIn({ username, canWrite });
      const url = `http://${ROUTER_NAME}:${site.web.port}${PAGE_PATH}#${route}`;
      const { page, useSession } = stack.use(await openTab(url, { session, ...options }));
      return Object.assign(page, { session, useSession });
    },
  });
  stack.defer(site.stopAgent);
  await site.startAgent();
  site.web = stack.use(await serveLuci(ubusd, { dialect, pollMs: 200 }));
  return site;
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name, exact: true });
export const field = (scope, name) =>
  scope.getByLabel(name, { exact: true }).and(scope.locator("input, select"));
export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const rowOf = (page, name) => page.getByRole("row").filter({ has: link(page, name) });
export const sees = (scope, text) => scope.getByText(text).first().waitFor();

/** Resolves once the page has polled the agent a few more times. */
export async function afterPolls(page) {
  for (let polls = 0; polls < 3; polls++) {
    await page.waitForResponse((response) => response.request().postData()?.includes('"status"'));
  }
}

/** Resolves to the refusal that a field points to, once there is one. */
export async function refusalOf(input) {
  const id = await until("a refusal", () => input.getAttribute("aria-describedby"));
  return await input.page().locator(`[id="${id}"]`).textContent();
}

/** A poll may show a command's effect before that command has ended. */
export function untilIdle(page) {
  return page.waitForFunction(() => !document.querySelector('[aria-busy="true"]'));
}
