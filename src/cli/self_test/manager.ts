/** The self-test's step that runs a manager with `ovsagent run`, in a new process. @module */
import { runtimeArguments } from "../../base/build_form.ts";

const EXIT_STATUS = 42;
const SECOND_FILE = "./status.ts";

/** An enum cannot run just by having its types removed, so this needs a real compiler. */
const FILES = {
  [SECOND_FILE]: `export enum Status { Passed = ${EXIT_STATUS} }`,
  "main.ts": `import { connect } from "ovsagent/client";
import "ovsagent/ehash";
import "ovsagent/osps";
import { Status } from "${SECOND_FILE}";
const found: string = typeof connect + " " + Deno.args.join();
if (found !== "function first,second") throw new Error("wrong client or arguments: " + found);
Deno.exit(Status.Passed);`,
};

export async function checkManager(signal: AbortSignal): Promise<void> {
  const folder = Deno.makeTempDirSync({ prefix: "ovsagent-self-test-" });
  // At the time limit, the process exits without waiting for this function.
  addEventListener("unload", () => Deno.removeSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(FILES)) {
    Deno.writeTextFileSync(`${folder}/${name}`, text);
  }
  const manager = new Deno.Command(Deno.execPath(), {
    args: [...runtimeArguments(), "run", `${folder}/main.ts`, "first", "second"],
    // With a socket named here, `run` does not read the configuration.
    env: { PLUME_OVSDB_SOCK_PATH: `${folder}/unused.sock`, NO_COLOR: "1" },
    stdin: "null",
    stdout: "null",
    stderr: "piped",
    signal,
  }).spawn();
  const ending = await manager.output();
  if (ending.code === EXIT_STATUS) return;
  const reason = new TextDecoder().decode(ending.stderr).trim().replace(/\s*\n\s*/g, " ");
  throw new Error(reason || `the manager ended with ${ending.signal ?? `status ${ending.code}`}`);
}
