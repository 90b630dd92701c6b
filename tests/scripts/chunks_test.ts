import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { packChunks } from "../../scripts/build/chunks.ts";
import { PACKAGING } from "../../scripts/build/files.ts";
import { CHECKOUT } from "../../scripts/build/task.ts";
import { run, tempFolder } from "../support/processes.ts";

/** Packs `modules`, which are written as the bundler writes them, and returns a way to run them. */
function install(folder, modules) {
  const chunks = `${folder}/ovsagent.chunks`;
  Deno.writeTextFileSync(chunks, packChunks(new Map(Object.entries(modules))));
  Deno.copyFileSync(`${PACKAGING}/loader.js`, `${folder}/ovsagent.js`);
  const command = [Deno.execPath(), "run", "-A", "--no-config", `${folder}/ovsagent.js`, chunks];
  return (env = {}) => run(command, { env: { DENO_DIR: `${folder}/cache`, ...env } });
}

const SHARING = {
  "main.js":
    'import{a as t}from"./shared.js";let[{b:o}]=await Promise.all([import("./x.js"),import("./x.js")]);' +
    'console.log(o instanceof t);Deno.args.length>1&&import("./unused.js");\n',
  "x.js": 'import{a}from"./shared.js";import"./empty.js";var b=new a;export{b};\n/*! Licence */\n',
  "shared.js": 'await new Promise(e=>setTimeout(e));console.log("é");class e{}export{e as a};\n',
  "empty.js": "",
  "unused.js": 'console.log("unused");\n',
};

Deno.test("a chunk runs once, after its imports, and only if it is imported", async () => {
  using folder = tempFolder();
  const start = install(folder.path, SHARING);
  assert.deepEqual(await start(), { code: 0, stdout: "é\ntrue\n", stderr: "" });
});

Deno.test("the cached code of another version is not used", async () => {
  using folder = tempFolder();
  for (const version of [1, 1, 2]) {
    // V8's hash of a long text is its length.
    const text = `console.log("${version}");${";".repeat(20_000)}`;
    const start = install(folder.path, { "main.js": text });
    assert.equal((await start()).stdout, `${version}\n`);
  }
});

Deno.test("a warm-up adds the functions that have run to the cache", async () => {
  using folder = tempFolder();
  const start = install(folder.path, {
    "main.js": `function f(a){${"a=a*3%7;".repeat(1000)}return a}console.log(f(1));`,
  });
  const cachedBytes = async (env) => {
    assert.equal((await start(env)).stdout, "4\n");
    using cache = new DatabaseSync(`${folder.path}/cache/v8_code_cache_v2`);
    return cache.prepare("SELECT sum(length(data)) AS bytes FROM codecache").get().bytes;
  };
  const [cold, warm] = [await cachedBytes(), await cachedBytes({ OVSAGENT_WARM_UP: "1" })];
  assert(warm > cold + 4000, `${cold} bytes, and then ${warm}`);
  assert.equal(await cachedBytes(), warm);
});

Deno.test("a running program keeps its chunks when an upgrade removes them", async () => {
  using folder = tempFolder();
  const start = install(folder.path, {
    "main.js": 'Deno.removeSync(Deno.args[0]);await import("./late.js");',
    "late.js": 'console.log("late");',
  });
  assert.equal((await start()).stdout, "late\n");
});

Deno.test("a file that is cut short is named", async () => {
  using folder = tempFolder();
  const start = install(folder.path, SHARING);
  const chunks = `${folder.path}/ovsagent.chunks`;
  Deno.truncateSync(chunks, Deno.statSync(chunks).size - 1);
  assert.match((await start()).stderr, /ovsagent\.chunks is cut short/);
});

Deno.test("what only a module may contain fails the build", () => {
  for (const text of ["import.meta.url;", 'import{a}from"node:fs";', "export default 1;"]) {
    assert.throws(() => packChunks(new Map([["main.js", text]])), SyntaxError);
  }
});

Deno.test("no module exports a variable, whose changes other chunks would not see", async () => {
  const { stdout } = await run(["grep", "-rnE", "^export (let|var) ", `${CHECKOUT}/src`]);
  assert.equal(stdout, "");
});
