// init.d/ovsagent under busybox ash. tests/system and tests/vm run it with the real agent.
import assert from "node:assert/strict";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { mustRun, run, until } from "../support/processes.ts";
import { makeRouter, ROUTER_NEEDS } from "./support/router.ts";
import { pretendAgent } from "./support/tasks.ts";

const SERVICE = "/etc/init.d/ovsagent";
const SETTINGS = "/etc/ovsagent/service.conf";
const PID = "cat /var/run/ovsagent.pid";
/** Slow to start and to stop, and it refuses to run beside its predecessor. */
const SLOW = `"serve --syslog"*)
  mkdir /var/run/held || { echo overlapped >>/tmp/log; exit 1; }
  trap 'sleep 4; rm -r /var/run/held /var/run/serving; exit' TERM
  sleep 4
  ready
  while :; do sleep 1; done ;;`;

async function routerWith(faults, settings = "") {
  const router = await makeRouter();
  router.write(SERVICE, Deno.readTextFileSync(`${ROOT}/init.d/ovsagent`), 0o755);
  router.write("/usr/bin/ovsagent", pretendAgent("1", faults), 0o755);
  router.write(SETTINGS, settings);
  return router;
}

testWith([needs.program("shellcheck")], "every shell script passes shellcheck", async () => {
  const folders = [".ci", "init.d", "packaging", "tests/scripts/support", "tests/vm/support"];
  const found = await mustRun(["grep", "-rlE", "--exclude=Makefile", "^#!/.*sh( |$)", ...folders], {
    cwd: ROOT,
  });
  const scripts = found.trim().split("\n");
  assert(scripts.includes("init.d/ovsagent"));
  const { code, stdout } = await run(["shellcheck", ...scripts], { cwd: ROOT });
  assert.equal(code, 0, stdout);
});

testWith(
  ROUTER_NEEDS,
  "it starts between logd and the network, and respawns for ever",
  async () => {
    await using router = await routerWith();
    await router.sh(`${SERVICE} enable; ${SERVICE} start`);
    assert.equal(await router.sh("ls /etc/rc.d"), "K88ovsagent\nS13ovsagent\n");
    const params = await router.sh("cat /var/run/procd/instance1/params");
    assert.match(params, /^respawn 3600 1 0$/m);
    assert.match(params, /^stderr 1$/m);
    assert.doesNotMatch(params, /^(stdout|limits)/m);
  },
);

testWith(ROUTER_NEEDS, "boot, restart and reload return once the new agent serves", async () => {
  await using router = await routerWith(SLOW);
  const pids = [];
  for (const action of ["boot", "restart", "reload"]) {
    router.write("/etc/ovsagent.jsonc", `// ${action}`);
    const output = await router.sh(`${SERVICE} ${action}; ${PID}; cat /var/run/serving`);
    const [started, serving] = output.split("\n");
    assert.equal(serving, started, action);
    pids.push(started);
  }
  assert.equal(new Set(pids).size, 3);
  await router.sh(`${SERVICE} stop; [ ! -e /var/run/held ]`);
  assert.doesNotMatch(await router.sh("logread"), /overlapped/);
});

testWith(
  ROUTER_NEEDS,
  "reload leaves the agent alone while its settings are the same",
  async () => {
    await using router = await routerWith();
    const pid = await router.sh(`${SERVICE} start; ${PID}`);
    assert.equal(await router.sh(`${SERVICE} reload; ${SERVICE} start; ${PID}`), pid);
  },
);

testWith(ROUTER_NEEDS, "a broken agent holds up the boot for a bounded time only", async () => {
  const cases = [
    ["*) exec busybox sleep 600 ;;", /going on without it\. $/m],
    ["*) echo 'line 3: bad key' >&2; exit 1 ;;", /going on without it.*line 3: bad key/],
  ];
  await Promise.all(cases.map(async ([faults, complaint]) => {
    await using router = await routerWith(faults, "OVSAGENT_WAIT_SECONDS=2\n");
    const { code, stderr } = await router.run(`${SERVICE} boot`);
    assert.equal(code, 1);
    assert.match(stderr, complaint);
    assert.match(await router.sh("logread"), complaint);
  }));
});

testWith(ROUTER_NEEDS, "health fails for an agent that has to be respawned", async () => {
  await using router = await routerWith();
  await router.sh(`${SERVICE} start; ${SERVICE} health`);
  // The agent dies while `health` watches it.
  router.script("/usr/bin/sleep", `[ "$1" != 3 ] || kill -KILL $(${PID})\n/bin/sleep "$1"`);
  const { code, stderr } = await router.run(`${SERVICE} health`);
  assert.equal(code, 1);
  assert.match(stderr, /respawned/);
  await until("the respawn", async () => (await router.run("ovsagent status")).code === 0);
});

