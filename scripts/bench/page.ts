/** The page in LuCI with 250 devices: its size, its first view, and what it costs the agent. @module */
import { readdirSync } from "node:fs";
import type { Browser } from "playwright-core";
import { parseOptions } from "../../src/base/options.ts";
import { print } from "../../src/base/output.ts";
import { launchBrowser, SCREENS } from "../demo/browser.ts";
import { furnish } from "../demo/furnishing.ts";
import { startDemoRouter } from "../demo/router.ts";
import { PAGE_PATH, pageRoot, serveLuci } from "../demo/web_server.ts";
import { withSpread } from "./ovsdb/figures.ts";
import { cpuMsOf } from "./ovsdb/servers.ts";

const HELP = `Usage: deno task bench page [--tab NAME]...\n`;
const DEVICES = 250;
const SCREENFUL = 10;
const TABS = ["overview", "devices", "groups", "rules", "history"];
/** Four of LuCI's polls. */
const WATCH_MS = 20_000;
const VIEWS = 3;

/** Resolves to the milliseconds from the request for the page until `rows` rows are drawn. */
async function firstView(
  browser: Browser,
  url: string,
  slowdown: number,
  rows: number,
): Promise<number> {
  const page = await browser.newPage(SCREENS.phone);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Emulation.setCPUThrottlingRate", { rate: slowdown });
  await page.addInitScript(`globalThis.drawn = new Promise((resolve) => {
    const look = () => document.querySelectorAll(".ovs-who").length < ${rows}
      ? requestAnimationFrame(look)
      : setTimeout(() => resolve(performance.now()));
    look();
  })`);
  await page.goto(url);
  const ms: number = await page.evaluate("drawn");
  await page.close();
  return ms;
}

export async function run(args: string[]): Promise<void> {
  const options = { tab: { type: "string", multiple: true }, help: { type: "boolean" } } as const;
  const { values } = parseOptions(args, options);
  if (values.help) return print(HELP);
  const router = await startDemoRouter({ isReal: false, size: DEVICES });
  const guest = { username: "bench", canWrite: true };
  const web = await serveLuci(router.ubusd, { guest });
  await furnish(router, web.logins.logIn(guest));
  const root = await pageRoot();
  for (const name of readdirSync(root, { recursive: true, encoding: "utf8" })) {
    const { isFile, size } = Deno.statSync(`${root}/${name}`);
    if (isFile) print(`/${name}: ${size} bytes\n`);
  }

  const browser = await launchBrowser();
  const url = `http://127.0.0.1:${web.port}${PAGE_PATH}`;
  for (const [slowdown, rows] of [[1, SCREENFUL], [1, DEVICES], [4, SCREENFUL], [4, DEVICES]]) {
    const times = [];
    while (times.length < VIEWS) {
      times.push(await firstView(browser, `${url}#devices`, slowdown, rows));
    }
    const how = slowdown === 1 ? "" : `, with the browser slowed ${slowdown} times`;
    print(`The first ${rows} rows${how}, ms: ${withSpread(times)}\n`);
  }
  for (const tab of values.tab ?? TABS) {
    const page = await browser.newPage();
    await page.goto(`${url}#${tab}`, { waitUntil: "networkidle" });
    const beforeMs = cpuMsOf(router.agentPid);
    await page.waitForTimeout(WATCH_MS);
    const share = (cpuMsOf(router.agentPid) - beforeMs) / WATCH_MS;
    print(`The agent with ${tab} open: ${(100 * share).toFixed(2)}% of a core\n`);
    await page.close();
  }
  await browser.close();
  Deno.exit();
}
