/** `ovsagent run`: runs a manager on our own runtime, where our libraries resolve. @module */
import { clientSocket } from "../base/config_file.ts";
import { reasonOf, UserError } from "../base/errors.ts";
import { exec } from "../base/exec.ts";
import { resolvePath } from "../base/paths.ts";
import { blockDebuggerSignal } from "../base/signals.ts";
import { defineTool, type Invocation, KEEP_RUNNING } from "../base/tool.ts";
import { libraryImportMap } from "./library_names.ts";
import { isCompiled, processArguments, runtimeArguments } from "../base/build_form.ts";

const HELP = `Usage: ovsagent run FILE [ARGS]

Runs a manager: a TypeScript or JavaScript program that imports "ovsagent/client",
"ovsagent/ehash" or "ovsagent/osps". It may also import files beside it and node: modules.
Nothing is downloaded, and types are not checked.
The manager gets ARGS in Deno.args, has all of your rights, and sets the exit status.

A compiled ovsagent (see --version) imports FILE, so FILE cannot use import.meta.main. In every
form, Deno.mainModule === import.meta.url is true in FILE alone.

Example:
  ovsagent run allowance.ts kids 2000
`;

/** Only the first word is ours. What follows FILE is the manager's, whatever it looks like. */
export function run({ args: [first, ...rest], configPath }: Invocation): Promise<number> {
  const tool = defineTool({
    name: "run",
    help: HELP,
    usage: "FILE [ARGS...]",
    run: (_, file: string) => runManager(findManager(file), rest, configPath),
  });
  return tool({ args: first === undefined ? [] : [first] });
}

async function runManager(path: string, args: string[], configPath?: string): Promise<number> {
  // This is where `connect()` looks first, so the manager need not read the configuration.
  Deno.env.set("PLUME_OVSDB_SOCK_PATH", clientSocket(configPath));
  // `openStore()` reads it for `stateDir`, perhaps after the manager has changed its folder.
  const named = configPath ?? Deno.env.get("OVSAGENT_CONFIG");
  if (named) {
    Deno.env.set("OVSAGENT_CONFIG", named[0] === "/" ? named : resolvePath(Deno.cwd(), named));
  }
  if (!isCompiled()) execRuntime(path, args);
  await importManager(path, args);
  return KEEP_RUNNING;
}

function findManager(file: string): string {
  try {
    if (!Deno.statSync(file).isFile) throw new Error("not a file");
    return Deno.realPathSync(file);
  } catch (cause) {
    throw new UserError(`${file}: ${reasonOf(cause)}`, 1, { cause });
  }
}

/** Replaces this process with a runtime whose main module is the manager. */
function execRuntime(path: string, args: string[]): never {
  const [name] = processArguments();
  const v8Flags = runtimeArguments().filter((word) => word.startsWith("--v8-flags="));
  const flags = ["--allow-all", "--no-lock", "--no-remote", ...v8Flags, ...libraryFlags()];
  blockDebuggerSignal();
  exec(Deno.execPath(), [name, "run", ...flags, path, ...args]);
}

/**
 * Returns the flags that make the libraries resolve, and that set the time zone first. An installed
 * program has those bundles beside its own, and a checkout maps the libraries' names in deno.json.
 */
function libraryFlags(): string[] {
  const besideUs = (name: string) => new URL(name, Deno.mainModule);
  // The flag takes a list with commas.
  const preload = (name: string) => `--preload=${besideUs(name).href.replaceAll(",", "%2C")}`;
  if (Deno.mainModule.endsWith(".ts")) {
    const config = decodeURIComponent(besideUs("deno.json").pathname);
    return ["--cached-only", `--config=${config}`, preload("src/cli/manager_preload.ts")];
  }
  const importMap = libraryImportMap((file) => besideUs(file).href);
  const importMapUrl = `data:application/json,${encodeURIComponent(importMap)}`;
  return ["--no-config", "--no-npm", `--import-map=${importMapUrl}`, preload("preload.js")];
}

/**
 * Starts the manager in this process, since a compiled binary can have no other main module. The
 * runtime reads and transpiles the files, and the binary's own import map supplies the libraries
 * (scripts/build/executable.ts).
 */
async function importManager(path: string, args: string[]): Promise<void> {
  if (Deno.version.deno.startsWith("1.")) {
    throw new UserError(
      `a manager needs Deno 2, and this copy was compiled with Deno ${Deno.version.deno}`,
    );
  }
  // Otherwise `if (import.meta.main) main()` would do nothing, and exit as if it had worked.
  if (Deno.readTextFileSync(path).includes("import.meta.main")) {
    throw new UserError(
      `${path} uses import.meta.main, which is always false under a compiled ovsagent; ` +
        "write Deno.mainModule === import.meta.url instead",
    );
  }
  // The array is changed in place, because the runtime builds `process.argv` from it.
  Deno.args.splice(0, Infinity, ...args);
  // Loading `pathToFileURL` of node:url would add 1.6 MiB to each manager.
  const { href } = new URL(path.replace(/[%#?\\\s]/g, encodeURIComponent), "file:///");
  Object.defineProperty(Deno, "mainModule", { value: href });
  await (await import("./manager_time.ts")).setUpManagerTime();
  // The runtime then prints an uncaught error and exits 1, as it would for a main module.
  await import(href).catch(reportError);
}
