// The page's files on a router, through install.sh and the packages' scripts.
import assert from "node:assert/strict";
import { writeTarball } from "../../scripts/build/archives.ts";
import { placeText, READABLE } from "../../scripts/build/files.ts";
import { programInfo } from "../../scripts/build/package_info.ts";
import { ACL_FILE, MENU_FILE, RESOURCES } from "../../scripts/build/page.ts";
import { wholeTarball } from "../../scripts/build/release.ts";
import { makeRouter, ROUTER_NEEDS } from "../scripts/support/router.ts";
import { pretendTree, X86_64 } from "../scripts/support/tasks.ts";
import { ROOT, testWith } from "../support/needs.ts";

const OTHER_APP = `${RESOURCES}/view/other.js`;

function pageFiles(version) {
  const view = `ovsagent/page-${version}`;
  return {
    [MENU_FILE]: JSON.stringify({ path: view }),
    [ACL_FILE]: version,
    [`${RESOURCES}/${view}.js`]: version,
    [`${RESOURCES}/view/${view}.js`]: version,
  };
}

async function startRouter() {
  const router = await makeRouter();
  router.write(OTHER_APP, "");
  // It notes the ACL that it would read.
  router.script("/etc/init.d/rpcd", `echo "$1 $(cat ${ACL_FILE})" >>/tmp/rpcd`);
  router.write("/root/install.sh", Deno.readTextFileSync(`${ROOT}/packaging/install.sh`));
  return router;
}

async function stage(router, version, options) {
  const tree = pretendTree(version, options);
  for (const [path, text] of Object.entries(pageFiles(version))) {
    placeText(text, tree + path, READABLE);
  }
  const tarball = await writeTarball(tree, wholeTarball(`${router.flash}/root/${version}`, X86_64));
  return `sh /root/install.sh ${tarball.slice(router.flash.length)}`;
}

async function assertPage(router, version) {
  const expected = version === undefined ? {} : pageFiles(version);
  const found = (await router.sh("find /www /usr/share -type f")).trim().split("\n");
  const texts = found.map((path) => [path, Deno.readTextFileSync(router.flash + path)]);
  assert.deepEqual(Object.fromEntries(texts), { ...expected, [OTHER_APP]: "" });
}

testWith(
  ROUTER_NEEDS,
  "an upgrade replaces the page only if it passes, and reloads rpcd",
  async () => {
    await using router = await startRouter();
    await router.sh(await stage(router, "1"));
    await assertPage(router, "1");
    await router.run(await stage(router, "broken", { faults: "status) exit 1 ;;" }));
    await assertPage(router, "1");
    await router.sh(await stage(router, "12"));
    await assertPage(router, "12");
    assert.equal(await router.sh("cat /tmp/rpcd"), "reload 1\nreload 12\n");
  },
);

testWith(
  ROUTER_NEEDS,
  "the boot finishes a page that a power cut left half installed",
  async () => {
    await using router = await startRouter();
    await router.sh(await stage(router, "old"));
    const cut = `case $2 in */acl.d/*) kill -KILL $INSTALLER $PPID; exit ;; esac`;
    router.script("/cutting/mv", `${cut}\nexec /bin/mv "$@"`);
    const install = `INSTALLER=$$ PATH=/cutting:$PATH exec ${await stage(router, "new")}`;
    assert.equal((await router.run(`sh -c '${install}'; exit`)).code, 137);
    assert.match(await router.sh(`cat ${MENU_FILE} ${RESOURCES}/ovsagent/*old.js`), /page-old/);
    await router.reboot();
    await assertPage(router, "new");
  },
);

testWith(ROUTER_NEEDS, "a package also removes the page that a later deploy left", async () => {
  await using router = await startRouter();
  await router.sh(await stage(router, "deployed"));
  for (const [name, text] of Object.entries((await programInfo(X86_64)).hooks)) {
    router.write(`/root/${name}`, text, 0o755);
  }
  router.write("/lib/functions.sh", "default_postinst() { :; }");
  for (const [path, text] of Object.entries(pageFiles("packaged"))) router.write(path, text);
  await router.sh("mkdir -p /usr/lib/ovsagent/program-old/licences/preact");
  await router.sh("export PKG_UPGRADE=1; /root/postrm; /root/postinst");
  assert.doesNotMatch(await router.sh("ls /usr/lib/ovsagent"), /program-old/);
  await assertPage(router, "packaged");
  assert.match(await router.sh("cat /tmp/rpcd"), /reload packaged\n$/);
  await router.sh("/root/postrm");
  await assertPage(router, undefined);
});
