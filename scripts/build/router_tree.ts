/** The files that go onto a router, in a folder that stands for its root. @module */
import { existsSync } from "node:fs";
import { printError } from "../../src/base/output.ts";
import { buildBundle } from "./bundle.ts";
import type { Cpu } from "./cpu.ts";
import { compile, heapCapOffset } from "./executable.ts";
import { EXECUTABLE, PACKAGING, placeCopy, placeText, READABLE } from "./files.ts";
import { findGlibc, GLIBC_FOLDER, withPrivateGlibc } from "./glibc.ts";
import { wantedHeapMb } from "./heap_cap.ts";
import { placeLauncherForm } from "./launcher.ts";
import { pinnedRuntime, shippedPackages } from "./npm.ts";
import { CHECKOUT, scratchFolder } from "./task.ts";

const LIBRARY = "/usr/lib/ovsagent";
/** In RAM, in a folder that only root can write to. */
const CODE_CACHE = "/var/run/ovsagent.cache";
const LICENCE_FILE = /^(licen[cs]e|copying|copyright|notice)/i;
/** Debian's copyright files point here in place of the texts. */
const COMMON_LICENCES = ["LGPL-2.1", "GPL-2", "GPL-3"];

export interface TreeOptions {
  readonly cpu: Cpu;
  /** The base to compile on. Without one, the tree has the bundle beside the pinned runtime. */
  readonly base?: string;
  /** The Deno that compiles. Default: this one. */
  readonly compiler?: string;
  /** Default: Debian's cross packages. */
  readonly glibcFolder?: string;
}

/** Resolves to the path of a new tree. */
export async function buildRouterTree(options: TreeOptions): Promise<string> {
  const { cpu, base, compiler } = options;
  const root = scratchFolder();
  const original = base ?? await pinnedRuntime(cpu);
  const glibc = await findGlibc(cpu, original, options.glibcFolder);
  const [bundle, runtime] = await Promise.all([buildBundle(), withPrivateGlibc(cpu, original)]);

  if (base === undefined) {
    placeLauncherForm({ bundle, runtime, prefix: "/usr", root, cacheFolder: CODE_CACHE });
  } else {
    // The base is patched first: patching a compiled program can hide its payload.
    const executable = await compile({ bundle, cpu, base: runtime, compiler });
    placeCopy(executable, `${root}/usr/bin/ovsagent`, EXECUTABLE);
    const heapCap = `${heapCapOffset(executable)} ${wantedHeapMb()}\n`;
    placeText(heapCap, `${root}${LIBRARY}/heap_cap`, READABLE);
  }
  for (const [name, path] of glibc.libraries) {
    placeCopy(path, `${root}${GLIBC_FOLDER}/${name}`, EXECUTABLE);
  }
  placeText(`${cpu.name}\n`, `${root}${LIBRARY}/cpu`, READABLE);
  placeCopy(`${CHECKOUT}/init.d/ovsagent`, `${root}/etc/init.d/ovsagent`, EXECUTABLE);
  placeCopy(`${PACKAGING}/ovsagent.jsonc`, `${root}/etc/ovsagent.jsonc`, READABLE);
  placeCopy(`${PACKAGING}/keep`, `${root}/lib/upgrade/keep.d/ovsagent`, READABLE);
  await placeLicences(glibc.licences, `${root}${LIBRARY}/licences`);
  return root;
}

async function placeLicences(glibcFolders: Record<string, string>, folder: string): Promise<void> {
  placeCopy(`${PACKAGING}/NOTICE`, `${folder}/NOTICE`, READABLE);
  const npmFolders = (await shippedPackages()).map(({ name, localPath }) => [name, localPath]);
  for (const [name, source] of [...Object.entries(glibcFolders), ...npmFolders]) {
    const entries = existsSync(source) ? [...Deno.readDirSync(source)] : [];
    const files = entries.filter((entry) => LICENCE_FILE.test(entry.name) && !entry.isDirectory);
    if (files.length === 0) printError(`Warning: ${source} has no licence text for ${name}.\n`);
    for (const file of files) {
      placeCopy(`${source}/${file.name}`, `${folder}/${name}/${file.name}`, READABLE);
    }
  }
  for (const name of COMMON_LICENCES) {
    const path = `/usr/share/common-licenses/${name}`;
    if (existsSync(path)) placeCopy(path, `${folder}/${name}`, READABLE);
  }
}
