import assert from "node:assert/strict";
import { silentLogger } from "../../src/base/logger.ts";
import { list, optional, required, text } from "../../src/base/values.ts";
import { commandTool } from "../../src/client/commands.ts";
import { CommandSet } from "../../src/manager/command.ts";
import { controlAcceptor } from "../../src/server/control_socket.ts";
import { listenUnix } from "../../src/server/sockets/unix_listener.ts";
import { runInProcess } from "../support/in_process.ts";
import { tempFolder } from "../support/processes.ts";

function serveCommands(folder, commands) {
  const path = `${folder.path}/ovsagent.ctl`;
  const listener = listenUnix(path, controlAcceptor([], silentLogger, commands));
  return { path, [Symbol.dispose]: () => listener.close() };
}

Deno.test("a command's tool takes lists, names a missing option, and gets {} for no result", async () => {
  const seen = [];
  const command = {
    name: "tag",
    access: "write",
    args: { who: required("A device.", text()), tags: optional("Its tags.", list(text())) },
    run: (_, args) => void seen.push(args),
  };
  const commands = new CommandSet();
  commands.add(command, () => undefined);
  using folder = tempFolder();
  using socket = serveCommands(folder, commands);
  const tool = commandTool(command, "Usage: tag\n", (result) => (seen.push(result), []));
  const run = (...args) => tool({ args, config: () => ({ controlSocket: socket.path }) });

  await run("--who", "tv", "--tags", "a", "--tags", "b");
  assert.deepEqual(seen, [{ who: "tv", tags: ["a", "b"] }, {}]);
  await assert.rejects(run("--tags", "a"), { message: /^--who is required/, exitCode: 2 });
});

Deno.test("status does not say that an agent which refuses the call is down", async () => {
  using folder = tempFolder();
  using _socket = serveCommands(folder, new CommandSet());
  Deno.writeTextFileSync(`${folder.path}/c.jsonc`, '{"runDir": "."}');
  const { code, stderr } = await runInProcess("--config", `${folder.path}/c.jsonc`, "status");
  assert.equal(code, 1);
  assert.match(stderr, /^ovsagent status: "status\/text" is not a valid command/);
});
