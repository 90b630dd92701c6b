// How long the init script holds up a boot, beside release 0.1.0 in the same machine:
//   deno run -A --no-check tests/vm/boot_time.ts x86_64|aarch64 [ROUNDS]
// The two take turns, and use the same runtime file in the firmware image.
import { releasedPackage } from "./support/release.ts";
import { bootRouter } from "./support/router.ts";
import { INSERT } from "./support/rows.ts";

const [cpu, rounds = 3] = Deno.args;
await using router = await bootRouter(cpu, { image: (await releasedPackage(cpu)).tarball });

async function saveFlash(name) {
  await router.pullPlug("sync");
  Deno.copyFileSync(router.flashFile, `${router.flashFile}.${name}`);
}

await router.sh(INSERT);
await saveFlash("released");
await router.powerOn();
const { code, stderr } = await router.deploy();
if (code !== 0) throw new Error(stderr);
await saveFlash("current");
console.log("Seconds from the start of the init script to its return:");

for (let round = 0; round < rounds; round++) {
  const seconds = {};
  for (const name of ["released", "current"]) {
    Deno.copyFileSync(`${router.flashFile}.${name}`, router.flashFile);
    await router.powerOn();
    seconds[name] = await router.startSeconds();
    await router.cutPower();
  }
  const { released, current } = seconds;
  const ratio = (current / released).toFixed(2);
  console.log(`${cpu}: 0.1.0 ${released.toFixed(1)} s, now ${current.toFixed(1)} s, ${ratio}`);
}
