// Runs the program, reading and parsing only the chunks that this process or Worker imports. They
// are scripts, because Deno parses a module twice and has a high cost for each one.
// scripts/build/chunks.ts describes the file. It stays open, so an upgrade may replace it.
const path = `${import.meta.dirname}/ovsagent.chunks`;
const file = Deno.openSync(path);
const decoder = new TextDecoder();
const HEADER_BYTES = 8;
const indexBytes = Number(read(0, HEADER_BYTES));
const { digest, ends, imports } = JSON.parse(read(HEADER_BYTES, indexBytes));
/** By chunk: its function once it is compiled, and its exports, or their promise, once it has run. */
const codes = [];
const results = [];
const isWarmingUp = Deno.env.has("OVSAGENT_WARM_UP");

function read(start, length) {
  const bytes = new Uint8Array(length);
  file.seekSync(start, Deno.SeekMode.Start);
  if (file.readSync(bytes) !== length) throw new Error(`${path} is cut short`);
  return decoder.decode(bytes);
}

/** Stands for `import()`. */
// deno-lint-ignore require-await
async function load(number) {
  if (!codes[number]) compile(number);
  return run(number);
}

/** Compiles a chunk and those of its imports that are new as one script, since each has a cost. */
function compile(number) {
  const wanted = new Set([number]);
  for (const each of wanted) {
    for (const other of imports[each]) if (!codes[other]) wanted.add(other);
  }
  const added = [...wanted];
  const script = `"use strict";[${added.map(textOf).join(",\n")}]`;
  // Deno tells long texts apart only by their length, so the name must stand for the contents.
  const selection = added.reduce((hash, each) => (31 * hash + each) >>> 0);
  const name = `${import.meta.url}/${digest}/${number}-${selection}`;
  evaluate(script, name).forEach((code, i) => codes[added[i]] = code);
  if (isWarmingUp) addEventListener("unload", () => cacheAgain(script, name));
}

function textOf(number) {
  const start = ends[number - 1] ?? 0;
  return read(HEADER_BYTES + indexBytes + start, ends[number] - start);
}

/** Unlike `eval`, this keeps the compiled code in Deno's cache, under `name`. */
function evaluate(script, name) {
  const [result, failure] = Deno[Deno.internal].core.evalContext(script, name);
  if (failure) throw failure.thrown;
  return result;
}

/**
 * Deno caches a script before it runs, when V8 has compiled none of its inner functions. Another
 * text evicts that entry. V8 then reuses the script that has run, and Deno caches all of its code.
 */
function cacheAgain(script, name) {
  evaluate("", name);
  evaluate(script, name);
}

/** Returns a promise only if the chunk, or one that it imports, has a top-level `await`. */
function run(number) {
  return results[number] ??= call(codes[number], imports[number].map(run));
}

function call(code, imported) {
  if (!imported.some((it) => it instanceof Promise)) return code(load, ...imported);
  return Promise.all(imported).then((settled) => code(load, ...settled));
}

await load(0);
