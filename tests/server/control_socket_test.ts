import assert from "node:assert/strict";
import { encodeUtf8 } from "../../src/base/text.ts";
import { command } from "../../src/base/control_command.ts";
import { controlAcceptor } from "../../src/server/control_socket.ts";
import { sleep } from "../support/processes.ts";

const COMMANDS = [
  command("greet", "NAME", ([name]) => `hello ${name}\n`),
  command("fail", "", () => Promise.reject(new Error("no luck"))),
];

/** A connection over a stream in memory. `send` resolves when the server has had its turn. */
function connect(commands = COMMANDS) {
  const stream = {
    name: "test",
    replies: [],
    unsentBytes: 0,
    paused: false,
    closed: false,
    write: (text) => stream.replies.push(JSON.parse(text)),
    setPaused: (paused) => stream.paused = paused,
    close() {
      if (!stream.closed) handler.onClose();
      stream.closed = true;
    },
  };
  const handler = controlAcceptor(commands)(stream);
  const send = (text) => {
    const chunk = encodeUtf8(text);
    handler.onData(chunk);
    chunk.fill(0); // As a transport that reuses its buffer would.
    return sleep(0);
  };
  return { stream, handler, send };
}

const request = (method, params = [], id = 0) => JSON.stringify({ method, params, id });

Deno.test("a command's text is the result, however the request is cut", async () => {
  const { stream, send } = connect();
  for (const character of request("greet", ["you"], 7)) await send(character);
  assert.deepEqual(stream.replies, [{ id: 7, result: "hello you\n", error: null }]);
});

Deno.test("list-commands and version are always there", async () => {
  const { stream, send } = connect();
  await send(request("list-commands") + request("version"));
  assert.match(
    stream.replies[0].result,
    /^The available commands are:\n {2}fail\n {2}greet +NAME\n {2}list-commands\n {2}version\n$/,
  );
  assert.match(stream.replies[1].result, /^ovsagent \d+\.\d+\.\d+\n$/);
});

Deno.test("a wrong request gets an error that names the cause, and the next is served", async () => {
  const { stream, send } = connect();
  const cases = [
    [request("gret"), /"gret" is not a valid command; did you mean "greet"/],
    [request("greet"), /usage: greet NAME/],
    [request("greet", [1]), /must be strings/],
    [request("fail"), /^no luck\n$/],
    ["[]", /needs a "method"/],
  ];
  for (const [text, expected] of cases) {
    await send(text);
    assert.match(stream.replies.pop().error, expected);
  }
  assert.equal(stream.closed, false);
});

Deno.test("what is not JSON is answered and ends the connection", async () => {
  const { stream, send } = connect();
  await send("exit\n");
  assert.match(stream.replies[0].error, /message starts with byte 0x65/);
  assert.equal(stream.closed, true);
});

Deno.test("commands run one at a time, and a client that has stopped sending is answered", async () => {
  const slow = Promise.withResolvers();
  const { stream, handler, send } = connect([...COMMANDS, command("slow", "", () => slow.promise)]);
  await send(request("slow", [], 1) + request("greet", ["x"], 2));
  handler.onEnd();
  assert.deepEqual([stream.replies, stream.paused, stream.closed], [[], true, false]);
  slow.resolve("done");
  await sleep(0);
  assert.deepEqual([stream.replies.map(({ id }) => id), stream.closed], [[1, 2], true]);
});

Deno.test("no command runs while a reply is unread", async () => {
  const { stream, handler, send } = connect([
    command("big", "", () => `${stream.unsentBytes = 1}`),
  ]);
  await send(request("big").repeat(3));
  assert.deepEqual([stream.replies.length, stream.paused], [1, true]);
  stream.unsentBytes = 0;
  handler.onDrain();
  await sleep(0);
  assert.equal(stream.replies.length, 2);
});