testWith(ROUTER_NEEDS, "service.conf is read as people write it, and never run", async () => {
  await using router = await routerWith();
  const environmentWith = async (settings) => {
    router.write(SETTINGS, settings);
    const { stdout, stderr } = await router.run(
      `${SERVICE} start; grep ^env /var/run/procd/instance1/params`,
    );
    return stdout + stderr;
  };
  const raised = "env OVSAGENT_HEAP_MB=256\n";
  assert.equal(await environmentWith("\uFEFFOVSAGENT_HEAP_MB=256\r\n"), raised);
  assert.equal(await environmentWith('export OVSAGENT_HEAP_MB = "256" # more'), raised);
  assert.equal(await environmentWith("# OVSAGENT_HEAP_MB=256\n"), "");
  assert.match(await environmentWith("OVSAGENT_HEAP_MB=1G\n"), /^ovsagent: .*1G is not a number/);
  assert.match(await environmentWith("OVSAGENT_HEAP_MB=$(>/ran)\n"), /not a number/);
  await router.sh("[ ! -e /ran ]");
});

testWith(ROUTER_NEEDS, "a typo in the configuration does not stop a working agent", async () => {
  await using router = await routerWith("*--check) ! grep typo /etc/ovsagent.jsonc ;;");
  const pid = await router.sh(`${SERVICE} start; ${PID}`);
  router.write("/etc/ovsagent.jsonc", "typo");
  for (const action of ["reload", "start", "reseed"]) {
    const { code, stderr } = await router.run(`${SERVICE} ${action}`);
    assert.match(stderr, /: typo/);
    assert.equal(code, 1);
  }
  assert.equal(await router.sh(`ovsagent status >/dev/null; ${PID}`), pid);
});

testWith(ROUTER_NEEDS, "only detach takes the rules and the WAN away", async () => {
  await using router = await routerWith(`flow*) echo "no bpffs"; exit 1 ;;`);
  await router.sh(`${SERVICE} start; ${SERVICE} restart; [ ! -e /tmp/calls ]`);
  const { code, stderr } = await router.run(`${SERVICE} detach`);
  assert.deepEqual([code, stderr], [1, "ovsagent: rules may still be in force: no bpffs\n"]);
  assert.equal(
    await router.sh("! ovsagent status; cat /tmp/calls"),
    "wan release\nsettings release\n",
  );
});

testWith(ROUTER_NEEDS, "managers start after the restore, and reload follows them", async () => {
  const runs = `run*) echo "$2 $(ls /var/run/serving) $LD_PRELOAD." >>/tmp/runs
    exec busybox sleep 600 ;;`;
  await using router = await routerWith(`${SLOW}\n${runs}`);
  const started = async (count) => {
    const read = async () => (await router.run("sort /tmp/runs")).stdout.split("\n").slice(0, -1);
    await until("the managers", async () => (await read()).length >= count);
    return (await read()).map((line) => /managers\/(.*) \/var\/run\/serving \.$/.exec(line)[1]);
  };
  for (const path of ["a/main.ts", "b/main.js", "lib/shared.ts", "$(>ran) c/main.ts"]) {
    router.write(`/etc/ovsagent/managers/${path}`, "");
  }
  assert.match((await router.run(`${SERVICE} boot`)).stderr, /a manager is not started/);
  assert.deepEqual(await started(2), ["a/main.ts", "b/main.js"]);

  const pid = await router.sh(PID);
  router.write("/etc/ovsagent/managers/a/main.ts", "// edited");
  router.write("/etc/ovsagent/managers/d/main.ts", "");
  router.write("/etc/ovsagent/managers/d/args", "\uFEFFkids /*\r\n$(>ran)\r\n");
  assert.equal(await router.sh(`rm -r /etc/ovsagent/managers/b; ${SERVICE} reload; ${PID}`), pid);
  assert.deepEqual(await started(4), ["a/main.ts", "a/main.ts", "b/main.js", "d/main.ts"]);
  assert.equal(await router.sh("ls /var/run/procd"), "instance1\nmanager-a\nmanager-d\n");
  const params = await router.sh("cat /var/run/procd/manager-d/params");
  assert.match(params, /main\.ts kids \/\* \$\(>ran\)$/m);
});
