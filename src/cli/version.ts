/** `ovsagent --version`: the version, and how this copy was built. @module */
import { buildForm } from "../base/build_form.ts";
import { print } from "../base/output.ts";
import { VERSION } from "../base/version.ts";

export function run(): Promise<number> {
  print(`ovsagent ${VERSION} (${buildForm()}, Deno ${Deno.version.deno}, ${Deno.build.arch})\n`);
  return Promise.resolve(0);
}
