// Managers as users run them: by the installed program, by a compiled one, and from the npm package.
import assert from "node:assert/strict";
import { placeLibraries } from "../../scripts/build/launcher.ts";
import { libraryImportMap } from "../../src/cli/library_names.ts";
import { buildBundle } from "../../scripts/build/bundle.ts";
import { LEASE_TABLE } from "../../scripts/bench/ovsdb/leases.ts";
import { BUILTIN_SCHEMA } from "../../src/agent/builtin_schema.ts";
import { VERSION } from "../../src/base/version.ts";
import { connect } from "../../src/client/mod.ts";
import { Router } from "../devices/support.ts";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { freePort } from "../support/ovsdb_server.ts";
import { issue } from "../support/pki.ts";
import {
  mustRun,
  OVSAGENT,
  run,
  startAgent,
  startProcess,
  tempFolder,
  until,
} from "../support/processes.ts";

const task = (name, ...args) =>
  mustRun([Deno.execPath(), "run", "-A", `${ROOT}/scripts/${name}.ts`, ...args]);
const example = (name) => `${ROOT}/examples/${name}.ts`;
const subfolder = (folder, name) => (Deno.mkdirSync(`${folder}/${name}`), `${folder}/${name}`);

const ALL_LIBRARIES = Deno.readTextFileSync(`${ROOT}/tests/osps/all_libraries.ts`);

/** Plain JavaScript. It writes a row, and prints what its watch then shows. */
const ROUND_TRIP = `
const tags = await db.watch("Openflow_Tag", { columns: ["device_value"] });
await db.upsert("Openflow_Tag", { name: "t" }, { device_value: ["é"] });
console.log([...tags.rows.values()][0].device_value[0]);
db.close();
`;

const CET = "CET-1CEST,M3.5.0,M10.5.0/3";
const SUMMER_OFFSET = "String(new Date(new Date().getFullYear(), 6).getTimezoneOffset())";

/** Runs a manager with a POSIX rule added to the `env` that `manager` uses. */
async function checkLocalTime(manager, { env }) {
  env.TZ = CET;
  const { stdout } = await manager(`console.log(${SUMMER_OFFSET}, Deno.env.get("TZ"));`);
  delete env.TZ;
  assert.equal(stdout, `-120 ${CET}\n`);
}

Deno.test("the installed program runs TypeScript, and writes only to its cache", async () => {
  using folder = tempFolder();
  await task("install", `${folder.path}/a b#c`);
  await using agent = await startAgent(folder.path);
  const home = subfolder(folder.path, "home");
  const options = { cwd: home, env: { HOME: home, DENO_DIR: `${folder.path}/cache` } };
  const command = [`${folder.path}/a b#c/bin/ovsagent`, "--config", agent.configPath, "run"];
  const manager = (text, ...args) => {
    Deno.writeTextFileSync(`${home}/-main.ts`, text);
    return run([...command, "./-main.ts", ...args], options);
  };
  Deno.writeTextFileSync(`${home}/part.ts`, "export enum Code { Three = 3 }");
  const text = `\uFEFFimport { connect } from "ovsagent/client";
    import type { Schema } from "./absent.ts";
    import { Code } from "./part.ts";
    const db = await connect<Schema>(); ${ROUND_TRIP}
    console.log(import.meta.main, Deno.args.join());
    Deno.exit(Code.Three);`.replaceAll("\n", "\r\n");
  assert.deepEqual(await manager(text, "--config", "x", "--help"), {
    code: 3,
    stdout: "é\ntrue --config,x,--help\n",
    stderr: "",
  });
  assert.deepEqual([...Deno.readDirSync(home)].map(({ name }) => name).sort(), [
    "-main.ts",
    "part.ts",
  ]);

  assert.equal((await manager(ALL_LIBRARIES)).stdout, "7 function\n");
  await checkLocalTime(manager, options);
  assert.match((await manager('import "http://127.0.0.1:1/a.ts";')).stderr, /--no-remote/);
  assert.match((await manager('\nthrow new Error("x" as string);')).stderr, /-main\.ts:2:7/);
  assert.match((await run([...command, "absent.ts"], options)).stderr, /absent\.ts: No such file/);
  const signalled = await manager(`Deno.kill(Deno.pid, "SIGUSR1");
    await new Promise((resolve) => setTimeout(resolve, 300));
    console.log(Deno.readTextFileSync("/proc/self/cmdline").includes("max-old-space-size"));`);
  assert.deepEqual(signalled, { code: 0, stdout: "true\n", stderr: "" });
});

