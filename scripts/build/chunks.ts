/**
 * Packs the program's chunks into the file that packaging/loader.js reads. It has a line with the
 * index's length, the index, and then each chunk as a script. The index is JSON with a
 * `digest` of all scripts, and two lists by chunk: `ends`, in bytes from the end of the index, and
 * the numbers of its `imports`.
 * @module
 */
import { sha256Hex } from "../../src/base/digest.ts";
import { encodeUtf8 } from "../../src/base/text.ts";

const ENTRY = "main.js";
/** In the bundler's minified output, a chunk's imports come first, and it has one export list. */
const IMPORT = /import(?:(\{[^}]*\})from)?"\.\/([^"]+)";/gy;
const EXPORTS = /export\{([^}]*)\};(?=\s*(?:\/\*![^]*)?$)/;
const DYNAMIC_IMPORT = /\bimport\("\.\/([^"]+)"\)/g;

/** `modules` are the bundler's files, by name. */
export function packChunks(modules: ReadonlyMap<string, string>): string {
  const names = [ENTRY, ...[...modules.keys()].filter((name) => name !== ENTRY).sort()];
  const numberOf = (name: string) => {
    if (!modules.has(name)) throw new Error(`the bundler made no chunk ${name}`);
    return names.indexOf(name);
  };
  const chunks = names.map((name) => toScript(modules.get(name)!, numberOf));
  const scripts = chunks.map(({ script }) => script).join("");
  let end = 0;
  const index = JSON.stringify({
    digest: sha256Hex(scripts).slice(0, 16),
    ends: chunks.map(({ script }) => end += encodeUtf8(script).length),
    imports: chunks.map(({ imports }) => imports),
  });
  return `${String(index.length).padStart(7)}\n${index}${scripts}`;
}

/**
 * Turns a module into a function that takes the loader's `load` and each import's exports, and
 * returns its own exports. Those are copies, so no module may assign to a variable it exports.
 */
function toScript(
  module: string,
  numberOf: (name: string) => number,
): { script: string; imports: number[] } {
  const imports = [...module.matchAll(IMPORT)];
  const parameters = imports.map(([, names = "{}"]) => names.replaceAll(" as ", ":"));
  const exported = EXPORTS.exec(module)?.[1].replace(/([^,]+) as ([^,]+)/g, "$2:$1") ?? "";
  const body = module.replace(IMPORT, "").replace(EXPORTS, "")
    .replace(DYNAMIC_IMPORT, (_, name) => `$load(${numberOf(name)})`);
  const keyword = hasTopLevelAwait(body) ? "async function" : "function";
  const script = `(${keyword}(${["$load", ...parameters]}){${body};return{${exported}}})`;
  new Function(script); // Throws if something is left that only a module may have.
  return { script, imports: imports.map(([, , name]) => numberOf(name)) };
}

/** A class's static block is like a module's top level, except that it may not await. */
function hasTopLevelAwait(body: string): boolean {
  try {
    new Function(`class C{static{${body}\n}}`);
    return false;
  } catch {
    return true;
  }
}
