// The packages, unpacked into a root that has only busybox and musl.
import assert from "node:assert/strict";
import { unpackedBytes } from "../../scripts/build/archives.ts";
import { buildRouterTree } from "../../scripts/build/router_tree.ts";
import { VERSION } from "../../src/base/version.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, run, tempFolder, until } from "../support/processes.ts";
import { EMULATION_NEEDS, makeRouter, ROUTER_NEEDS } from "../scripts/support/router.ts";
import { OLD_DENO, ON_OLD_DENO, packagingNeeds, task } from "../scripts/support/tasks.ts";
import { runTour } from "../scripts/support/tour.ts";

const SERVICE = "/etc/init.d/ovsagent";
const PID = "cat /var/run/ovsagent.pid";
const INSERT = "ovsagent ovsh i WAN_Config enable:=true priority:=7 type:=dhcp os_persist:=true";
const SELECT = "ovsagent ovsh -r s WAN_Config priority";

/** Packages for `cpu`, checks the files, and unpacks the .ipk into the router. */
async function installPackage(router, cpu) {
  using out = tempFolder();
  const cwd = out.path;
  await mustRun(task("package", "--arch", cpu, "--no-compile", "--out", "."), { cwd });
  const tarball = `ovsagent-${VERSION}-${cpu}.tar.gz`;
  const ipk = `ovsagent_${VERSION}_${cpu}.ipk`;
  for (const name of [tarball, ipk]) assert(Deno.statSync(`${cwd}/${name}`).size <= 45e6, name);
  await mustRun(["sha256sum", "--check", `${tarball}.sha256`, `${ipk}.sha256`], { cwd });
  const listed = await mustRun(["sh", "-c", "ls ovsagent-*.tar.gz *.ipk"], { cwd });
  assert.equal(listed, `${tarball}\n${ipk}\n`, "the manual's patterns must match one file each");
  const parts = await mustRun(["sh", "-c", "sha256sum --check *.sha256"], { cwd: `${cwd}/split` });
  assert.equal(parts.match(/: OK$/gm).length, 6);
  const program = `${cwd}/split/ovsagent-program-${VERSION}-${cpu}.tar.gz`;
  assert(Deno.statSync(program).size < 1e6, "an upgrade must stay under 1 MB");
  assert(
    unpackedBytes(program) < 1.5e6,
    `the program has grown to ${unpackedBytes(program)} bytes`,
  );
  const members = await mustRun(["tar", "-xvzf", ipk], { cwd });
  assert.equal(members, "./debian-binary\n./data.tar.gz\n./control.tar.gz\n");
  await mustRun(["cmp", "data.tar.gz", tarball], { cwd });
  await mustRun(["tar", "-xzf", "control.tar.gz", "-C", `${router.flash}/root`], { cwd });
  await mustRun(["tar", "-xzf", "data.tar.gz", "-C", router.flash], { cwd });
}

function tour(router) {
  return runTour([...router.enter, "sh", "-c", 'cd "$(mktemp -d)" && exec "$@"', "sh"]);
}

/** A row is there as soon as each way of starting returns, and only its store is on flash. */
async function checkService(router) {
  await router.sh(`${SERVICE} enable`);
  const before = new Set(await router.files());
  await router.sh(`${SERVICE} start; ${INSERT}`);
  assert.equal((await router.reboot()).stderr, "");
  assert.equal((await router.sh(SELECT)).trim(), "7");
  assert.equal((await router.sh(`${SERVICE} restart; ${SELECT}`)).trim(), "7");

  await router.sh(`kill -KILL $(${PID}); rm -r /var/run/ovsagent`);
  const first = await until("a respawn", async () => (await router.run(SELECT)).stdout);
  assert.equal(first.trim(), "7");
  const written = (await router.files()).filter((file) => !before.has(file));
  assert.match(written.join("\n"), /^\.\/etc\/ovsagent\/state\/pdata\/ovsdb_persist /m);
  assert.deepEqual(written.filter((file) => !file.startsWith("./etc/ovsagent/state/")), []);
}

const MANAGER = `import { connect } from "ovsagent/client";
const { rows } = await (await connect()).watch("WAN_Config");
const count: number = rows.size;
// The runtime listens for SIGUSR1 only after half a second.
setTimeout(() => console.log("rows:", count), 1000);
Deno.addSignalListener("SIGUSR2", () => { throw new Error("on purpose"); });`;

async function checkManager(router) {
  const logged = (pattern) => until(pattern, async () => pattern.test(await router.sh("logread")));
  router.write("/etc/ovsagent/managers/count/main.ts", MANAGER);
  const before = await router.files();
  const agent = (await router.sh(`${SERVICE} reload; ${PID}`)).trim();
  await logged(/daemon\.info ovsagent-count: rows: 1/);
  const manager = (await router.sh("cat /var/run/procd/manager-count/pid")).trim();
  await router.sh(`kill -USR1 ${agent} ${manager}; kill -HUP ${agent}; ${SELECT}`);
  assert.equal(await router.sh("busybox netstat -ltn | tail -n +3"), "");

  await router.sh(`kill -USR2 ${manager}`);
  await logged(/daemon\.err ovsagent-count: .*on purpose[^]*rows: 1/);
  assert.equal((await router.sh(PID)).trim(), agent);
  assert.deepEqual(await router.files(), before);
}

