/** `deno task package --arch ARCH [--out DIR]` @module */
import { resolve } from "node:path";
import { UserError } from "../src/base/errors.ts";
import { print } from "../src/base/output.ts";
import { USAGE_EXIT_CODE } from "../src/cli/command.ts";
import { megabytes, unpackedBytes, writeIpk } from "./build/archives.ts";
import { cpuNamed } from "./build/cpu.ts";
import { EXECUTABLE, PACKAGING, placeCopy } from "./build/files.ts";
import { BUILD_HELP, BUILD_OPTIONS, buildTarball } from "./build/release.ts";
import { DEFAULT_OUT, runTask, taskOptions } from "./build/task.ts";

const HELP = `Usage: deno task package --arch x86_64|aarch64 [--out DIR]

Writes an .ipk for opkg, a .tar.gz of the same files with install.sh for releases that use apk,
and their checksums.

Options:
  --arch ARCH       the router's CPU, as \`uname -m\` prints it there
  --out DIR         default: dist in the checkout
${BUILD_HELP}

Environment:
  DENORT_BIN        the base to compile on, in place of the one that Deno downloads
  OVSAGENT_HEAP_MB  the default cap on V8's heap

Example:
  deno task package --arch aarch64 --out dist
`;

await runTask("package", async () => {
  const options = { arch: { type: "string" }, out: { type: "string" }, ...BUILD_OPTIONS } as const;
  const { values } = taskOptions(HELP, options);
  if (values.arch === undefined) {
    throw new UserError("name the router's CPU: --arch x86_64 or --arch aarch64", USAGE_EXIT_CODE);
  }
  const cpu = cpuNamed(values.arch), out = resolve(values.out ?? DEFAULT_OUT);
  const tarball = await buildTarball(cpu, out, values);
  const ipk = await writeIpk(tarball, cpu, out);
  placeCopy(`${PACKAGING}/install.sh`, `${out}/install.sh`, EXECUTABLE);
  for (const path of [tarball, ipk]) {
    print(`Wrote ${path} (${megabytes(Deno.statSync(path).size)})\n`);
  }
  print(`It takes ${megabytes(unpackedBytes(tarball))} once installed.\n`);
});
