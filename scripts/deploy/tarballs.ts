/** Which form a router gets, and the tarballs that it lacks for that. @module */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { UserError } from "../../src/base/errors.ts";
import { print } from "../../src/base/output.ts";
import { requireChecksumMatch, writeTarball } from "../build/archives.ts";
import type { Cpu } from "../build/cpu.ts";
import * as release from "../build/release.ts";
import { buildProgramTree, buildRuntimeTree } from "../build/router_tree.ts";
import { runTool, scratchFolder } from "../build/task.ts";
import { fitsTwice, type Survey } from "./survey.ts";

export async function buildTarballs(
  found: Survey,
  options: release.BuildOptions,
): Promise<string[]> {
  const { cpu } = found;
  const out = scratchFolder();
  const whole = needsSplit(found)
    ? undefined
    : await release.buildCompiledTarball(cpu, out, options);
  if (whole !== undefined && suitsWhole(found, whole)) return [whole];

  const runtime = await release.findSplitRuntime(cpu, options);
  const tree = await buildProgramTree(runtime);
  const program = await writeTarball(tree, release.programTarball(out, cpu));
  if (found.folders.includes(runtime.name)) return [program];
  const path = release.runtimeTarball(out, cpu, runtime.name);
  return [await writeTarball(await buildRuntimeTree(runtime), path), program];
}

/** Chooses among what `deno task package` wrote to `folder`. */
export async function findTarballs(found: Survey, folder: string): Promise<string[]> {
  const { cpu } = found;
  const out = resolve(folder);
  const whole = release.wholeTarball(out, cpu);
  const program = release.programTarball(out, cpu);
  if (!existsSync(program)) return [verified(whole, cpu)];
  if (!needsSplit(found) && existsSync(whole) && suitsWhole(found, verified(whole, cpu))) {
    return [whole];
  }
  const tar = ["tar", "--extract", "--to-stdout", "--wildcards", "--file", verified(program, cpu)];
  const runtimeName = (await runTool([...tar, "*/program-*/runtime"])).trim();
  if (found.folders.includes(runtimeName)) return [program];
  return [verified(release.runtimeTarball(out, cpu, runtimeName), cpu), program];
}

/** A compiled binary cannot run a manager's TypeScript. */
function needsSplit(found: Survey): boolean {
  return found.hasTypeScript || found.folders.some((name) => name.startsWith("runtime-"));
}

/** To upgrade a compiled binary takes room for two. */
function suitsWhole(found: Survey, tarball: string): boolean {
  if (fitsTwice(found, tarball)) return true;
  print("Two copies would not fit, so the runtime and the program go apart.\n");
  return false;
}

function verified(tarball: string, cpu: Cpu): string {
  const missing = [tarball, `${tarball}.sha256`].find((path) => !existsSync(path));
  if (missing !== undefined) {
    throw new UserError(
      `${missing} is missing; make it with: deno task package --arch ${cpu.name}`,
    );
  }
  requireChecksumMatch(tarball);
  return tarball;
}
