// Runs the project's tasks as a user would, and makes packages that are quick to install.
import { writeTarball } from "../../../scripts/build/archives.ts";
import { cpuNamed } from "../../../scripts/build/cpu.ts";
import { EXECUTABLE, placeCopy, placeText, READABLE } from "../../../scripts/build/files.ts";
import { needs, ROOT } from "../../support/needs.ts";
import { tempFolder } from "../../support/processes.ts";

/** conda-forge's, where .ci/run puts it. It is its own base, so it compiles without a download. */
export const OLD_DENO = `${ROOT}/.local/deno-1.41/bin/deno`;
export const X86_64 = cpuNamed("x86_64");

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

/** A shell script that behaves as the agent does, but for the `case` branches in `faults`. */
export function pretendAgent(version, faults = "") {
  return `#!/bin/sh
case $1 in
${faults}
--version) echo ${version} ;;
serve) echo $$ >/var/run/serving; exec busybox sleep 600 ;;
*) read -r pid </var/run/serving && kill -0 "$pid" ;;
esac
`;
}

/** Writes a tarball of `pretendAgent` and the real init script into `out`, and gives its path. */
export async function pretendPackage(out, version, { faults, cpu = "x86_64" } = {}) {
  using tree = tempFolder();
  const texts = {
    "usr/lib/ovsagent/cpu": cpu,
    "usr/lib/ovsagent/version": version,
    "lib/upgrade/keep.d/ovsagent": version,
    "etc/ovsagent.jsonc": "{}",
  };
  for (const [path, text] of Object.entries(texts)) {
    placeText(`${text}\n`, `${tree.path}/${path}`, READABLE);
  }
  placeText(pretendAgent(version, faults), `${tree.path}/usr/bin/ovsagent`, EXECUTABLE);
  placeCopy(`${ROOT}/init.d/ovsagent`, `${tree.path}/etc/init.d/ovsagent`, EXECUTABLE);
  return await writeTarball(tree.path, X86_64, out);
}
