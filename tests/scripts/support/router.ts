// A stand-in router: a root with busybox and musl, in mount, process and network namespaces.
// Its folder is the flash and /tmp is RAM. The few programs taken from this host keep their glibc
// in /opt/host, where nothing else looks for one.
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { needs } from "../../support/needs.ts";
import { mustRun, run, startProcess, tempFolder, until } from "../../support/processes.ts";

const MUSL = "/lib/ld-musl-x86_64.so.1";
/** Only applets that OpenWrt builds by default: no timeout, stat, install or nohup. */
export const APPLETS =
  `awk basename cat chmod cmp cp cut dd df du env find grep gzip head id kill ln logger ls md5sum
  mkdir mkfifo mktemp mount mv pidof printf readlink rm rmdir sed sh sha256sum sort tail tar touch
  tr uname wc`.split(/\s+/);
/** Debian's busybox has no logd. Its syslogd writes the same lines, with facility and level. */
export const LOGD = "busybox syslogd -O /tmp/log";
export const LOGREAD = 'grep -e "$2" /tmp/log';
const SCRIPTS = {
  // Ten times as fast, and like OpenWrt's it refuses fractions.
  sleep: 'case $1 in *.*) exit 1 ;; esac\nexec busybox sleep "$(($1 / 10)).$(($1 % 10))"',
  // The real one would flush every disk of this host.
  sync: ":",
  logread: LOGREAD,
};
// The kernel runs aarch64 programs through qemu, for this user namespace alone.
const AARCH64_ELF = String
  .raw`\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00`;
const AARCH64_MASK = String
  .raw`\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff`;
const EMULATE = `mount -t binfmt_misc none proc/sys/fs/binfmt_misc
  printf %s ':aarch64:M::${AARCH64_ELF}:${AARCH64_MASK}:/usr/bin/qemu-aarch64-static:FP' \
    >proc/sys/fs/binfmt_misc/register`;
const POWER_ON = `ip link set lo up
  mount --bind "$PWD" "$PWD"
  cd "$PWD"
  mount -t proc proc proc
  mount -t tmpfs tmpfs tmp
  mkdir tmp/run tmp/lock
  for device in null zero random urandom; do mount --bind /dev/$device dev/$device; done`;
const INIT = `${LOGD}; until [ -e /dev/log ]; do busybox usleep 5000; done
  echo up; while :; do busybox sleep 600 & wait; done`;
/** What most such routers have. It is also quicker to emulate than qemu's default. */
const QEMU_CPU = "QEMU_CPU=cortex-a53";
const PATH = "/usr/sbin:/usr/bin:/sbin:/bin";
/** The router must not outlive a test that is killed. */
const WITH_US = ["setpriv", "--pdeathsig", "KILL"];

export const ROUTER_NEEDS = [
  needs.root(),
  needs.file(MUSL),
  ...["patchelf", "unshare", "nsenter", "setpriv", "flock", "ip"].map(needs.program),
  needs.program("busybox") ?? ordinaryBusybox(),
];

/** The shell of Debian's busybox-static runs its own applets whatever the PATH says. */
function ordinaryBusybox() {
  const probe = new Deno.Command("busybox", { args: ["sh", "-c", "PATH=/none; uname"] });
  return probe.outputSync().success ? "needs Debian's busybox, not busybox-static" : undefined;
}

export const EMULATION_NEEDS = [
  needs.program("qemu-aarch64-static"),
  Deno.osRelease().localeCompare("6.7", "en", { numeric: true }) < 0 && "needs Linux 6.7",
];

