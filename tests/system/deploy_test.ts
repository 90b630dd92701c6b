// `deno task deploy` against a real dropbear, in a stand-in router on a network of its own.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { randomBytes } from "node:crypto";
import { writeTarball } from "../../scripts/build/archives.ts";
import { BASE_FILE, describeBase } from "../../scripts/build/binary_patch.ts";
import { buildBundle } from "../../scripts/build/bundle.ts";
import { EXECUTABLE, placeText, READABLE } from "../../scripts/build/files.ts";
import { denoPackage, pinnedRuntime } from "../../scripts/build/npm.ts";
import { wholeTarball } from "../../scripts/build/release.ts";
import { buildRouterTree, programTreeAround } from "../../scripts/build/router_tree.ts";
import { scratchFolder } from "../../scripts/build/task.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, run, startProcess, tempFolder, until } from "../support/processes.ts";
import { makeRouter, ROUTER_NEEDS } from "../scripts/support/router.ts";
import {
  OLD_DENO,
  ON_OLD_DENO,
  packagingNeeds,
  pretendAgent,
  pretendPackage,
  task,
  X86_64,
} from "../scripts/support/tasks.ts";

const NEEDS = [...ROUTER_NEEDS, ...["dropbear", "ssh", "scp", "ssh-keygen"].map(needs.program)];
const SELECT = "ovsagent ovsh -r s WAN_Config priority";
const UPLOADS = "find /tmp -name 'ovsagent-upload*'";

/** A router that takes one key. Its `deployCommand` runs the task against it. */
async function routerWithSsh(folder) {
  const router = await makeRouter({ hostPrograms: ["dropbear", "scp"] });
  const key = `${folder}/my key; $(true)`;
  await mustRun(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key]);
  router.write("/root/.ssh/authorized_keys", Deno.readTextFileSync(`${key}.pub`), 0o600);
  await router.sh("mkdir /etc/dropbear; dropbear -R -s -p 127.0.0.1:2222 -p '[::1]:2222'");
  const options = [`UserKnownHostsFile=${folder}/hosts`, "StrictHostKeyChecking=accept-new"];
  const login = ["-p", "2222", "-i", key, ...options.flatMap((option) => ["-o", option])];
  const deployCommand = (...args) => [...router.onNetwork, ...task("deploy", ...login, ...args)];
  const deploy = (...args) => run(deployCommand(...args, "127.0.0.1"), { env: { DENORT_BIN: "" } });
  return Object.assign(router, { deployCommand, deploy });
}

testWith([...NEEDS, ...packagingNeeds("x86_64")], "deploy", async (t) => {
  using folder = tempFolder();
  await using router = await routerWithSsh(folder.path);
  const config = '{ "logLevel": "debug" } // mine';

  await t.step("builds, installs, enables and starts, in one command", async () => {
    // Fetches the runtime and the bundler, since the router's network has no registry.
    await Promise.all([denoPackage(), pinnedRuntime(X86_64), buildBundle()]);
    const { code, stdout, stderr } = await router.deploy();
    assert.equal(code, 0, stderr);
    assert.match(stdout, /cannot download it[^]*Packaging the bundle beside Deno/);
    assert.match(stdout, /Installed and healthy: ovsagent .*bundle and runtime/);
    assert.match(stdout, /healthy[^]*^ok +agent .* has run for/m, "it must end with the doctor");
    assert.equal(await router.sh(`ls /etc/rc.d; ${UPLOADS}`), "K88ovsagent\nS13ovsagent\n");
    await router.sh("ovsagent ovsh i WAN_Config priority:=7 type:=dhcp os_persist:=true");
    router.write("/etc/ovsagent.jsonc", config);
  });

  await t.step("sends only the program to a router that has the runtime", async () => {
    const { code, stdout, stderr } = await router.deploy();
    assert.equal(code, 0, stderr);
    assert.match(stdout, /^Uploading ovsagent-program-\S+ \(0\.\d MB\)\.$/m);
    assert.equal((await router.sh(SELECT)).trim(), "7");
  });

  await t.step("puts the old version back if the new one is unhealthy", async () => {
    await pretendPackage(folder.path, "broken", {
      faults: "*--syslog*) echo no good >&2; exit 1 ;;",
    });
    router.write("/etc/ovsagent/service.conf", "OVSAGENT_WAIT_SECONDS=2\n");
    // The short wait is for the broken version: the real one gets its usual time.
    router.script("/usr/bin/logread", "rm -f /etc/ovsagent/service.conf; /bin/logread");
    const { code, stderr } = await router.deploy("--from", folder.path);
    assert.equal(code, 1);
    assert.match(stderr, /not healthy[^]*no good[^]*old version is back and running: ovsagent /);
    assert.equal((await router.sh(SELECT)).trim(), "7");
    assert.equal(await router.sh(`ls -d /usr/lib/ovsagent*; ${UPLOADS}`), "/usr/lib/ovsagent\n");
  });

  await t.step("upgrades, and keeps the configuration and the stores", async () => {
    await mustRun(["cp", "-a", `${router.flash}/etc/ovsagent/state`, folder.path]);
    await pretendPackage(folder.path, "next");
    assert.match(await mustRun(router.deployCommand("--from", folder.path, "root@::1")), /: next/);
    assert.equal(await router.sh("ls /usr/lib/ovsagent"), "cpu\nglibc-next\nprogram-next\n");
    assert.equal(await router.sh("cat /etc/ovsagent.jsonc"), config);
    await mustRun(["diff", "-r", `${router.flash}/etc/ovsagent/state`, `${folder.path}/state`]);
  });

  await t.step("still rolls back when the connection is cut", async () => {
    const waits = "status) until [ -e /tmp/cut ]; do sleep 1; done; exit 1 ;;";
    await pretendPackage(folder.path, "broken", { faults: waits });
    await using deploy = startProcess(router.deployCommand("--from", folder.path, "127.0.0.1"));
    await until("the installer", () => deploy.stdout.includes("Starting the new version"));
    await router.sh("kill -KILL $(pidof dropbear); touch /tmp/cut");
    assert.equal((await deploy.exited).code, 1);
    assert.match(deploy.stderr, /connection was lost/);
    await until("the clean-up", async () => await router.sh(UPLOADS) === "");
    assert.equal(await router.sh("ovsagent status >/dev/null; ovsagent --version"), "next\n");
  });
});

