import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { buildBundle } from "../../scripts/build/bundle.ts";
import { BASE_FILE, describeBase, removeBase } from "../../scripts/build/binary_patch.ts";
import { cpuNamed, requireBuiltFor } from "../../scripts/build/cpu.ts";
import { compileProgram } from "../../scripts/build/executable.ts";
import { COMPILED_V8_FLAGS, DEFAULT_HEAP_MB } from "../../scripts/v8_flags.ts";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { mustRun, run, startServer, tempFolder } from "../support/processes.ts";
import { compileOnOldDeno, OLD_DENO, task, X86_64 } from "../scripts/support/tasks.ts";
import { runTour } from "../scripts/support/tour.ts";

const ON_X86_64 = [Deno.build.arch !== "x86_64" && "needs an x86_64 host"];
const ANY_AARCH64_ELF = "/usr/aarch64-linux-gnu/lib/libc.so.6";
const OFFLINE_NEEDS = [
  needs.file(ANY_AARCH64_ELF),
  ...ON_X86_64,
  needs.root(),
  ...["unshare", "zip", "unzip"].map(needs.program),
];

testWith([needs.file(OLD_DENO)], "compiled with Deno 1.41, it runs the tour", async (t) => {
  using folder = tempFolder();
  const bundle = await buildBundle();
  const ovsagent = await compileOnOldDeno(bundle);
  Deno.removeSync(bundle);
  const PATH = `${ovsagent.replace(/\/ovsagent$/, "")}:/usr/bin:/bin`, cwd = folder.path;
  await runTour([], { cwd, env: { PATH, TMPDIR: cwd } });

  await t.step("--version names the form", async () => {
    assert.match(await mustRun([ovsagent, "--version"]), /\(compiled, Deno 1\.41\.0, x86_64\)/);
  });
  await t.step("a link with a tool's name runs that tool", async () => {
    Deno.symlinkSync(ovsagent, `${cwd}/osps`);
    Deno.writeTextFileSync(`${cwd}/osps.jsonc`, '{"stateDir": "stores"}');
    const env = { OVSAGENT_CONFIG: `${cwd}/osps.jsonc` };
    await mustRun([`${cwd}/osps`, "set", "store", "key", "value"], { env });
    assert.equal(await mustRun([`${cwd}/osps`, "get", "store", "key"], { env }), "value");
  });
  await t.step("it serves after its working directory is removed", async () => {
    Deno.writeTextFileSync(`${cwd}/gone.jsonc`, '{"runDir": "kept", "stateDir": "kept"}');
    const command = [ovsagent, "--config", `${cwd}/gone.jsonc`];
    const options = { cwd: `${cwd}/gone` };
    Deno.mkdirSync(options.cwd);
    await using _agent = await startServer([...command, "serve"], `${cwd}/kept/db.sock`, options);
    Deno.removeSync(options.cwd);
    assert.match(await mustRun([...command, "status"]), /^agent +running/);
  });
  await t.step("it runs no manager, and says why", async () => {
    Deno.writeTextFileSync(`${cwd}/main.js`, 'console.log("ran");');
    const options = { cwd, env: { PLUME_OVSDB_SOCK_PATH: `${cwd}/unused.sock` } };
    assert.deepEqual(await run([ovsagent, "run", "main.js"], options), {
      code: 1,
      stdout: "",
      stderr: "ovsagent run: a manager needs Deno 2, and this copy was compiled with Deno 1.41.0\n",
    });
  });
  await t.step("the self-test names the two steps that need Deno 2", async () => {
    const { code, stdout } = await run([ovsagent, "self-test"]);
    const steps = /^libc: ok\nworker: ok\ntls: failed: .*Deno 2.*\nmanager: failed: .*Deno 2.*\n$/;
    assert.match(stdout, steps);
    assert.equal(code, 1);
  });
  await t.step("TLS refuses to start", async () => {
    const tls = { privateKey: "key.pem", certificate: "cert.pem", caCert: "ca.pem" };
    const config = { runDir: "tls", stateDir: "tls", remotes: ["pssl:0:127.0.0.1"], tls };
    Deno.writeTextFileSync(`${cwd}/tls.jsonc`, JSON.stringify(config));
    const serve = [ovsagent, "--config", "tls.jsonc", "serve"];
    const { code, stderr } = await run(serve, { cwd, signal: AbortSignal.timeout(30_000) });
    assert.match(stderr, /TLS.*Deno|Deno.*TLS/);
    assert.equal(code, 1);
  });
});

testWith(
  [needs.file(OLD_DENO)],
  "a compiled binary's heap cap allows any OVSAGENT_HEAP_MB",
  async () => {
    using folder = tempFolder();
    const bundle = `${folder.path}/probe.js`;
    const probe =
      'console.log((await import("node:v8")).getHeapStatistics().heap_size_limit / 2**20)';
    Deno.writeTextFileSync(bundle, probe);
    const executable = await compileOnOldDeno(bundle);
    assert(await mustRun([executable], { env: { NO_COLOR: "1" } }) >= 99999);
  },
);

