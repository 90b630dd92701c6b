// Runs the project's tasks as a user would, and makes packages that are quick to install.
import { writeTarball } from "../../../scripts/build/archives.ts";
import { buildBundle } from "../../../scripts/build/bundle.ts";
import { cpuNamed } from "../../../scripts/build/cpu.ts";
import { EXECUTABLE, placeText, READABLE } from "../../../scripts/build/files.ts";
import { wholeTarball } from "../../../scripts/build/release.ts";
import { programTreeAround } from "../../../scripts/build/router_tree.ts";
import { runTool, scratchFolder } from "../../../scripts/build/task.ts";
import { COMPILED_V8_FLAGS } from "../../../scripts/v8_flags.ts";
import { needs, ROOT } from "../../support/needs.ts";

/** Deno 1.41 from conda-forge, where .ci/run puts it. It is its own base, so it needs no download. */
export const OLD_DENO = `${ROOT}/.local/deno-1.41/bin/deno`;
export const X86_64 = cpuNamed("x86_64");

/** Resolves to the path of a binary that Deno 1.41 has compiled from `bundle`. */
export async function compileOnOldDeno(bundle, base = OLD_DENO) {
  const binary = `${scratchFolder()}/ovsagent`;
  const permissions = ["--allow-all", "--unstable-fs", "--unstable-ffi"];
  // EHASH's kernel is half as fast without inlining, which later V8s do by default.
  const v8Flags = `--v8-flags=${COMPILED_V8_FLAGS},--experimental-wasm-inlining`;
  const flags = ["--no-config", "--no-check", ...permissions, v8Flags, `--output=${binary}`];
  await runTool([OLD_DENO, "compile", ...flags, bundle], { env: { DENORT_BIN: base } });
  return binary;
}

/** The options of `buildRouterTree` for the compiled form, on Deno 1.41. */
export const ON_OLD_DENO = {
  cpu: X86_64,
  base: OLD_DENO,
  compile: async (_cpu, base) => await compileOnOldDeno(await buildBundle(), base),
};

/** Inherited from `deno task test`, INIT_CWD would say that each task was typed in the checkout. */
export const TASK = ["/usr/bin/env", "-u", "INIT_CWD", Deno.execPath(), "task", "--quiet"];

export function task(name, ...args) {
  return [...TASK, `--config=${ROOT}/deno.json`, name, ...args];
}

export function packagingNeeds(cpu) {
  const libraries = ["libc.so.6", "libgcc_s.so.1"];
  return [
    needs.program("patchelf"),
    ...libraries.map((name) => needs.file(`/usr/${cpu}-linux-gnu/lib/${name}`)),
  ];
}

/** A shell script that behaves as the agent does, except for the `case` branches in `faults`. */
export function pretendAgent(version, faults = "") {
  return `#!/bin/sh
ready() { exec 5<>/var/run/ovsagent.ready; echo $$ >/var/run/serving; echo >&5; }
case $* in
${faults}
--version) echo ${version} ;;
self-test* | trial*) ;;
*--print-state-dir) echo /etc/ovsagent/state ;;
"serve --syslog"*) ready; exec busybox sleep 600 ;;
serve* | flow* | wan* | settings*) echo "$*" >>/tmp/calls ;;
*) read -r pid </var/run/serving && kill -0 "$pid" && echo '{"problemKinds":[]}' ;;
esac
`;
}

/** A package's files, with `pretendAgent` and the real init script. It has a runtime of its own. */
export function pretendTree(version, { faults, cpu = "x86_64", filler = "" } = {}) {
  const folder = scratchFolder();
  placeText(pretendAgent(version, faults), `${folder}/ovsagent`, EXECUTABLE);
  placeText(filler, `${folder}/filler`, READABLE);
  const runtime = { name: `glibc-${version}`, cpu: cpuNamed(cpu) };
  const tree = programTreeAround(folder, `program-${version}`, runtime);
  for (const name of ["libc.so.6", runtime.cpu.loader]) {
    placeText(version, `${tree}/usr/lib/ovsagent/${runtime.name}/glibc/${name}`, READABLE);
  }
  placeText(`${version}\n`, `${tree}/lib/upgrade/keep.d/ovsagent`, READABLE);
  return tree;
}

/** Writes a tarball of `pretendTree` into `out`, and returns its path. */
export function pretendPackage(out, version, options) {
  return writeTarball(pretendTree(version, options), wholeTarball(out, X86_64));
}
