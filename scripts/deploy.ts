/** `deno task deploy [USER@]HOST` @module */
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { UserError } from "../src/base/errors.ts";
import { print } from "../src/base/output.ts";
import { type ParsedOptions, USAGE_EXIT_CODE } from "../src/base/options.ts";
import { megabytes } from "./build/archives.ts";
import { PACKAGING } from "./build/files.ts";
import { BUILD_HELP, BUILD_OPTIONS } from "./build/release.ts";
import { runTask, taskOptions } from "./build/task.ts";
import { Router, SSH_FAILED } from "./deploy/router.ts";
import {
  requireFlash,
  requireRam,
  type Survey,
  survey,
  withoutOldVersion,
} from "./deploy/survey.ts";
import { buildTarballs, findTarballs, smallUpgrade } from "./deploy/tarballs.ts";

const HELP = `Usage: deno task deploy [OPTIONS] [USER@]HOST

Builds ovsagent for an OpenWrt router, installs it there and starts it. If the new version is not
healthy, the old one is put back. If a compiled binary fails its self-test on the router, the split
form is installed instead. The configuration and the stores are kept. It ends with the report of
\`ovsagent doctor\`. USER defaults to root.

Options:
  --dry-run         check the router and build, but copy and change nothing
  -p, --port PORT   the SSH port
  -i, --identity FILE
                    the private key
  -o, --option NAME=VALUE
                    as for ssh -o; may be repeated
  --from DIR        install what \`deno task package\` wrote to DIR, in place of building
  --remove-old      free flash by removing the old version first; there is then no rollback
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
type Values = ParsedOptions<typeof OPTIONS>["values"];

/** The exit status of install.sh when a compiled binary has failed its self-test. */
const COMPILED_FORM_FAILED = 3;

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
  if (found.packageManager !== "") {
    print(`${found.packageManager} installed ovsagent there, and will list its old version.\n`);
  }

  let status = await deploy(router, found, values);
  if (status === COMPILED_FORM_FAILED) {
    print(`The compiled binary does not work on ${router.name}; going on with the split form.\n`);
    status = await deploy(router, found, { ...values, "no-compile": true });
  }
  if (status === SSH_FAILED) {
    throw new UserError(
      "the connection was lost. The router goes on alone, and keeps the new version only if it " +
        "is healthy: see `logread -e ovsagent` there",
    );
  }
  if (status !== 0) throw new UserError(`the new version was not installed on ${router.name}`);
  // The installation has succeeded, whatever else the doctor finds wrong with the router.
  if (!values["dry-run"]) await router.show(["/usr/bin/ovsagent", "doctor"]);
});

/** Builds or finds one form, and installs it. Resolves to the exit status of install.sh. */
async function deploy(router: Router, found: Survey, values: Values): Promise<number> {
  const removesOld = values["remove-old"] ?? false;
  const target = removesOld ? withoutOldVersion(found) : found;
  const tarballs = values.from === undefined
    ? await buildTarballs(target, values)
    : await findTarballs(target, values.from, values);
  const small = await smallUpgrade(target, tarballs);
  const uploads = small === undefined ? tarballs : [small];
  requireRam(target, uploads);
  // A small upgrade takes as much flash as the tarball that it stands for.
  if (!values["force-space"]) requireFlash(target, tarballs);
  const names = uploads
    .map((path) => `${basename(path)} (${megabytes(Deno.statSync(path).size)})`).join(" and ");
  if (values["dry-run"]) {
    const action = found.isInstalled ? "replace the installed version" : "install it";
    print(`Dry run: would upload ${names}, ${action} and start it.\n`);
    return 0;
  }
  print(`Uploading ${names}.\n`);
  const options = removesOld ? ["--remove-old"] : [];
  return await install(router, installerFor(values.from), uploads, options);
}

/** Packages are installed by the install.sh that was written beside them, if there is one. */
function installerFor(folder = PACKAGING): string {
  const path = resolve(folder, "install.sh");
  return existsSync(path) ? path : `${PACKAGING}/install.sh`;
}

async function install(
  router: Router,
  installer: string,
  tarballs: string[],
  options: string[],
): Promise<number> {
  const files = tarballs.flatMap((path) => [`${path}.sha256`, path]);
  const folder = await router.upload([installer, ...files]);
  const args = [...options, ...tarballs.map((path) => `${folder}/${basename(path)}`)];
  // The router cleans up by itself, since restarting the agent may cut this connection.
  const script = 'sh "$0/install.sh" "$@"; status=$?; rm -rf "$0"; exit $status';
  return await router.show(["sh", "-c", script, folder, ...args]);
}
