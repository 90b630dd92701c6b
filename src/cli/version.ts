/** `ovsagent --version`: the version, and how this copy was built. @module */
import { print } from "../base/output.ts";
import { VERSION } from "../base/version.ts";

export function run(): Promise<number> {
  print(`ovsagent ${VERSION} (${form()}, Deno ${Deno.version.deno}, ${Deno.build.arch})\n`);
  return Promise.resolve(0);
}

/** Deno 1.41 has no flag for this, but only a compiled program gets all of its command line. */
export function isCompiled(): boolean {
  const words = Deno.readTextFileSync("/proc/self/cmdline").split("\0").length - 1;
  return words === 1 + Deno.args.length;
}

function form(): string {
  if (isCompiled()) return "compiled";
  return Deno.mainModule.endsWith(".js") ? "bundle and runtime" : "source";
}