/** `await using router = await makeRouter()`. With `emulate`, it also runs aarch64 programs. */
export async function makeRouter({ emulate = false, hostPrograms = [] } = {}) {
  const folder = tempFolder();
  const flash = folder.path;
  let init;
  let initPid;
  const router = {
    flash,
    /** The start of a command line that runs in the router. */
    get enter() {
      const namespaces = [...emulate ? ["--user"] : [], "--mount", "--pid", "--net"];
      const environment = ["/bin/env", "-i", `PATH=${PATH}`, "HOME=/root", QEMU_CPU];
      return ["nsenter", `--target=${initPid}`, ...namespaces, "--root", "--wd", ...environment];
    },
    /** The start of a command line that runs on this host, but reaches only the router. */
    get onNetwork() {
      return ["nsenter", `--target=${initPid}`, "--net"];
    },
    run: (script) => run([...router.enter, "sh", "-c", script]),
    sh: (script) => mustRun([...router.enter, "sh", "-ec", script]),
    write(path, text, mode = 0o644) {
      Deno.mkdirSync(dirname(flash + path), { recursive: true });
      if (existsSync(flash + path)) Deno.removeSync(flash + path);
      Deno.writeTextFileSync(flash + path, text, { mode });
    },
    script: (path, body) => router.write(path, `#!/bin/sh\n${body}\n`, 0o755),
    /** Each file on flash, with its size and time. */
    async files() {
      const listing = await mustRun(["find", ".", "!", "-type", "d", "-printf", "%p %s %T@\n"], {
        cwd: flash,
      });
      return listing.trim().split("\n").sort();
    },
    /** Cuts the power, then runs the enabled init scripts. */
    async reboot() {
      await powerOff();
      await powerOn();
      return await router.run('for s in /etc/rc.d/S*; do [ ! -e "$s" ] || "$s" boot; done');
    },
    async [Symbol.asyncDispose]() {
      await powerOff();
      folder[Symbol.dispose]();
    },
  };

  async function powerOn() {
    const user = emulate ? ["--map-root-user"] : [];
    const steps = [POWER_ON, emulate ? EMULATE : "", `exec chroot . /bin/sh -c '${INIT}'`];
    const unshare = [
      ...WITH_US,
      "unshare",
      ...user,
      "--mount",
      "--pid",
      "--net",
      "--fork",
      "--kill-child",
    ];
    init = startProcess([...unshare, "sh", "-ec", steps.join("\n")], { cwd: flash, env: { PATH } });
    await until("the router to come up", () => {
      if (!init.running) throw new Error(`the router did not come up: ${init.stderr}`);
      return init.stdout === "up\n";
    });
    initPid = Number(Deno.readTextFileSync(`/proc/${init.pid}/task/${init.pid}/children`));
  }

  async function powerOff() {
    Deno.kill(initPid, "SIGKILL");
    await init.exited;
  }

  Deno.chmodSync(flash, 0o755);
  const folders = "bin dev etc/init.d etc/rc.d lib opt/host proc root tmp usr/bin usr/lib";
  for (const name of folders.split(" ")) Deno.mkdirSync(`${flash}/${name}`, { recursive: true });
  Deno.symlinkSync("tmp", `${flash}/var`);
  Deno.symlinkSync("/tmp/log.socket", `${flash}/dev/log`);
  for (const name of ["null", "zero", "random", "urandom"]) router.write(`/dev/${name}`, "");
  Deno.copyFileSync(MUSL, flash + MUSL);
  Deno.symlinkSync(basename(MUSL), `${flash}/lib/libc.so`);
  // Debian's busybox lacks flock, which OpenWrt's has.
  await Promise.all(["busybox", "flock", ...hostPrograms].map((name) => borrow(name, flash)));
  for (const name of APPLETS) Deno.symlinkSync("busybox", `${flash}/bin/${name}`);
  for (const [name, body] of Object.entries(SCRIPTS)) router.script(`/bin/${name}`, body);
  router.write("/etc/passwd", "root::0:0:root:/root:/bin/sh\n");
  router.write("/etc/group", "root:x:0:\n");
  Deno.copyFileSync(new URL("rc.common.sh", import.meta.url), `${flash}/etc/rc.common`);
  await powerOn();
  return router;
}

async function borrow(name, flash) {
  const source = (await mustRun(["which", name])).trim();
  const copy = `${flash}/bin/${name}`;
  const libraries = (await mustRun(["ldd", source])).match(/\/\S+/g);
  for (const path of libraries) Deno.copyFileSync(path, `${flash}/opt/host/${basename(path)}`);
  Deno.copyFileSync(source, copy);
  await mustRun(["patchelf", "--set-interpreter", "/opt/host/ld-linux-x86-64.so.2", copy]);
  await mustRun(["patchelf", "--force-rpath", "--set-rpath", "/opt/host", copy]);
}