testWith(
  [...NEEDS, ...packagingNeeds("x86_64"), needs.file(OLD_DENO)],
  "deploy goes on with the split form if a compiled binary fails its self-test",
  async () => {
    using folder = tempFolder();
    await using router = await routerWithSsh(folder.path);
    await mustRun(task("package", "--arch", "x86_64", "--no-compile", "--out", folder.path));
    await writeTarball(await buildRouterTree(ON_OLD_DENO), wholeTarball(folder.path, X86_64));

    const { code, stdout, stderr } = await router.deploy("--from", folder.path);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /tls: failed: TLS needs Deno 2.*\nmanager: failed: .*needs Deno 2/);
    assert.match(stdout, /going on with the split form[^]*healthy: ovsagent .*bundle and runtime/);
    const installed = await router.sh(`ls /usr/lib/ovsagent; ${UPLOADS}`);
    assert.match(installed, /^cpu\nprogram-\S+\nruntime-\S+\n$/);
  },
);

/** Writes a package whose program has the layout of a compiled binary: header, base and tail. */
async function packageOnBase(out, version, base, faults) {
  const folder = scratchFolder(), binary = `${folder}/ovsagent`;
  const start = `#!/bin/sh\n# ${version}`.padEnd(64) + `\n${base}`;
  placeText(start, `${out}/base`, READABLE);
  placeText(start + pretendAgent(version, faults), binary, EXECUTABLE);
  placeText(describeBase(binary, `${out}/base`), `${folder}/${BASE_FILE}`, READABLE);
  const bytes = Deno.readFileSync(binary);
  const tree = programTreeAround(folder, `program-${version}`, { name: "glibc-1", cpu: X86_64 });
  placeText("", `${tree}/usr/lib/ovsagent/glibc-1/glibc/libc.so.6`, READABLE);
  await writeTarball(tree, wholeTarball(out, X86_64));
  return bytes;
}

testWith(NEEDS, "a compiled binary takes a small upgrade", async (t) => {
  using folder = tempFolder();
  await using router = await routerWithSsh(folder.path);
  const newBase = () => `# ${randomBytes(2.5e6).toString("base64")}\n`;
  const [base, otherBase] = [newBase(), newBase()];
  const deploy = async (version, base, faults) => {
    const binary = await packageOnBase(folder.path, version, base, faults);
    return { binary, ...await router.deploy("--from", folder.path) };
  };
  const installed = () => Deno.readFileSync(`${router.flash}/usr/bin/ovsagent`);
  assert.match((await deploy("1", base)).stdout, /^Uploading .* \(2\.5 MB\)/m);

  await t.step("which makes the same file from the installed one's base", async () => {
    const { binary, code, stdout, stderr } = await deploy("2", base);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /^Uploading ovsagent-program-\S+ \(0\.0 MB\)[^]*healthy: 2$/m);
    assert(Buffer.compare(installed(), binary) === 0);
    const files = await router.sh("cd /usr/lib/ovsagent; echo program-*/*");
    assert.equal(files, "program-2/base program-2/ovsagent program-2/runtime\n");
  });
  await t.step("and rolls back like any other", async () => {
    const { stderr } = await deploy("3", base, "status) exit 1 ;;");
    assert.match(stderr, /old version is back and running: 2/);
  });
  await t.step("but is sent whole if its base is another", async () => {
    assert.match((await deploy("4", otherBase)).stdout, /\(2\.5 MB\)[^]*healthy: 4$/m);
  });
  await t.step("a damaged base changes nothing", async () => {
    await router.sh("printf '!' | dd of=/usr/bin/ovsagent bs=1 seek=1000 conv=notrunc");
    const { code, stderr } = await deploy("5", otherBase);
    assert.match(stderr, /is damaged, so use --remove-old\. Nothing was changed/);
    assert.equal(code, 1);
    assert.equal(await router.sh("ovsagent status >/dev/null; ovsagent --version"), "4\n");
  });
});

