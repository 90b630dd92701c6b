// Runs a command of ovsagent inside the test's process, which is many times faster than starting it.
import { Buffer } from "node:buffer";
import { dispatch } from "../../src/cli/dispatch.ts";

/** Gives what `run` gives. It borrows the standard streams, so await each call before the next. */
export async function runInProcess(...args) {
  const written = { stdout: [], stderr: [] };
  for (const [name, chunks] of Object.entries(written)) {
    Deno[name].writeSync = (bytes) => (chunks.push(bytes.slice()), bytes.length);
    Deno[name].isTerminal = () => false;
  }
  try {
    const code = await dispatch(args);
    const text = (name) => Buffer.concat(written[name]).toString();
    return { code, stdout: text("stdout"), stderr: text("stderr") };
  } finally {
    for (const name of Object.keys(written)) {
      delete Deno[name].writeSync;
      delete Deno[name].isTerminal;
    }
  }
}
