/** Who is at the other end of a Unix socket. @module */
import { libc } from "../../base/libc.ts";
import { SOL_SOCKET } from "../../base/linux.ts";
import type { ClientProcess } from "../../ovsdb/change_set.ts";

const SO_PEERCRED = 17;
/** Programs whose name says nothing of what they are running. */
const RUNTIME = /(^|\/)(ovsagent|deno|node|python[\d.]*)$/;
const SCRIPT = /\.([cm]?[jt]sx?|py)$/;
const OUR_MAIN_MODULE = /(^|\/)(main\.ts|ovsagent\.js|ovsh\.js)$/;
const OUR_TOOLS = ["ovsh", "psm", "devices"];

/** Returns undefined for a process in a pid namespace that we cannot see into. */
export function peerProcessOf(fd: number): ClientProcess | undefined {
  const credentials = new Int32Array(3); // struct ucred: pid, uid, gid.
  libc.getsockopt(fd, SOL_SOCKET, SO_PEERCRED, credentials, Int32Array.of(credentials.byteLength));
  const [pid] = credentials;
  if (pid === 0) return undefined;
  try {
    const read = (name: string) => Deno.readTextFileSync(`/proc/${pid}/${name}`);
    return {
      pid,
      program: read("comm").trimEnd(),
      command: commandOf(read("cmdline").split("\0")),
    };
  } catch {
    return { pid, program: "" }; // It has exited.
  }
}

/**
 * Returns the tool or the script that a runtime's command line names, such as `ovsagent ovsh` or
 * `/root/bedtime.ts`. Nothing after that word is used, since it may be a password.
 */
export function commandOf([program, ...words]: readonly string[]): string | undefined {
  if (!RUNTIME.test(program)) return undefined;
  const operands = words.filter((word, i) => !word.startsWith("-") && words[i - 1] !== "--config");
  if (operands[0] === "run") operands.shift();
  if (OUR_MAIN_MODULE.test(operands[0]) && OUR_TOOLS.includes(operands[1])) operands.shift();
  const [first = ""] = operands;
  if (OUR_TOOLS.includes(first)) return `ovsagent ${first}`;
  return SCRIPT.test(first) && !/[\s=]/.test(first.replace(/.*\//, "")) ? first : undefined;
}