testWith(NEEDS, "an upload that fails or is interrupted leaves nothing behind", async () => {
  using folder = tempFolder();
  await using router = await routerWithSsh(folder.path);
  await pretendPackage(folder.path, "new");
  router.script("/usr/bin/scp", "exit 1");
  assert.match((await router.deploy("--from", folder.path)).stderr, /the upload failed/);
  assert.equal(await router.sh(UPLOADS), "");

  router.script("/usr/bin/scp", "touch /stalled; exec busybox sleep 600");
  await using deploy = startProcess(router.deployCommand("--from", folder.path, "127.0.0.1"));
  await until("the upload", () => existsSync(`${router.flash}/stalled`));
  assert.equal((await deploy.stop("SIGINT")).code, 130);
  assert.equal(await router.sh(UPLOADS), "");
});

testWith(NEEDS, "an upload that cannot be removed is named", async () => {
  using folder = tempFolder();
  await using router = await routerWithSsh(folder.path);
  await pretendPackage(folder.path, "new");
  router.script("/usr/bin/scp", "kill -KILL $(pidof dropbear)");
  const { stderr } = await router.deploy("--from", folder.path);
  assert(stderr.includes(`Remove ${(await router.sh(UPLOADS)).trim()} from`), stderr);
});

testWith(NEEDS, "deploy copies nothing", async (t) => {
  using folder = tempFolder();
  await using router = await routerWithSsh(folder.path);
  const tarball = await pretendPackage(folder.path, "new");
  router.script("/usr/bin/scp", "touch /copied");
  const refuses = async (message, ...args) => {
    const { code, stderr } = await router.deploy("--from", folder.path, ...args);
    assert.match(stderr, message);
    assert.equal(code, 1);
    assert(!existsSync(`${router.flash}/copied`));
  };

  await t.step("in a dry run", async () => {
    const { code, stdout } = await router.deploy("--from", folder.path, "--dry-run");
    assert.match(
      stdout,
      /is x86_64, with .* free\.\nDry run: would upload ovsagent-.*, install it/,
    );
    assert.equal(code, 0);
    assert.equal(await router.sh(`${UPLOADS}; find /copied /usr/bin/ovsagent || true`), "");
  });
  await t.step("to MIPS or 32-bit ARM", async () => {
    for (const [machine, reason] of [["mips", /is MIPS/], ["armv7l", /is 32-bit ARM/]]) {
      router.script("/usr/bin/uname", `echo ${machine}`);
      await refuses(reason);
    }
    await router.sh("rm /usr/bin/uname");
  });
  await t.step("with too little flash", async () => {
    await router.sh("mount -t tmpfs -o size=1m flash /usr/lib");
    // The stores' 2 MiB, and a little for the package, which contains the real init script.
    await refuses(/too little flash: 1\.0 MB is free and 2\.[12] MB is needed.*ROOTFS_PARTSIZE/);
  });
  await t.step("with too little RAM", async () => {
    await router.sh(
      "echo 'MemAvailable: 20000 kB' >/tmp/less; mount --bind /tmp/less /proc/meminfo",
    );
    await refuses(/too little RAM: 20\.5 MB is free/, "--force-space");
  });
  await t.step("that is damaged already", async () => {
    Deno.writeTextFileSync(tarball, "more", { append: true });
    await refuses(/does not match the checksum/);
  });
});

Deno.test("deploy refuses a destination that a shell or ssh could take for more", async () => {
  using folder = tempFolder();
  const destinations = ["a;b", "$(b)", "a b", "`b`@a", "-oProxyCommand=b", "a@-b", "a:22"];
  await Promise.all(destinations.map(async (destination) => {
    // Without an ssh on PATH, a destination that slipped through would go nowhere.
    const env = { PATH: folder.path };
    const { code, stderr } = await run(task("deploy", "--", destination), { env });
    assert.match(stderr, /is not \[USER@\]HOST/);
    assert.equal(code, 2);
  }));
});