// Any program can stand in for the base. The result cannot run, but it can be read.
testWith(ON_X86_64, "the pinned Deno accepts the flags and embeds the program", async () => {
  const bundle = await buildBundle();
  const executable = await compileProgram(X86_64, "/bin/true");
  const bytes = Buffer.from(Deno.readFileSync(executable).buffer);
  const metadata = bytes.toString("latin1", bytes.lastIndexOf('{"argv":[]')).slice(0, 2000);

  assert(bytes.includes(Deno.readFileSync(bundle)), "the bundle is not inside");
  assert(Deno.readTextFileSync(bundle).includes("Openflow_Config"), "the schema is not inside");
  for (const flag of COMPILED_V8_FLAGS.split(",")) assert(metadata.includes(`"${flag}"`), flag);
  assert.match(metadata, /"code_cache_key":null,.*"allow_ffi":\[\]/);

  assert.match(metadata, /"entrypoint_key":"ovsagent\.js"/);
  const { specifier, json } = JSON.parse(/"import_map":(\{.*?"\}),/.exec(metadata)[1]);
  assert.equal(specifier, "import_map.json");
  assert.equal(JSON.parse(json).imports["ovsagent/client"], "./client.js");
  const client = Deno.readFileSync(await buildBundle("src/client/mod.ts"));
  assert(bytes.includes('"client.js"') && bytes.includes(client), "the client is not inside");
});

// Here Deno's CLI stands in for the base, since it is as large and is linked in the same way.
testWith(ON_X86_64, "a binary from the pinned Deno is its base, a header and a tail", async () => {
  using folder = tempFolder();
  const base = Deno.execPath(), binary = `${folder.path}/ovsagent`;
  Deno.copyFileSync(await compileProgram(X86_64, base), binary);
  assert.equal(describeBase(binary, base), describeBase(base, base));
  Deno.writeTextFileSync(`${folder.path}/${BASE_FILE}`, describeBase(binary, base));
  removeBase(folder.path);
  assert(gzipSync(Deno.readFileSync(`${binary}.tail`)).length < 1e6);
});

testWith(
  OFFLINE_NEEDS,
  "compile takes its base from Deno's downloads, or says why not",
  async () => {
    using folder = tempFolder();
    const cwd = folder.path, downloads = `${cwd}/cache/dl/release/v${Deno.version.deno}`;
    const { denoDir } = JSON.parse(await mustRun([Deno.execPath(), "info", "--json"]));
    Deno.mkdirSync(downloads, { recursive: true });
    // All that Deno has fetched, the bundler too, but no base.
    await buildBundle();
    Deno.symlinkSync(`${denoDir}/npm`, `${cwd}/cache/npm`);
    for (const { name } of Deno.readDirSync(`${denoDir}/dl`)) {
      if (name !== "release") Deno.symlinkSync(`${denoDir}/dl/${name}`, `${cwd}/cache/dl/${name}`);
    }
    const command = ["unshare", "--net", ...task("compile", "--arch", "aarch64", "--out", "out")];
    const options = { cwd, env: { DENORT_BIN: "", DENO_DIR: `${cwd}/cache` } };

    const { code, stderr } = await run(command, options);
    assert.equal(code, 1);
    assert.match(
      stderr,
      /^compile: .*cannot download it: .*denort-aarch64.*\n.*set DENORT_BIN.*\n$/,
    );
    assert(!existsSync(`${cwd}/out`));

    Deno.symlinkSync(ANY_AARCH64_ELF, `${cwd}/denort`);
    await mustRun(["zip", "-0", `${downloads}/denort-aarch64-unknown-linux-gnu.zip`, "denort"], {
      cwd,
    });
    await mustRun(command, options);
    requireBuiltFor(cpuNamed("aarch64"), `${cwd}/out/ovsagent`);
    await mustRun(["grep", "-qF", "Openflow_Config", `${cwd}/out/ovsagent`]);
  },
);

testWith(ON_X86_64, "compile refuses a base that would make a broken program", async () => {
  const cases = [
    ["/no/such/file", "x86_64", /DENORT_BIN: \/no\/such\/file does not exist/],
    [Deno.execPath(), "aarch64", /is not built for aarch64/],
    [Deno.execPath(), "x86_64", /is not a denort for Deno/],
    [Deno.execPath(), "mips", /--arch must be x86_64 or aarch64/],
  ];
  for (const [DENORT_BIN, arch, message] of cases) {
    const { code, stderr } = await run(task("compile", "--arch", arch), { env: { DENORT_BIN } });
    assert.notEqual(code, 0);
    assert.match(stderr, message);
  }
});

Deno.test("the manual states the default heap cap", () => {
  const manual = Deno.readTextFileSync(`${ROOT}/docs/service.md`);
  assert.equal(Number(/`OVSAGENT_HEAP_MB` +\| (\d+)/.exec(manual)[1]), DEFAULT_HEAP_MB);
});