async function checkX86Package(t) {
  await using router = await makeRouter();
  await installPackage(router, "x86_64");

  await t.step("passes its self-test, and leaves no file behind", async () => {
    const files = async () => [await router.files(), await router.sh("find /tmp")];
    const before = await files();
    assert.match(await router.sh("ovsagent self-test"), /^(\w+: ok\n){4}$/);
    assert.deepEqual(await files(), before);
  });
  await t.step("runs the tour", () => tour(router));
  await t.step("runs as a service", () => checkService(router));
  await t.step("takes a heap cap from service.conf", async () => {
    router.write("/etc/ovsagent/service.conf", "OVSAGENT_HEAP_MB=256\n");
    const commandLine = await router.sh(`${SERVICE} reload; cat /proc/$(${PID})/cmdline`);
    assert.match(commandLine, /--max-old-space-size=256\b/);
  });
  await t.step("logs each line at its own level", async () => {
    const log = await router.sh("logread");
    assert.match(log, /daemon\.info ovsagent\[\d+\]: info: serving on/);
    assert.doesNotMatch(log, /daemon\.err/);
  });
  await t.step("reseeds", async () => {
    await router.sh(`ovsagent ovsh i WAN_Config priority:=8 type:=dhcp; ${SERVICE} reseed`);
    assert.equal((await router.sh(SELECT)).trim(), "7");
  });
  await t.step("runs a manager, and lets no signal open a debugger", () => checkManager(router));
  await t.step(
    "has sysupgrade keep the managers, and of the stores the preserved one",
    async () => {
      await router.sh("ovsagent osps set other key value");
      const kept = await router.run("find $(cat /lib/upgrade/keep.d/ovsagent) -type f");
      assert.match(kept.stdout, /pdata\/ovsdb_persist/);
      assert.match(kept.stdout, /managers\/count\/main\.ts/);
      assert.doesNotMatch(kept.stdout, /other/);
    },
  );
  await t.step("has one command, and a licence for each part", async () => {
    assert.equal(await router.sh("ls /usr/bin"), "ovsagent\n");
    const licences = await router.sh("cd /usr/lib/ovsagent; ls */licences/*/*");
    for (const part of ["deno", "glibc", "libgcc", "jsonc-parser", "valibot", "preact"]) {
      assert.match(licences, new RegExp(`licences/${part}/`));
    }
  });
  await t.step("suits any of opkg's names for the CPU, and checks it itself", async () => {
    assert.match(await router.sh("cat /root/control"), /^Architecture: all$/m);
    assert.equal(await router.sh("cat /root/conffiles"), "/etc/ovsagent.jsonc\n");
    await router.sh("/root/preinst install");
    router.script("/usr/bin/uname", "echo mips");
    const { code, stderr } = await router.run("/root/preinst install");
    assert.deepEqual([code, stderr], [1, "This package is for x86_64, but the CPU is mips.\n"]);
  });
  await t.step("detaches when it is removed, but not in an upgrade", async () => {
    router.script(SERVICE, 'echo "$1"');
    assert.equal(await router.sh("PKG_UPGRADE=1 /root/prerm upgrade"), "");
    assert.equal(await router.sh("/root/prerm remove; ls /etc/rc.d"), "detach\n");
  });
}

async function checkArmPackage() {
  await using router = await makeRouter({ emulate: true });
  await installPackage(router, "aarch64");
  await tour(router);
  await router.sh("ovsagent self-test --seconds 300");
}

async function checkCompiledForm(t) {
  await using router = await makeRouter();
  const tree = await buildRouterTree(ON_OLD_DENO);
  await mustRun(["cp", "-r", `${tree}/.`, router.flash]);
  assert.match(await router.sh("ovsagent --version"), /compiled/);

  await t.step("runs as a service", () => checkService(router));
  await t.step("is not written to when the heap cap changes", async () => {
    const programFiles = async () => (await router.files()).filter((x) => x.startsWith("./usr/"));
    const before = await programFiles();
    router.write("/etc/ovsagent/service.conf", "OVSAGENT_HEAP_MB=256\n");
    assert.equal((await router.sh(`${SERVICE} reload 2>&1; ${SELECT}`)).trim(), "7");
    assert.deepEqual(await programFiles(), before);
  });
}

const NEEDS = [
  ...ROUTER_NEEDS,
  ...EMULATION_NEEDS,
  ...["x86_64", "aarch64"].flatMap(packagingNeeds),
  needs.file(OLD_DENO),
];

// Emulation takes as long as all the rest, so it runs beside it.
testWith(NEEDS, "with only busybox and musl", async (t) => {
  const emulated = checkArmPackage();
  emulated.catch(() => {}); // Its own step reports a failure.
  await t.step("the x86_64 package", checkX86Package);
  await t.step("the compiled form, on Deno 1.41", checkCompiledForm);
  await t.step("the aarch64 package runs the tour and the self-test under qemu", () => emulated);
});

testWith(packagingNeeds("aarch64"), "package names what it lacks", async () => {
  using folder = tempFolder();
  const args = ["--arch", "aarch64", "--no-compile", "--out", folder.path];
  const failure = async (more, env) =>
    (await run(task("package", ...args, ...more), { env })).stderr;
  assert.equal(
    await failure([], { PATH: folder.path }),
    "package: patchelf is missing; install it with: apt-get install patchelf\n",
  );
  assert.match(await failure(["--glibc", folder.path]), /ld-linux-aarch64\.so\.1 is missing/);
  assert.deepEqual([...Deno.readDirSync(folder.path)], []);
});
