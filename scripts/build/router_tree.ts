/**
 * The files that go onto a router, as trees: folders that stand for the router's root. A runtime
 * and a program each have a folder in /usr/lib/ovsagent that is named after its contents. So a new
 * version can be installed beside the old one, and a folder that the router has need not be sent.
 * @module
 */
import { createHash } from "node:crypto";
import { VERSION } from "../../src/base/version.ts";
import { BASE_FILE, describeBase } from "./binary_patch.ts";
import type { Cpu } from "./cpu.ts";
import { compileProgram, type Compiler } from "./executable.ts";
import { EXECUTABLE, PACKAGING, placeCopy, placeLink, placeText, READABLE } from "./files.ts";
import { findGlibc, type Glibc, withPrivateGlibc } from "./glibc.ts";
import { launcherText, placeBundles, placeRuntime } from "./launcher.ts";
import { placeLicences } from "./licences.ts";
import { bundledPackages, denoPackage, PINNED_DENO, pinnedRuntime } from "./npm.ts";
import { PAGE_ENTRY, placePage } from "./page.ts";
import { CHECKOUT, runTool, scratchFolder } from "./task.ts";

export const LIBRARY = "/usr/lib/ovsagent";
/** Deno's cache. It is in RAM, in a folder that only root can write to. */
const CODE_CACHE = "/var/run/ovsagent.cache";

export interface TreeOptions {
  readonly cpu: Cpu;
  /** The base to compile on. Without one, the program is a bundle for the pinned runtime. */
  readonly base?: string;
  /** Default: `compileProgram`. */
  readonly compile?: Compiler;
  /** Default: Debian's cross packages. */
  readonly glibcFolder?: string;
}

/** Deno and its glibc; for a compiled program, which has Deno inside, only the glibc. */
export interface Runtime extends TreeOptions {
  /** The name of its folder. */
  readonly name: string;
  /** Deno, or the base, as it was published. */
  readonly original: string;
  readonly glibc: Glibc;
}

/** Finds the runtime's files and its name. This is quick, because it builds nothing. */
export async function findRuntime(options: TreeOptions): Promise<Runtime> {
  const original = options.base ?? await pinnedRuntime(options.cpu);
  const glibc = await findGlibc(options.cpu, original, options.glibcFolder);
  const libraries = [...glibc.libraries.keys()].sort().map((name) => glibc.libraries.get(name)!);
  const kind = options.base === undefined ? `runtime-${PINNED_DENO}` : "glibc";
  return { ...options, name: `${kind}-${shortDigest(libraries)}`, original, glibc };
}

/** Resolves to the path of a new tree with both the runtime and the program. */
export async function buildRouterTree(options: TreeOptions): Promise<string> {
  const runtime = await findRuntime(options);
  return joinTrees(await Promise.all([buildRuntimeTree(runtime), buildProgramTree(runtime)]));
}

export async function joinTrees(trees: string[]): Promise<string> {
  const root = scratchFolder();
  await runTool(["cp", "--archive", ...trees.map((tree) => `${tree}/.`), root]);
  return root;
}

export async function buildRuntimeTree(runtime: Runtime): Promise<string> {
  const root = scratchFolder();
  const folder = `${root}${LIBRARY}/${runtime.name}`;
  if (runtime.base === undefined) placeRuntime(await patched(runtime), folder);
  for (const [name, path] of runtime.glibc.libraries) {
    placeCopy(path, `${folder}/glibc/${name}`, EXECUTABLE);
  }
  const licences = { ...runtime.glibc.licences, deno: (await denoPackage()).localPath };
  placeLicences(licences, folder, { withGnuTexts: true });
  return root;
}

export async function buildProgramTree(runtime: Runtime): Promise<string> {
  const draft = scratchFolder();
  if (runtime.base === undefined) {
    await placeBundles(draft);
    placeRouterLauncher(draft, runtime, "program");
  } else {
    // The base is patched first: patching a compiled program can hide its payload.
    const base = await patched(runtime);
    const binary = await (runtime.compile ?? compileProgram)(runtime.cpu, base);
    placeCopy(binary, `${draft}/ovsagent`, EXECUTABLE);
    placeText(describeBase(binary, base), `${draft}/${BASE_FILE}`, READABLE);
  }
  const files = [...Deno.readDirSync(draft)].map(({ name }) => `${draft}/${name}`).sort();
  const name = `program-${VERSION}-${shortDigest(files)}`;
  // The launcher names its own folder, which was not known before.
  if (runtime.base === undefined) placeRouterLauncher(draft, runtime, name);
  const libraries = [...await bundledPackages(), ...await bundledPackages(PAGE_ENTRY)];
  placeLicences(Object.fromEntries(libraries.map((it) => [it.name, it.localPath])), draft);
  const root = programTreeAround(draft, name, runtime);
  await placePage(root);
  return root;
}

/** Moves a program's `folder` into a new tree, under `name`, and adds the service's files. */
export function programTreeAround(
  folder: string,
  name: string,
  runtime: Pick<Runtime, "name" | "cpu">,
): string {
  const root = scratchFolder();
  placeText(`${runtime.name}\n`, `${folder}/runtime`, READABLE);
  placeText(`${runtime.cpu.name}\n`, `${root}${LIBRARY}/cpu`, READABLE);
  Deno.chmodSync(folder, EXECUTABLE);
  Deno.renameSync(folder, `${root}${LIBRARY}/${name}`);
  placeLink(`../lib/ovsagent/${name}/ovsagent`, `${root}/usr/bin/ovsagent`);
  placeCopy(`${CHECKOUT}/init.d/ovsagent`, `${root}/etc/init.d/ovsagent`, EXECUTABLE);
  placeCopy(`${PACKAGING}/ovsagent.jsonc`, `${root}/etc/ovsagent.jsonc`, READABLE);
  placeCopy(`${PACKAGING}/keep`, `${root}/lib/upgrade/keep.d/ovsagent`, READABLE);
  return root;
}

function placeRouterLauncher(folder: string, runtime: Runtime, programName: string): void {
  const text = launcherText(`${LIBRARY}/${programName}`, `${LIBRARY}/${runtime.name}`, CODE_CACHE);
  placeText(text, `${folder}/ovsagent`, EXECUTABLE);
}

function patched({ cpu, original, name }: Runtime): Promise<string> {
  return withPrivateGlibc(cpu, original, `${LIBRARY}/${name}/glibc`);
}

function shortDigest(paths: string[]): string {
  const hash = createHash("sha256");
  for (const path of paths) hash.update(Deno.readFileSync(path));
  return hash.digest("hex").slice(0, 8);
}
