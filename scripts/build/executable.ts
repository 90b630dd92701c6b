/** The compiled form: `deno compile` joins the bundle to a base, Deno's `denort`. @module */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, UserError } from "../../src/base/errors.ts";
import { COMPILED_V8_FLAGS, DENO_1_V8_FLAGS } from "../v8_flags.ts";
import { type Cpu, requireBuiltFor } from "./cpu.ts";
import { runTool, scratchFolder } from "./task.ts";

/** $DENORT_BIN is not set, and Deno could not download a base. */
export class NoBaseError extends UserError {}

export interface Compilation {
  readonly bundle: string;
  readonly cpu: Cpu;
  /** Default: the one that Deno downloads. */
  readonly base?: string;
  /** The Deno that compiles. Default: this one. */
  readonly compiler?: string;
}

/** Resolves to the path of a new executable. */
export async function compile(compilation: Compilation): Promise<string> {
  const { bundle, cpu, base, compiler = Deno.execPath() } = compilation;
  const isDeno1 = (await runTool([compiler, "--version"])).startsWith("deno 1.");
  const executable = `${scratchFolder()}/ovsagent`;
  await runTool([
    compiler,
    "compile",
    "--no-config",
    "--no-check",
    "--allow-all",
    // Deno 2 would keep machine code under a fixed name in /tmp, where any user can plant it.
    ...isDeno1 ? ["--unstable-fs", "--unstable-ffi"] : ["--no-code-cache"],
    `--v8-flags=${isDeno1 ? DENO_1_V8_FLAGS : COMPILED_V8_FLAGS}`,
    `--target=${targetOf(cpu)}`,
    `--output=${executable}`,
    bundle,
  ], { env: base === undefined ? {} : { DENORT_BIN: base } });
  return executable;
}

/** Resolves to the path of $DENORT_BIN, or of the base that Deno downloads. */
export async function findBase(cpu: Cpu): Promise<string> {
  const named = Deno.env.get("DENORT_BIN");
  if (named && !existsSync(named)) throw new UserError(`DENORT_BIN: ${named} does not exist`);
  const base = named ? resolve(named) : await downloadBase(cpu);
  requireBuiltFor(cpu, base);
  if (cpu.name === Deno.build.arch && Deno.build.os === "linux") await requireWorking(base, cpu);
  return base;
}

async function downloadBase(cpu: Cpu): Promise<string> {
  Deno.env.delete("DENORT_BIN"); // Deno takes an empty value for a path.
  try {
    await compileProbe(cpu);
  } catch (cause) {
    const reason = /\d: (.*https:.*)/.exec(messageOf(cause))?.[1];
    if (reason === undefined) throw cause;
    throw new NoBaseError(
      `deno compile needs a base (denort) and cannot download it: ${reason}\n` +
        `To compile, set DENORT_BIN to a denort ${Deno.version.deno} for ${targetOf(cpu)}.`,
    );
  }
  const { denoDir } = JSON.parse(await runTool([Deno.execPath(), "info", "--json"]));
  const archive = `${denoDir}/dl/release/v${Deno.version.deno}/denort-${targetOf(cpu)}.zip`;
  const folder = scratchFolder();
  await runTool(["unzip", archive, "denort", "-d", folder]);
  return `${folder}/denort`;
}

/** Deno accepts any file as a base; with its own CLI as one, the result opens a REPL. */
async function requireWorking(base: string, cpu: Cpu): Promise<void> {
  const probe = await compileProbe(cpu, base);
  if (await runTool([probe, "--version"]).catch(() => "") !== "compiled\n") {
    throw new UserError(
      `${base} is not a denort for Deno ${Deno.version.deno}: what is compiled on it does not run`,
    );
  }
}

function compileProbe(cpu: Cpu, base?: string): Promise<string> {
  const bundle = `${scratchFolder()}/probe.js`;
  Deno.writeTextFileSync(bundle, 'console.log("compiled");');
  return compile({ bundle, cpu, base });
}

function targetOf(cpu: Cpu): string {
  return `${cpu.name}-unknown-linux-gnu`;
}