/**
 * Resolves to a command that stands in for a binary compiled with Deno 2, whose base the tests cannot
 * download. As in that binary, an import map supplies the client, and Deno takes no arguments.
 */
async function compiledStandIn(folder) {
  Deno.copyFileSync(await buildBundle(), `${folder}/ovsagent.js`);
  await placeLibraries(folder);
  Deno.writeTextFileSync(`${folder}/map.json`, libraryImportMap((file) => `./${file}`));
  Deno.writeTextFileSync(
    `${folder}/entry.js`,
    `const read = Deno.readTextFileSync, commandLine = ["ovsagent", ...Deno.args, ""].join("\\0");
    Deno.readTextFileSync = (path) => path === "/proc/self/cmdline" ? commandLine : read(path);
    await import("./ovsagent.js");`,
  );
  const flags = ["-A", "--no-config", `--import-map=${folder}/map.json`];
  return [Deno.execPath(), "run", ...flags, `${folder}/entry.js`];
}

Deno.test("a compiled program imports the manager's file", async (t) => {
  using folder = tempFolder();
  const program = await compiledStandIn(subfolder(folder.path, "program"));
  await using agent = await startAgent(folder.path);
  const cwd = subfolder(folder.path, "a b#c%41?é");
  const env = { DENO_DIR: `${folder.path}/cache`, NO_COLOR: "1" };
  const options = { cwd, env, signal: AbortSignal.timeout(60_000) };
  const manager = (text, ...args) => {
    Deno.writeTextFileSync(`${cwd}/main.ts`, text);
    return run([...program, "--config", agent.configPath, "run", "main.ts", ...args], options);
  };

  await t.step("with every library", async () => {
    assert.equal((await manager(ALL_LIBRARIES)).stdout, "7 function\n");
  });
  await t.step("with its own files, arguments and exit status", async () => {
    Deno.writeTextFileSync(`${cwd}/part.ts`, "export enum Code { Three = 3 }");
    const text = `import { connect } from "ovsagent/client";
      import { Code } from "./part.ts";
      const db: unknown = await connect(); ${ROUND_TRIP}
      console.log(Deno.mainModule === import.meta.url, 'from "ovsagent/client"');
      setTimeout(() => console.log(Deno.args.join(), process.argv.slice(2).join()), 50);
      Deno.exitCode = Code.Three;`;
    assert.deepEqual(await manager(text, "--config", "x"), {
      code: 3,
      stdout: 'é\ntrue from "ovsagent/client"\n--config,x --config,x\n',
      stderr: "",
    });
  });
  await t.step("in the local time of date", () => checkLocalTime(manager, options));
  await t.step("an uncaught error has its place, and exits 1", async () => {
    const { code, stderr } = await manager('\nthrow new Error("x" as string);');
    assert.match(stderr, /Error: x\n[^]*main\.ts:2:7/);
    assert.equal(code, 1);
    assert.equal((await manager('import "./absent.ts";')).code, 1);
  });
  await t.step("a manager that would wait for import.meta.main is refused", async () => {
    const { code, stderr } = await manager("if (import.meta.main) console.log(1);");
    assert.match(stderr, /always false.*Deno\.mainModule === import\.meta\.url/);
    assert.equal(code, 1);
  });
});

