// The page's files as they are shipped.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { ACL_FILE, APP, MENU_FILE, MENU_PATH, RESOURCES } from "../../scripts/build/page.ts";
import { pageRoot } from "../../scripts/demo/web_server.ts";
import { startSite } from "./support.ts";

const read = async (path) => Deno.readTextFileSync(await pageRoot() + path);

Deno.test("the menu names the view, which names the bundle, both by their contents", async () => {
  const { action, depends } = JSON.parse(await read(MENU_FILE))[MENU_PATH];
  assert.deepEqual(depends, { acl: [APP] });
  assert.match(action.path, /^ovsagent\/page-[\da-f]{10}$/);
  const [view, bundle] = [`${RESOURCES}/view/${action.path}.js`, `${RESOURCES}/${action.path}.js`];
  assert((await read(view)).includes(`L.resource("${action.path}.js")`));
  assert(Buffer.byteLength(await read(bundle)) < 100_000);
  const files = readdirSync(await pageRoot(), { recursive: true }).filter((it) =>
    /\.js(on)?$/.test(it)
  );
  assert.deepEqual(files.map((it) => `/${it}`).sort(), [MENU_FILE, ACL_FILE, bundle, view].sort());
});

Deno.test("the ACL has each method of the running agent once, and lets no reader write", async () => {
  await using site = await startSite({ size: 0 });
  const group = JSON.parse(await read(ACL_FILE))[APP];
  const [reads, writes] = [group.read, group.write].map(({ ubus }) => ubus.ovsagent);
  const methods = Object.keys(site.ubusd.signatureOf("ovsagent"));
  assert.deepEqual([...reads, ...writes].sort(), methods.sort());
  const changes = "checkpoint confirm forget forward pause reserve resume rollback set unforward";
  assert.deepEqual(writes, changes.split(" "));
});
