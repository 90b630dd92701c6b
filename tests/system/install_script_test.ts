// packaging/install.sh under busybox ash, when things go wrong.
import assert from "node:assert/strict";
import { ROOT, testWith } from "../support/needs.ts";
import { makeRouter, ROUTER_NEEDS } from "../scripts/support/router.ts";
import { pretendPackage } from "../scripts/support/tasks.ts";

const BROKEN = { faults: "status) exit 1 ;;" };
const VERSIONS = "ovsagent --version; cat /usr/lib/ovsagent/version /lib/upgrade/keep.d/ovsagent";

/** Puts a package on the router, and gives the command that installs it. */
async function stage(router, version, options) {
  const tarball = await pretendPackage(`${router.flash}/root/${version}`, version, options);
  Deno.copyFileSync(`${ROOT}/packaging/install.sh`, `${router.flash}/root/install.sh`);
  return `sh /root/install.sh ${tarball.slice(router.flash.length)}`;
}

async function assertRuns(router, version, message) {
  const script = `ovsagent status; ls -d /usr/lib/ovsagent*; ${VERSIONS}`;
  const expected = `/usr/lib/ovsagent\n${`${version}\n`.repeat(3)}`;
  assert.equal(await router.sh(script), expected, message);
}

testWith(ROUTER_NEEDS, "a package that is damaged or for another CPU changes nothing", async () => {
  await using router = await makeRouter();
  await router.sh(await stage(router, "old"));
  const foreign = await stage(router, "foreign", { cpu: "aarch64" });
  const damaged = await stage(router, "damaged");
  await router.sh("echo >>$(ls /root/damaged/*.gz)");
  const before = [await router.files(), await router.sh("cat /var/run/serving")];

  assert.match((await router.run(foreign)).stderr, /is for aarch64, but the CPU is x86_64/);
  assert.match((await router.run(damaged)).stderr, /checksum does not match/);
  assert.deepEqual([await router.files(), await router.sh("cat /var/run/serving")], before);
});

testWith(ROUTER_NEEDS, "flash that fills up leaves the old version running", async () => {
  await using router = await makeRouter();
  await router.sh("mount -t tmpfs -o size=64k flash /usr/lib");
  await router.sh(await stage(router, "old"));
  const { code, stderr } = await router.run(
    await stage(router, "new", { faults: `#${"x".repeat(100_000)}` }),
  );
  assert.equal(code, 1);
  assert.match(stderr, /is the flash full\? Nothing was changed/);
  await assertRuns(router, "old");
});

testWith(ROUTER_NEEDS, "an unhealthy first installation leaves nothing behind", async () => {
  await using router = await makeRouter();
  const install = await stage(router, "new", BROKEN);
  const before = await router.files();
  const { code, stderr } = await router.run(install);
  assert.equal(code, 1);
  assert.match(stderr, /removed again/);
  assert.deepEqual(await router.files(), before);
});

testWith(ROUTER_NEEDS, "a second installation at the same time is refused", async () => {
  await using router = await makeRouter();
  const install = await stage(router, "new");
  const { stderr } = await router.run(`flock /var/lock/ovsagent-install.lock ${install}`);
  assert.match(stderr, /under way/);
});

/** Cuts the power before every other one of the installer's renames and syncs in turn. */
async function cutPowerFrom(firstStep, options, survivorAfter) {
  await using router = await makeRouter();
  const installOld = await stage(router, "old"), installNew = await stage(router, "new", options);
  for (const name of ["mv", "sync"]) {
    const cut = `[ "$(wc -l </tmp/steps)" != $CUT_AT ] || { kill -KILL $PPID; exit; }`;
    router.script(`/cutting/${name}`, `echo >>/tmp/steps\n${cut}\nexec /bin/${name} "$@"`);
  }
  await router.sh(installOld);
  for (let step = firstStep;; step += 2) {
    const { code } = await router.run(`CUT_AT=${step} PATH=/cutting:$PATH ${installNew}; exit`);
    if (code !== 137) return step;
    const survivor = survivorAfter(await router.run("ls /usr/lib/ovsagent.upgrade"));
    await router.reboot();
    await assertRuns(router, survivor, `cut at step ${step}`);
    if (survivor !== "old") await router.sh(installOld);
  }
}

testWith(ROUTER_NEEDS, "after a power cut at any step, one whole version boots", async () => {
  const steps = await Promise.all([1, 2].flatMap((firstStep) => [
    // The new version stays only from when it was found healthy and the undo script has gone.
    cutPowerFrom(firstStep, {}, ({ stdout }) => /undo/.test(stdout) ? "old" : "new"),
    cutPowerFrom(firstStep, BROKEN, () => "old"),
  ]));
  assert(steps[0] > 12 && steps[1] > steps[0], `only ${steps} steps`);
});
