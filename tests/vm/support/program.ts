// ovsagent for a virtual machine: the files of its package, built once for each test file.
import { cpuNamed } from "../../../scripts/build/cpu.ts";
import { buildRouterTree, findRuntime } from "../../../scripts/build/router_tree.ts";

const trees = new Map();

/**
 * Resolves to `files` for `bootVm` that put `ovsagent` on the PATH. Its runtime is
 * /usr/lib/ovsagent/bin/ovsagent, which takes Deno's own arguments.
 */
export async function ovsagentFiles(cpu = "x86_64") {
  if (!trees.has(cpu)) trees.set(cpu, buildTree({ cpu: cpuNamed(cpu) }));
  return { "/usr": `${await trees.get(cpu)}/usr` };
}

async function buildTree(options) {
  const tree = await buildRouterTree(options);
  Deno.symlinkSync(`${(await findRuntime(options)).name}/bin`, `${tree}/usr/lib/ovsagent/bin`);
  return tree;
}
