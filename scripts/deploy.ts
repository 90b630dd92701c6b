/** `deno task deploy [USER@]HOST` @module */
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { UserError } from "../src/base/errors.ts";
import { print } from "../src/base/output.ts";
import { USAGE_EXIT_CODE } from "../src/cli/command.ts";
import { megabytes } from "./build/archives.ts";
import { PACKAGING } from "./build/files.ts";
import { BUILD_HELP, BUILD_OPTIONS } from "./build/release.ts";
import { runTask, taskOptions } from "./build/task.ts";
import { Router, SSH_FAILED } from "./deploy/router.ts";
import { requireFlash, requireRam, survey, withoutOldVersion } from "./deploy/survey.ts";
import { buildTarballs, findTarballs } from "./deploy/tarballs.ts";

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
  --remove-old      make room by removing the old version first, so with no way back
  --force-space     skip the check of free flash. The router still stops before it is full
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
  "remove-old": { type: "boolean" },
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

  const removesOld = values["remove-old"] ?? false;
  const target = removesOld ? withoutOldVersion(found) : found;
  const tarballs = values.from === undefined
    ? await buildTarballs(target, values)
    : await findTarballs(target, values.from);
  requireRam(target, tarballs);
  if (!values["force-space"]) requireFlash(target, tarballs);
  if (found.packageManager !== "") {
    print(`${found.packageManager} installed ovsagent there, and will list its old version.\n`);
  }
  const upload = tarballs
    .map((path) => `${basename(path)} (${megabytes(Deno.statSync(path).size)})`).join(" and ");
  if (values["dry-run"]) {
    const action = found.isInstalled ? "replace the installed version" : "install it";
    print(`Dry run: would upload ${upload}, ${action} and start it.\n`);
    return;
  }
  print(`Uploading ${upload}.\n`);
  await install(router, installerFor(values.from), tarballs, removesOld ? ["--remove-old"] : []);
});

/** Packages go with the installer that was written beside them. */
function installerFor(folder = PACKAGING): string {
  const path = resolve(folder, "install.sh");
  return existsSync(path) ? path : `${PACKAGING}/install.sh`;
}

async function install(
  router: Router,
  installer: string,
  tarballs: string[],
  options: string[],
): Promise<void> {
  const files = tarballs.flatMap((path) => [`${path}.sha256`, path]);
  const folder = await router.upload([installer, ...files]);
  const args = [...options, ...tarballs.map((path) => `${folder}/${basename(path)}`)];
  // The router cleans up by itself, since restarting the agent may cut this connection.
  const script = 'sh "$0/install.sh" "$@"; status=$?; rm -rf "$0"; exit $status';
  const status = await router.show(["sh", "-c", script, folder, ...args]);
  if (status === SSH_FAILED) {
    throw new UserError(
      "the connection was lost. The router goes on alone, and keeps the new version only if it " +
        "is healthy: see `logread -e ovsagent` there",
    );
  }
  if (status !== 0) throw new UserError(`the new version was not installed on ${router.name}`);
}
