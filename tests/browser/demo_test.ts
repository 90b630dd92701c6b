// `deno task demo`, as a user runs it.
import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { task } from "../scripts/support/tasks.ts";
import { needs, testWith } from "../support/needs.ts";
import { startProcess, tempFolder, until } from "../support/processes.ts";
import { BROWSER_NEEDS, button, link, openTab, rowOf, sees } from "./support.ts";

function descendantsOf(pid) {
  const children = readdirSync(`/proc/${pid}/task`)
    .flatMap((id) => Deno.readTextFileSync(`/proc/${pid}/task/${id}/children`).match(/\d+/g) ?? []);
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

function isAlive(pid) {
  return existsSync(`/proc/${pid}/ns/net`);
}

/** Runs `use` on the page that the demo names, and checks that the demo leaves nothing behind. */
async function withDemo(args, use) {
  using folder = tempFolder();
  const demo = startProcess(task("demo", ...args), { env: { TMPDIR: folder.path } });
  let pids = [];
  try {
    const [url] = await until("the address", () => {
      assert(demo.running, demo.stderr);
      return /http:\S+/.exec(demo.stdout);
    }, 90_000);
    pids = descendantsOf(demo.pid);
    await using tab = await openTab(url, { screen: "phone" });
    await use(tab.page, pids);
  } finally {
    await demo.stop();
  }
  await until("its processes to end", () => !pids.some(isAlive));
  assert.deepEqual(readdirSync(folder.path), []);
  assert.equal(demo.stderr, "");
}

testWith(BROWSER_NEEDS, "the demo opens a made-up home with no login, and says so", async () => {
  await withDemo(Deno.uid() === 0 ? ["--made-up"] : [], async (page) => {
    await sees(page, /This is a demo.*made up/);
    await button(page, "Pause Living room TV").tap();
    await sees(rowOf(page, "Living room TV"), "Paused");
    await link(page, "Living room TV").tap();
    await sees(page, "The made-up home has a way to the Internet.");
  });
});

const ROOT_NEEDS = [...BROWSER_NEEDS, needs.root(), ...["ip", "nsenter"].map(needs.program)];

testWith(ROOT_NEEDS, "in the demo's real LAN, a tap stops a device's traffic", async () => {
  await withDemo([], async (page, pids) => {
    await sees(page, "their traffic is real");
    const row = rowOf(page, "Living room TV");
    await sees(row, /↓ [\d.]+\sMbit\/s/);

    // The counters of the TV's own interface, and of the laptop's, which marks the time.
    const [tv, laptop] = ["1200000", "250000"].map((rate) => {
      const pid = pids.find((it) =>
        Deno.readTextFileSync(`/proc/${it}/cmdline`).includes(`\0${rate}\0`)
      );
      return () => Number(/eth0: *(\d+)/.exec(Deno.readTextFileSync(`/proc/${pid}/net/dev`))[1]);
    });
    const receivedByTv = async () => {
      const [before, goal] = [tv(), laptop() + 200_000];
      await until("the laptop's traffic", () => laptop() > goal);
      return tv() - before;
    };
    await button(page, "Pause Living room TV").tap();
    await sees(row, "Paused");
    assert(await receivedByTv() < 1000);
    await button(page, "Resume Living room TV").tap();
    await until("the TV's traffic", async () => await receivedByTv() > 100_000);
  });
});
