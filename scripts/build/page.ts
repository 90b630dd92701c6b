/** The files of the page in LuCI: its bundle, the view that loads it, the menu entry and the ACL. @module */
import { createHash } from "node:crypto";
import { doctorCommand } from "../../src/agent/doctor/command.ts";
import { FEATURES } from "../../src/agent/features.ts";
import { statusCommand } from "../../src/agent/status.ts";
import { type Command, CommandSet } from "../../src/manager/command.ts";
import { placeText, READABLE } from "./files.ts";
import { CHECKOUT, runTool, scratchFolder } from "./task.ts";

export const PAGE_ENTRY = "luci/main.tsx";
export const APP = "luci-app-ovsagent";
export const MENU_PATH = "admin/services/ovsagent";
export const MENU_FILE = `/usr/share/luci/menu.d/${APP}.json`;
export const ACL_FILE = `/usr/share/rpcd/acl.d/${APP}.json`;
export const RESOURCES = "/www/luci-static/resources";

/** Builds the page, and puts its files into `root`, a folder that stands for the router's root. */
export async function placePage(root: string): Promise<void> {
  const bundle = await buildPageBundle();
  const wrapper = Deno.readTextFileSync(`${CHECKOUT}/luci/wrapper.js`);
  // uhttpd lets browsers cache a file for as long as they like, so new contents need a new name.
  const digest = createHash("sha256").update(bundle).update(wrapper).digest("hex").slice(0, 10);
  const name = `ovsagent/page-${digest}`;
  const files = {
    [`${RESOURCES}/${name}.js`]: bundle,
    [`${RESOURCES}/view/${name}.js`]: wrapper.replace("@BUNDLE@", `${name}.js`),
    [MENU_FILE]: jsonText({ [MENU_PATH]: menuEntry(name) }),
    [ACL_FILE]: jsonText({ [APP]: accessGroup() }),
  };
  for (const [path, text] of Object.entries(files)) placeText(text, root + path, READABLE);
}

async function buildPageBundle(): Promise<string> {
  const bundle = `${scratchFolder()}/page.js`;
  const options = ["--platform=browser", "--minify", `--output=${bundle}`];
  await runTool([Deno.execPath(), "bundle", ...options, PAGE_ENTRY], { cwd: CHECKOUT });
  return Deno.readTextFileSync(bundle);
}

function menuEntry(view: string): object {
  return {
    title: "ovsagent",
    order: 10,
    action: { type: "view", path: view },
    depends: { acl: [APP] },
  };
}

/** rpcd grants rights by a method's name alone, so each one is listed, and under one heading. */
function accessGroup(): object {
  const commands = new CommandSet();
  const all = [statusCommand, doctorCommand, ...FEATURES.flatMap(({ commands }) => commands ?? [])];
  for (const command of all) commands.add(command, () => undefined);
  const grant = (wanted: Command["access"]) => {
    const granted = commands.offeredOn("ubus").filter(({ access }) => access === wanted);
    return { ubus: { ovsagent: granted.map(({ name }) => name).sort() } };
  };
  return {
    description: "See and control the devices, rules and changes of ovsagent",
    read: grant("read"),
    write: grant("write"),
  };
}

function jsonText(value: object): string {
  return `${JSON.stringify(value, undefined, "\t")}\n`;
}
