/** What `package` and `deploy` share: their build options, and the choice of form. @module */
import { resolve } from "node:path";
import { print } from "../../src/base/output.ts";
import { writeTarball } from "./archives.ts";
import type { Cpu } from "./cpu.ts";
import { findBase, NoBaseError } from "./executable.ts";
import { PINNED_DENO } from "./npm.ts";
import { buildRouterTree } from "./router_tree.ts";

export const BUILD_OPTIONS = {
  glibc: { type: "string" },
  "no-compile": { type: "boolean" },
} as const;

export const BUILD_HELP = `\
  --glibc DIR       the CPU's glibc and libgcc_s; default: Debian's cross packages
  --no-compile      ship the bundle beside the Deno runtime, even if a base can be had`;

/** Builds the compiled form if a base can be had. Resolves to the path of its tarball in `out`. */
export async function buildTarball(
  cpu: Cpu,
  out: string,
  options: { readonly glibc?: string; readonly "no-compile"?: boolean },
): Promise<string> {
  const base = options["no-compile"] ? undefined : await findBase(cpu).catch((error) => {
    if (!(error instanceof NoBaseError)) throw error;
    print(`${error.message}\n`);
    return undefined;
  });
  const form = base === undefined ? `the bundle beside Deno ${PINNED_DENO}` : "a compiled binary";
  print(`Packaging ${form} for ${cpu.name}.\n`);
  const glibcFolder = options.glibc === undefined ? undefined : resolve(options.glibc);
  return await writeTarball(await buildRouterTree({ cpu, base, glibcFolder }), cpu, out);
}
