import assert from "node:assert/strict";
import { runInProcess } from "../support/in_process.ts";
import { OVSAGENT, tempFolder } from "../support/processes.ts";

function toolIn(folder) {
  const config = `${folder.path}/ovsagent.jsonc`;
  Deno.writeTextFileSync(config, '{"stateDir": "."}');
  return Object.assign((...args) => runInProcess("--config", config, "osps", ...args), { config });
}

Deno.test("osps sets, gets, lists, deletes, prunes and erases", async () => {
  using folder = tempFolder();
  const tool = toolIn(folder), file = () => Deno.readTextFileSync(`${folder.path}/data/s`);
  const osps = async (...args) => {
    const { code, stdout, stderr } = await tool(...args);
    assert.deepEqual([code, stderr], [0, ""]);
    return stdout;
  };
  for (const [key, data] of [["b", "old"], ["b", "--help"], ["-p", "x"], ["a", "1"], ["c", "2"]]) {
    await osps("set", "s", key, data);
  }
  await osps("-p", "set", "s", "b", "preserved");
  assert.deepEqual([await osps("get", "s", "b"), await osps("-p", "get", "s", "b")], [
    "--help",
    "preserved",
  ]);
  assert.equal(await osps("list", "s"), "-p\na\nb\nc\n");
  await osps("del", "s", "-p", "unknown", "a");
  await osps("set", "s", "c", "");
  assert.equal(await osps("list", "s"), "b\n");
  await osps("prune", "s");
  assert.doesNotMatch(file(), /old/);
  await osps("erase", "s");
  assert.equal(file(), "");
});

Deno.test("osps carries any bytes from stdin to stdout", async () => {
  using folder = tempFolder();
  const [program, ...args] = [...OVSAGENT, "--config", toolIn(folder).config, "osps"];
  const value = Uint8Array.from({ length: 70_000 }, (_, i) => i);
  const set = new Deno.Command(program, { args: [...args, "set", "s", "k", "-"], stdin: "piped" })
    .spawn();
  await new Blob([value]).stream().pipeTo(set.stdin);
  assert.equal((await set.status).code, 0);
  const get = await new Deno.Command(program, { args: [...args, "get", "s", "k"] }).output();
  assert.deepEqual(get.stdout, value);
});

Deno.test("osps fails with a status and a cause, and warns of damage", async () => {
  using folder = tempFolder();
  const osps = toolIn(folder);
  await osps("set", "s", "k", "v");
  Deno.writeTextFileSync(`${folder.path}/pdata`, "not a folder");
  Deno.mkdirSync(`${folder.path}/data/.s.tmp/in the way`, { recursive: true });
  for (
    const [args, code, message] of [
      [["get", "s", "absent"], 1, /no key "absent"/],
      [["erase", "absent"], 1, /no store .*data\/absent/],
      [["set", "../s", "k", "v"], 1, /cannot name a store/],
      [["-p", "set", "s", "k", "v"], 1, /cannot open .*: Not a directory/],
      [["prune", "s"], 1, /cannot write .*: Directory not empty/],
      [["set", "s", "k"], 2, /usage: set STORE KEY DATA/],
      [["lst", "s"], 2, /did you mean "list"/],
      [["-x", "list", "s"], 2, /unknown option -x/],
      [[], 2, /a command is needed/],
    ]
  ) {
    const result = await osps(...args);
    assert.deepEqual([result.code, result.stdout], [code, ""], args.join(" "));
    assert.match(result.stderr, message);
  }
  Deno.writeTextFileSync(`${folder.path}/data/s`, "PSFS", { append: true });
  const { code, stdout, stderr } = await osps("get", "s", "k");
  assert.deepEqual([code, stdout], [0, "v"]);
  assert.match(stderr, /skipped 4 damaged or unfinished bytes, the first at offset 16/);
});
