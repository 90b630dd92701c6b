// Runs the README's tour as it is written, in one shell, and compares what it prints.
import assert from "node:assert/strict";
import { ROOT } from "../../support/needs.ts";
import { run } from "../../support/processes.ts";

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;
const SEPARATOR = "--- next step ---\n";
// What a reader does without being told: waits for a server to start.
const AWAIT_START = "until find . -name db.sock | grep -q .; do kill -0 $! || exit; sleep 1; done";

function readSteps() {
  const readme = Deno.readTextFileSync(`${ROOT}/README.md`);
  const [, block] = /^## Tour\n[^]*?^```console\n([^]*?)^```/m.exec(readme);
  return block.split(/^\$ /m).slice(1).map((step) => {
    const [, command, output] = /^((?:.*\\\n)*.*)\n([^]*)$/.exec(step);
    return { command, output };
  });
}

/** In the README, a uuid stands for any uuid, and `...` for anything. */
function patternOf(output) {
  const pieces = tidy(output).split(/\n?\.\.\.\n?/).map(RegExp.escape);
  return new RegExp(`^${pieces.join("[^]*")}$`);
}

function tidy(output) {
  return output.replace(UUID, "UUID").replace(/ +$/gm, "").trimEnd();
}

/** `enter` starts the command line of a shell that has `ovsagent` on its PATH. */
export async function runTour(enter, options) {
  const steps = readSteps();
  assert(steps.some(({ command }) => command.includes("flow trace")), "the tour has lost its end");
  const lines = steps.flatMap(({ command }) => [
    `printf %s '${SEPARATOR}'`,
    command,
    /&\s*(#.*)?$/.test(command) ? AWAIT_START : "[ $? = 0 ] || exit 1",
  ]);
  const script = ["trap 'kill $! 2>/dev/null' EXIT", ...lines].join("\n");
  const { code, stdout, stderr } = await run([...enter, "sh", "-c", script], options);
  const outputs = stdout.split(SEPARATOR).slice(1);
  assert.equal(code, 0, `failed: ${steps[outputs.length - 1]?.command}\n${stderr}`);
  steps.forEach(({ command, output }, i) => {
    assert.match(tidy(outputs[i]), patternOf(output), `${command} printed:\n${outputs[i]}`);
  });
}
