/** `deno task wasm`: compiles EHASH's kernel, so that the program needs no compiler. @module */
import asc from "assemblyscript/asc";
import binaryen from "assemblyscript/binaryen";
import { FIRST_PLACEHOLDER, MOST_PAGES } from "../src/ehash/compile.ts";
import { FLAG_BITS, SCRATCH_PAGES } from "../src/ehash/format.ts";

const FOLDER = `${import.meta.dirname}/../src/ehash`;
const { Atomics, MultiMemory, MutableGlobals, ReferenceTypes, SignExt, TailCall } =
  binaryen.Features;

/**
 * All other functions are inlined, so that V8 sees their constants. Copies of these would make the
 * kernel much larger. They are seldom called, or only for larger keys and values.
 */
const NOT_INLINED = [
  "waitToClaim",
  "takeAnyNode",
  "followHints",
  "searchLocked",
  "findBuckets",
  "warmChains",
  "copyManyIn",
  "copyManyOut",
];

/** The module of dispatch.ts. AssemblyScript has no tail calls. */
const DISPATCHER = `(module
  (type $operation (func (param i32 i32 i32 i32 i32) (result i32)))
  (table (export "slots") 0 funcref)
  (func (export "dispatch") (param i32 i32 i32 i32 i32) (result i32)
    (return_call_indirect (type $operation)
      (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4)
      (i32.shr_u (local.get 4) (i32.const ${FLAG_BITS})))))`;

/** The bodies of the functions that kernel/instructions.ts declares. */
const INSTRUCTIONS: Record<string, string> = {
  get32: "(param i32) (result i32) (i32.load $scratch (local.get 0))",
  get64: "(param i32) (result i64) (i64.load $scratch (local.get 0))",
  set32: "(param i32 i32) (i32.store $scratch (local.get 0) (local.get 1))",
  atomicFence: "(atomic.fence)",
  set64: "(param i32 i64) (i64.store $scratch (local.get 0) (local.get 1))",
};

/** Returns the text of kernel_bytes.ts. */
export async function buildKernelBytes(): Promise<string> {
  const kernel = withPlaceholders(optimize(withInstructions(await compile())));
  return "// Generated from the kernel folder by `deno task wasm`. Do not edit.\n" +
    declare("KERNEL_BASE64", kernel) + declare("DISPATCHER_BASE64", DISPATCHER);
}

/** Returns the kernel in WebAssembly's text format, as the following steps take and return it. */
async function compile(): Promise<string> {
  let text = "";
  const memory = "--importMemory --noExportMemory --sharedMemory " +
    `--initialMemory ${MOST_PAGES} --maximumMemory ${MOST_PAGES}`;
  const options = `--textFile kernel.wat --debug --runtime stub --enable threads ${memory}`;
  const { error, stderr } = await asc.main(["kernel/main.ts", ...options.split(" ")], {
    readFile: (name: string) => name.endsWith(".ts") ? readSource(name) : null,
    writeFile: (_name: string, contents: string | Uint8Array) => void (text = contents as string),
  });
  if (error) throw new Error(`${error.message}\n${stderr}`);
  return text;
}

/** AssemblyScript imports without an extension, and has its built-ins without an import. */
function readSource(name: string): string {
  return Deno.readTextFileSync(`${FOLDER}/${name}`)
    .replace(/^import .* from "\.\/builtins\.d\.ts";$/m, "").replaceAll('.ts";', '";');
}

function withInstructions(text: string): string {
  const bodies: string[] = [];
  const hinted = text.replace(/^ \(import "instructions" "unlikely".*$/m, "")
    .replace(/call \S+\/unlikely\s+(?=if\b)/g, '(@metadata.code.branch_hint "\\00") ');
  const withoutImports = hinted.replace(
    /^ \(import "instructions" "(\w+)" \(func ([^ )]+).*$/gm,
    (_line, name: string, label: string) => {
      bodies.push(`(func ${label} ${INSTRUCTIONS[name]})`);
      return "";
    },
  );
  const scratch = `(import "env" "scratch" (memory $scratch ${SCRATCH_PAGES} ${SCRATCH_PAGES}))`;
  return withoutImports
    .replace(/\(import "env" "memory".*/, `$&\n${scratch}`)
    .replace(/\)\s*$/, () => `${bodies.join("\n")})`);
}

function optimize(text: string): string {
  const module = parse(text);
  binaryen.setOptimizeLevel(3);
  binaryen.setShrinkLevel(0);
  // No address wraps around, so a constant that is added to one can become the access's offset.
  binaryen.setLowMemoryUnused(true);
  binaryen.setAlwaysInlineMaxSize(10_000);
  for (const name of NOT_INLINED) {
    binaryen.setPassArgument("no-inline", `*/${name}`);
    module.runPasses(["no-inline"]);
  }
  module.optimize();
  module.optimize();
  return module.emitText();
}

/** Replaces the imports of kernel/constants.ts with the numbers that compile.ts looks for. */
function withPlaceholders(text: string): string {
  const names = readSource("kernel/constants.ts").match(/(?<=declare const )\w+/g)!;
  return text.replace(/^ \(import "constants" .*$/gm, "").replace(
    /global\.get \$kernel\/constants\/(\w+)/g,
    (_read, name: string) => `i32.const ${FIRST_PLACEHOLDER + names.indexOf(name)}`,
  );
}

function parse(text: string): binaryen.Module {
  const module = binaryen.parseText(text);
  module.setFeatures(Atomics | MultiMemory | MutableGlobals | ReferenceTypes | SignExt | TailCall);
  if (!module.validate()) throw new Error("the kernel is not valid WebAssembly");
  return module;
}

function declare(name: string, text: string): string {
  binaryen.setDebugInfo(false);
  const base64 = btoa(String.fromCharCode(...parse(text).emitBinary()));
  const lines = base64.match(/.{1,92}/g)!.map((line) => `  "${line}",\n`);
  return `export const ${name}: string = [\n${lines.join("")}].join("");\n`;
}

if (import.meta.main) Deno.writeTextFileSync(`${FOLDER}/kernel_bytes.ts`, await buildKernelBytes());
