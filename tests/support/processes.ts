// Runs ovsagent and its peers as real processes, in folders of their own.
import { DEFAULT_HEAP_MB, v8Flags } from "../../scripts/v8_flags.ts";
import { ROOT } from "./needs.ts";

const V8_FLAGS = `--v8-flags=${v8Flags(String(DEFAULT_HEAP_MB))}`;
export const OVSAGENT = [Deno.execPath(), "run", "-A", "--no-check", V8_FLAGS, `${ROOT}/main.ts`];

export function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Polls until `probe` gives something truthy. The bound only keeps a broken test from hanging. */
export async function until(what, probe, limitMs = 30_000) {
  for (const start = performance.now(); performance.now() - start < limitMs; await sleep(15)) {
    const result = await probe();
    if (result) return result;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/** `await using folder = tempFolder()` */
export function tempFolder() {
  const path = Deno.makeTempDirSync({ prefix: "ovsagent-" });
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}

/** Runs to the end. `input` goes to stdin; other options are Deno.Command's. */
export async function run([program, ...args], { input, ...options } = {}) {
  const stdin = input === undefined ? "null" : "piped";
  const piped = { stdin, stdout: "piped", stderr: "piped" };
  const child = new Deno.Command(program, { args, ...piped, ...options }).spawn();
  const [{ code, stdout, stderr }] = await Promise.all([
    child.output(),
    input === undefined ? undefined : new Blob([input]).stream().pipeTo(child.stdin),
  ]);
  const decoder = new TextDecoder();
  return { code, stdout: decoder.decode(stdout), stderr: decoder.decode(stderr) };
}

/** Like `run`, but gives stdout and throws unless the status is 0. */
export async function mustRun(command, options) {
  const { code, stdout, stderr } = await run(command, options);
  if (code !== 0) throw new Error(`${command.join(" ")} exited ${code}: ${stderr}`);
  return stdout;
}

/** `await using daemon = startProcess([...])`: killed at the end of the block. */
export function startProcess([program, ...args], options = {}) {
  const piped = { stdin: "null", stdout: "piped", stderr: "piped" };
  const child = new Deno.Command(program, { args, ...piped, ...options }).spawn();
  const collect = async (name) => {
    for await (const text of child[name].pipeThrough(new TextDecoderStream())) self[name] += text;
  };
  const self = {
    pid: child.pid,
    stdout: "",
    stderr: "",
    running: true,
    /** Signals the process and resolves to its status. */
    stop(signal = "SIGTERM") {
      try {
        if (self.running) child.kill(signal);
      } catch (error) {
        // The runtime can know of the exit before `running` does.
        if (!/already terminated/.test(error.message)) throw error;
      }
      return self.exited;
    },
    [Symbol.asyncDispose]: () => self.stop("SIGKILL"),
  };
  const status = child.status.finally(() => self.running = false);
  self.exited = Promise.all([status, collect("stdout"), collect("stderr")]).then(() => status);
  return self;
}

/** Starts a server and resolves, with `socket` added, once that Unix socket accepts. */
export async function startServer(command, socket, options) {
  const server = startProcess(command, options);
  await until(`${socket} to accept`, async () => {
    if (!server.running) throw new Error(`exited ${(await server.exited).code}: ${server.stderr}`);
    const connection = await Deno.connect({ transport: "unix", path: socket }).catch(() => {});
    connection?.close();
    return connection;
  }, options?.limitMs);
  return Object.assign(server, { socket });
}

/**
 * `ovsagent serve` with run/ and state/ under `folder`. Its `cli(...args)` runs a command.
 * `under` is a command to run it with, such as `prlimit`. `spareMb` of the heap cap must stay unused.
 */
export async function startAgent(folder, config = {}, { under = [], spareMb, ...options } = {}) {
  const configPath = `${folder}/ovsagent.jsonc`;
  Deno.writeTextFileSync(
    configPath,
    JSON.stringify({ runDir: "run", stateDir: "state", ...config }),
  );
  const command = [...OVSAGENT, "--config", configPath];
  const socket = `${folder}/${config.socket ?? "run/db.sock"}`;
  // V8 takes the last cap on the command line, and the agent sets its limits by the first.
  const lowerCap = spareMb ? `,--max-old-space-size=${DEFAULT_HEAP_MB - spareMb}` : "";
  const serve = command.map((word) => word === V8_FLAGS ? word + lowerCap : word);
  const agent = await startServer([...under, ...serve, "serve"], socket, options);
  return Object.assign(agent, { configPath, cli: (...args) => run([...command, ...args]) });
}

/** Debian's ovsdb-server on `folder`/oracle.db, which is made from the schema file if absent. */
export async function startOracle(folder, schemaPath, extraArgs = []) {
  const file = `${folder}/oracle.db`, socket = `${folder}/oracle.sock`;
  const env = { OVS_RUNDIR: folder, OVS_LOGDIR: folder, OVS_DBDIR: folder };
  if (!await Deno.stat(file).catch(() => {})) {
    await mustRun(["ovsdb-tool", "create", file, schemaPath], { env });
  }
  const remotes = [`--remote=punix:${socket}`, `--unixctl=${folder}/oracle.ctl`];
  const command = ["ovsdb-server", file, ...remotes, "-vsyslog:off", ...extraArgs];
  const oracle = await startServer(command, socket, { env });
  await until("the control socket", () => Deno.stat(`${folder}/oracle.ctl`).catch(() => {}));
  return oracle;
}