const NPM_NEEDS = ["node", "npm", "openssl"].map(needs.program);
testWith(NPM_NEEDS, "the npm package has types, and works on Deno and on Node", async () => {
  using folder = tempFolder();
  const project = subfolder(folder.path, "project");
  const options = { cwd: project, env: { OVSAGENT_CONFIG: `${folder.path}/ovsagent.jsonc` } };
  const write = (name, text) => Deno.writeTextFileSync(`${project}/${name}`, text);
  await task("pack", "--out", folder.path);
  write("package.json", '{"type": "module"}');
  const npmFlags = [
    "--offline",
    "--no-audit",
    "--no-update-notifier",
    `--cache=${folder.path}/npm`,
  ];
  await mustRun(["npm", "install", ...npmFlags, `../ovsagent-${VERSION}.tgz`], options);

  const issuer = await issue(folder.path, "ca");
  const tls = await issue(folder.path, "peer", { issuer });
  const [dialled, listening] = [freePort(), freePort()];
  const remotes = [`pssl:${dialled}:127.0.0.1`, `ssl:127.0.0.1:${listening}`];
  await using agent = await startAgent(folder.path, { tls, remotes });
  write("schema.ts", (await agent.cli("types")).stdout);
  write(
    "typed.ts",
    `import { connect, DatabaseError } from "ovsagent/client";
    import { Ehash } from "ovsagent/ehash";
    import { openStore } from "ovsagent/osps";
    import type { Schema } from "./schema.ts";
    const db = await connect<Schema>();
    // @ts-expect-error
    export const numeric = () => openStore("s").set("key", 5);
    // @ts-expect-error
    export const wrong = () => db.upsert("WAN_Config", { type: "dchp" }, {});
    // @ts-expect-error
    export const incomplete = () => Ehash.create({ keyWords: 1 });
    console.log(Ehash.create({ keyWords: 1, valueWords: 1, buckets: 8 }).size);
    export const tagOf = (error: DatabaseError): string => error.tag;
    ${ROUND_TRIP}`,
  );
  assert.equal(
    await mustRun([Deno.execPath(), "run", "-A", "--check", "typed.ts"], options),
    "0\né\n",
  );
  write("libraries.ts", ALL_LIBRARIES);
  assert.equal(
    await mustRun([Deno.execPath(), "run", "-A", "libraries.ts"], options),
    "7 function\n",
  );

  write(
    "main.js",
    `import { connect, listen } from "ovsagent/client";
    const tls = ${JSON.stringify(tls)};
    async function roundTrip(db) {
      await db.transact((tx) => tx.comment("x".repeat(300_000)));
      await db.upsert("WAN_Config", { type: "dhcp" }, { priority: 2n ** 62n });
      console.log(String((await db.select("WAN_Config"))[0].priority));
      ${ROUND_TRIP}
    }
    await roundTrip(await connect());
    await roundTrip(await connect("ssl:127.0.0.1:${dialled}", { tls }));
    const listener = await listen("pssl:${listening}:127.0.0.1", async (db) => {
      await roundTrip(db);
      listener.close();
    }, { tls });`,
  );
  write(
    "mistakes.js",
    `import { connect } from "ovsagent/client";
    const db = await connect();
    await db.upsert("Openflow_Tag", { name: "t" }, { device_value: ["a", "b", "a"] });
    const { rows } = await db.watch("Openflow_Tag");
    const failure = (mistake) => Promise.resolve().then(mistake).catch((e) => e.tag ?? e.name);
    console.log(
      await failure(() => [...rows.values()][0].device_value.pop()),
      await failure(() => rows.clear()),
      await failure(() => db.select("Openflow_Tag", [["device_value", "includes", undefined]])),
      ${SUMMER_OFFSET},
    );
    db.close();`,
  );
  const once = `${2n ** 62n}\né\n`;
  for (const runtime of [["node"], [Deno.execPath(), "run", "-A"]]) {
    const expected = { code: 0, stdout: once.repeat(3), stderr: "" };
    assert.deepEqual(await run([...runtime, "main.js"], options), expected);
    const inBerlin = { ...options, env: { ...options.env, TZ: CET } };
    const stdout = "TypeError TypeError syntax error -120\n";
    assert.deepEqual(await run([...runtime, "mistakes.js"], inBerlin), { ...expected, stdout });
  }
});

