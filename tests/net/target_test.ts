import assert from "node:assert/strict";
import { formatTarget, isLoopback, parseTarget } from "../../src/net/target.ts";

Deno.test("targets are read in every spelling of ovsdb(7)", () => {
  const cases = {
    "punix:db.sock": "punix:/run/db.sock",
    "unix:/a:b": "unix:/a:b",
    "ptcp:": "ptcp:6640:0.0.0.0",
    "ptcp:0:127.0.0.1": "ptcp:0:127.0.0.1",
    "ptcp:6640:localhost": "ptcp:6640:localhost",
    "pssl::[::]": "pssl:6640:[::]",
    "tcp:192.0.2.1": "tcp:192.0.2.1:6640",
    "ssl:[192.0.2.1]:443": "ssl:192.0.2.1:443",
    "ssl:[2001:db8::1]:443": "ssl:[2001:db8::1]:443",
    "tcp:[fe80::1%eth0]:1": "tcp:[fe80::1%eth0]:1",
    "tcp:::1": "tcp:[::1]:6640",
    "ssl:controller.example:443": "ssl:controller.example:443",
  };
  for (const [text, expected] of Object.entries(cases)) {
    assert.equal(formatTarget(parseTarget(text, "/run")), expected);
  }
});

Deno.test("a wrong target is refused with the cause", () => {
  const cases = {
    "tls:192.0.2.1:443": /must start with one of/,
    "ptcp": /must start with one of/,
    "punix:": /path is missing/,
    "tcp:": /IP address or a host name/,
    "tcp:192.0.2.1:0": /from 1 to 65535/,
    "ptcp:65536": /from 0 to 65535/,
    "ptcp:127.0.0.1:6640": /port must be a number/,
    "ptcp:6640:::1": /in brackets/,
    "tcp:192.0.2.256:1": /IP address/,
    "tcp:a b:1": /host name/,
  };
  for (const [text, expected] of Object.entries(cases)) {
    assert.throws(() => parseTarget(text, "/run"), expected, text);
  }
});

Deno.test("loopback is told from addresses that only look like it", () => {
  const loopback = ["127.0.0.1", "127.9.9.9", "::1", "0::0:1", "::ffff:127.0.0.1", "localhost"];
  const others = ["0.0.0.0", "::", "::11", "127.0.0.1.example", "192.0.2.127", "::ffff:7f:1"];
  assert.deepEqual([...loopback, ...others].filter(isLoopback), loopback);
});
