// The tasks start, ovsagent and install, each from a copy of the checkout.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { heapMbFor } from "../../scripts/build/heap_cap.ts";
import { DEFAULT_HEAP_MB } from "../../scripts/v8_flags.ts";
import { ROOT } from "../support/needs.ts";
import { mustRun, run, startProcess, tempFolder, until } from "../support/processes.ts";
import { TASK } from "./support/tasks.ts";
import { runTour } from "./support/tour.ts";

const SOURCES = [
  "deno.json",
  "deno.lock",
  "luci",
  "main.ts",
  "packaging",
  "schemas",
  "scripts",
  "src",
];

async function copyCheckout(path) {
  Deno.mkdirSync(path);
  await mustRun(["cp", "-r", ...SOURCES, path], { cwd: ROOT });
  return path;
}

Deno.test("start runs an agent with a bridge, and what it suggests works", async () => {
  using folder = tempFolder();
  const cwd = await copyCheckout(`${folder.path}/checkout`);
  const options = { cwd, env: { npm_command: "", OVSAGENT_CONFIG: "" } };
  const agent = startProcess([...TASK, "start"], options);
  try {
    const socket = `${cwd}/.local/run/db.sock`;
    await until("the socket to be named", () => agent.stderr.includes(socket) || !agent.running);
    const suggested = agent.stdout.match(/(?<=^ {2}deno task )ovsagent .*/gm);
    const outputs = [];
    for (const line of suggested) {
      outputs.push(await mustRun([...TASK, ...line.split(" ")], options));
    }
    assert.match(outputs[0], /br0/);
    assert.match(outputs.at(-1), /WAN_Config/);
  } finally {
    assert.equal((await agent.stop()).code, 0, agent.stderr);
  }
});

Deno.test("what install makes runs the tour after the checkout is deleted", async (t) => {
  using folder = tempFolder();
  const checkout = await copyCheckout(`${folder.path}/checkout`);
  const prefix = `${folder.path}/it's $HERE`, ovsagent = `${prefix}/bin/ovsagent`;
  await mustRun([...TASK, "install", "../it's $HERE"], { cwd: checkout });
  Deno.removeSync(checkout, { recursive: true });
  const cwd = `${folder.path}/empty`;
  Deno.mkdirSync(cwd);
  const env = { PATH: `${prefix}/bin:/usr/bin:/bin`, DENO_DIR: `${folder.path}/cache` };
  await runTour([], { cwd, env: { ...env, TMPDIR: folder.path } });

  await t.step("--version names the form", async () => {
    assert.match(await mustRun([ovsagent, "--version"], { env }), /bundle and runtime, Deno 2/);
  });
  await t.step("a link with a tool's name runs that tool", async () => {
    Deno.symlinkSync(ovsagent, `${cwd}/ovsdb-tool`);
    const schema = `${ROOT}/schemas/builtin.schema.json`;
    await mustRun([`${cwd}/ovsdb-tool`, "create", "new.db", schema], { cwd, env });
    assert(existsSync(`${cwd}/new.db`));
  });
  await t.step("a cache that is damaged changes nothing", async () => {
    const caches = [...Deno.readDirSync(env.DENO_DIR)].filter(({ isFile }) => isFile);
    assert(caches.some(({ name }) => name.startsWith("v8_code_cache")));
    for (const { name } of caches) Deno.writeTextFileSync(`${env.DENO_DIR}/${name}`, "damaged");
    assert.match(await mustRun([ovsagent, "--version"], { env }), /bundle and runtime/);
  });
  await t.step("OVSAGENT_HEAP_MB moves the heap cap", async () => {
    const probe =
      'console.log((await import("node:v8")).getHeapStatistics().heap_size_limit / 2 ** 20)';
    Deno.writeTextFileSync(`${prefix}/lib/ovsagent/ovsagent.js`, probe);
    const withCap = (OVSAGENT_HEAP_MB) => run([ovsagent], { env: { ...env, OVSAGENT_HEAP_MB } });
    assert.equal((await withCap("300")).stdout - (await withCap("100")).stdout, 200);
    assert.match((await withCap("1G")).stderr, /must be a number of MiB/);
  });
  await t.step("only the agent has less than half of the available memory", async () => {
    const limitOf = async (args, OVSAGENT_HEAP_MB = "") =>
      Number(await mustRun([ovsagent, ...args], { env: { ...env, OVSAGENT_HEAP_MB } }));
    const agent = await limitOf(["status"], String(DEFAULT_HEAP_MB));
    for (
      const args of [["serve"], ["--config", "x", "serve"], ["--config=x", "serve", "--check"]]
    ) {
      assert.equal(await limitOf(args), agent);
      assert.equal(heapMbFor(args), String(DEFAULT_HEAP_MB));
    }
    const half = Deno.systemMemoryInfo().available / 2 / 2 ** 20;
    for (const args of [["status"], ["run", "serve"], ["--config", "serve", "psm"]]) {
      for (const cap of [await limitOf(args), Number(heapMbFor(args))]) {
        assert(half / 2 < cap && cap < half * 1.5, `${args}: ${cap} MiB`);
      }
    }
  });
});