Deno.test("the allowance example pauses a group's heavy user until midnight", async () => {
  await using router = await Router.boot({ date: new Date().toISOString(), size: 3 });
  router.home.update("living-room-tv", { rate: { up: 0, down: 5e6 } });
  router.home.update("iPhone", { rate: { up: 0, down: 5e6 } });
  router.home.update("tablet", { rate: { up: 0, down: 100 } });
  for (const who of ["iPhone", "tablet"]) await router.call("set", { who, group: "kids" });
  const command = [...OVSAGENT, "--config", router.configPath, "run", example("allowance")];
  await using manager = startProcess([...command, "kids", "2"]);
  await until("the pause", () => router.home.accessOf("iPhone") === "none");
  const held = (await router.call("devices")).filter(({ access }) => access !== "full");
  const midnight = new Date().setHours(24, 0, 0, 0) / 1000;
  assert.deepEqual(held.map(({ name, until }) => [name, until]), [["iPhone", midnight]]);
  assert.equal(manager.stderr, "");
});

Deno.test("the quarantine example tags new devices until they are trusted", async () => {
  using folder = tempFolder();
  const tables = { ...BUILTIN_SCHEMA.tables, DHCP_leased_IP: LEASE_TABLE };
  Deno.writeTextFileSync(`${folder.path}/s.json`, JSON.stringify({ ...BUILTIN_SCHEMA, tables }));
  await using agent = await startAgent(folder.path, { schema: "s.json" });
  using db = await connect(`unix:${agent.socket}`);
  const tags = await db.watch("Openflow_Tag", { where: { name: "quarantine" } });
  const holds = (...macs) =>
    until(
      `${macs}`,
      () => [...tags.rows.values()].map((tag) => tag.device_value).join() === `${macs}`,
    );
  const lease = (hwaddr) => db.transact((tx) => tx.insert("DHCP_leased_IP", { hwaddr }));
  const [first, second] = ["02:00:00:00:00:0a", "02:00:00:00:00:0b"];
  await lease(first.toUpperCase());
  const command = [...OVSAGENT, "--config", agent.configPath, "run", example("quarantine")];
  await using manager = startProcess(command);
  await holds(first);
  await lease("not an address");
  await lease(second);
  await holds(first, second);
  await db.upsert("Openflow_Tag", { name: "trusted" }, { cloud_value: [first] });
  await holds(second);
  assert.equal(manager.stderr, "");
});

testWith(
  [needs.program("openssl")],
  "the controller example sets up each router that dials",
  async () => {
    using folder = tempFolder();
    const issuer = await issue(folder.path, "ca");
    const files = Object.values(await issue(folder.path, "controller", { issuer }));
    Deno.writeTextFileSync(`${folder.path}/none.jsonc`, "{}");
    const command = [
      ...OVSAGENT,
      `--config=${folder.path}/none.jsonc`,
      "run",
      example("controller"),
    ];
    await using controller = startProcess([...command, "pssl:0:127.0.0.1", ...files]);
    const [, port] = await until("the port", () => /port (\d+)/.exec(controller.stdout));
    const router = async (name) =>
      startAgent(subfolder(folder.path, name), {
        remotes: [`ssl:127.0.0.1:${port}`],
        tls: await issue(folder.path, name, { issuer }),
      });
    const prints = (text) => until(text, () => controller.stdout.endsWith(text));
    await using attic = await router("attic");
    await using shed = await router("shed");
    await prints('2 connected\n  "attic" dhcp=untried\n  "shed" dhcp=untried\n');
    await attic.cli("ovsh", "u", "WAN_Config", "status:=success");
    await shed.stop();
    await prints('1 connected\n  "attic" dhcp=success\n');
  },
);
