/** `deno task deploy [USER@]HOST` @module */
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { UserError } from "../src/base/errors.ts";
import { print } from "../src/base/output.ts";
import { USAGE_EXIT_CODE } from "../src/cli/command.ts";
import { megabytes, requireChecksumMatch, tarballName } from "./build/archives.ts";
import type { Cpu } from "./build/cpu.ts";
import { PACKAGING } from "./build/files.ts";
import { BUILD_HELP, BUILD_OPTIONS, buildTarball } from "./build/release.ts";
import { runTask, scratchFolder, taskOptions } from "./build/task.ts";
import { Router, SSH_FAILED } from "./deploy/router.ts";
import { requireRoom, survey } from "./deploy/survey.ts";

const HELP = `Usage: deno task deploy [OPTIONS] [USER@]HOST

Builds ovsagent for an OpenWrt router, installs it there and starts it. If the new version is not
healthy, the old one is put back. The configuration and the stores are kept. USER defaults to root.

Options:
  --dry-run         check the router and build, but copy and change nothing
  -p, --port PORT   the SSH port
  -i, --identity FILE
                    the private key
  -o, --option NAME=VALUE
                    as for ssh -o; may be repeated
  --from DIR        install what \`deno task package\` wrote to DIR, in place of building
  --force-space     skip the check of free flash, for a file system that compresses
${BUILD_HELP}

Examples:
  deno task deploy 192.168.1.1
  deno task deploy --port 2222 --identity ~/.ssh/lab --from dist root@ap7
`;

const OPTIONS = {
  "dry-run": { type: "boolean" },
  port: { type: "string", short: "p" },
  identity: { type: "string", short: "i" },
  option: { type: "string", short: "o", multiple: true },
  from: { type: "string" },
  "force-space": { type: "boolean" },
  ...BUILD_OPTIONS,
} as const;

await runTask("deploy", async () => {
  const { values, positionals } = taskOptions(HELP, OPTIONS, "router, as [USER@]HOST");
  if (values.identity !== undefined && !existsSync(values.identity)) {
    throw new UserError(`--identity: ${values.identity} does not exist`, USAGE_EXIT_CODE);
  }
  const router = new Router(positionals[0], values);
  await router.connect();
  const found = await survey(router);
  const free = `${megabytes(found.flashBytes)} of flash and ${megabytes(found.ramBytes)} of RAM`;
  print(`${router.name} is ${found.cpu.name}, with ${free} free.\n`);

  const tarball = values.from === undefined
    ? await buildTarball(found.cpu, scratchFolder(), values)
    : findTarball(found.cpu, values.from);
  requireRoom(found, tarball, values["force-space"] ?? false);
  if (found.isKnownToOpkg) print("opkg installed ovsagent there, and will list its old version.\n");
  const upload = `${basename(tarball)} (${megabytes(Deno.statSync(tarball).size)})`;
  if (values["dry-run"]) {
    const action = found.isInstalled ? "replace the installed version" : "install it";
    return print(`Dry run: would upload ${upload}, ${action} and start it.\n`);
  }
  print(`Uploading ${upload}.\n`);
  await install(router, tarball);
});

function findTarball(cpu: Cpu, folder: string): string {
  const tarball = resolve(folder, tarballName(cpu));
  const missing = [tarball, `${tarball}.sha256`].find((path) => !existsSync(path));
  if (missing !== undefined) {
    throw new UserError(
      `${missing} is missing; make it with: deno task package --arch ${cpu.name}`,
    );
  }
  requireChecksumMatch(tarball);
  return tarball;
}

async function install(router: Router, tarball: string): Promise<void> {
  const folder = await router.upload([`${PACKAGING}/install.sh`, `${tarball}.sha256`, tarball]);
  // The router cleans up by itself, since restarting the agent may cut this connection.
  const script = 'sh "$1/install.sh" "$1/$2"; status=$?; rm -rf "$1"; exit $status';
  const status = await router.show(["sh", "-c", script, "sh", folder, basename(tarball)]);
  if (status === SSH_FAILED) {
    throw new UserError(
      "the connection was lost. The router goes on alone, and keeps the new version only if it " +
        "is healthy: see `logread -e ovsagent` there",
    );
  }
  if (status !== 0) throw new UserError(`the new version was not installed on ${router.name}`);
}
