// Follows a guide as its reader would, from a router on which nothing is installed. The computer and
// the router share a network of their own, and each block says on which of them it runs.
import assert from "node:assert/strict";
import { buildBundle } from "../../scripts/build/bundle.ts";
import { denoPackage, pinnedRuntime } from "../../scripts/build/npm.ts";
import { makeRouter, ROUTER_NEEDS } from "../scripts/support/router.ts";
import { packagingNeeds, X86_64 } from "../scripts/support/tasks.ts";
import { assertPrinted } from "../scripts/support/tour.ts";
import { needs, ROOT } from "../support/needs.ts";
import { mustRun, run } from "../support/processes.ts";

export const GUIDE_NEEDS = [
  ...ROUTER_NEEDS,
  ...packagingNeeds("x86_64"),
  ...["dropbear", "ssh", "scp", "ssh-keygen"].map(needs.program),
];

/** Returns a router at 192.168.1.1 that lets the computer in. `home` is the reader's home folder. */
export async function newRouter(home) {
  const router = await makeRouter({ hostPrograms: ["dropbear", "scp"] });
  await mustRun(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", `${home}/key`]);
  router.write("/root/.ssh/authorized_keys", Deno.readTextFileSync(`${home}/key.pub`), 0o600);
  const cpus = "/sys/devices/system/cpu/possible";
  router.write(cpus, Deno.readTextFileSync(cpus));
  const network = `ip link add br-lan type bridge; ip link set br-lan up
    ip address add 192.168.1.1/24 dev br-lan; ip address add 192.168.1.10/32 dev lo`;
  await mustRun([...router.onNetwork, "sh", "-ec", network]);
  await router.sh("mkdir /etc/dropbear; dropbear -R -s");
  const login = `-i ${home}/key -o UserKnownHostsFile=${home}/hosts -o StrictHostKeyChecking=no`;
  const programs = {
    ssh: `exec /usr/bin/ssh ${login} "$@"`,
    scp: `exec /usr/bin/scp ${login} "$@"`,
    // The reader is in a checkout. Here what the tasks write goes to the home folder instead.
    deno: `shift; exec ${Deno.execPath()} task --quiet --config=${ROOT}/deno.json "$@"`,
  };
  Deno.mkdirSync(`${home}/bin`);
  for (const [name, body] of Object.entries(programs)) {
    Deno.writeTextFileSync(`${home}/bin/${name}`, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  // This fetches the runtime and the bundler, since that network has no registry.
  await Promise.all([denoPackage(), pinnedRuntime(X86_64), buildBundle()]);
  return router;
}

/** Runs each block as a step of the test `t`, and stops at the first that fails. */
export async function followGuide(t, name, router, home) {
  const guide = Deno.readTextFileSync(`${ROOT}/docs/guides/${name}.md`);
  const blocks = Array.from(guide.matchAll(/^```sh\n([^]*?)^```/gm), ([, block]) => block);
  assert(blocks.length > 3, "the guide has lost its commands");
  const { denoDir } = JSON.parse(await mustRun([Deno.execPath(), "info", "--json"]));
  const env = { HOME: home, TMPDIR: home, DENO_DIR: denoDir, DENORT_BIN: "" };
  // The reader stays in one shell, so each block starts with the last one's folder and PATH.
  const carryOn = `PATH=${home}/bin:$PATH; cd; unset INIT_CWD; [ ! -e ~/shell ] || . ~/shell
    trap 'echo "cd $PWD; PATH=$PATH" >~/shell' EXIT`;
  for (const block of blocks) {
    const [, place] = /^# On (your computer|the router)/.exec(block);
    const script = block.replace("--arch aarch64", "--arch x86_64");
    const hasPassed = await t.step(`on ${place}: ${script.split("\n")[1]}`, async () => {
      const result = place === "the router"
        ? await router.run(`set -e\n${script}`)
        : await run([...router.onNetwork, "sh", "-ec", `${carryOn}\n${script}`], { env });
      // Commands with no promise may print anything, before and between the others.
      const promises = script.match(/(?<=^# => ).*/gm) ?? [];
      assertPrinted(["", ...promises, ""], result);
    });
    if (!hasPassed) return;
  }
}
