import assert from "node:assert/strict";
import { LeaseFile, parseLeases } from "../../../src/features/devices/seeing/lease_file.ts";
import { FakeClock } from "../../support/fake_clock.ts";
import { tempFolder, until } from "../../support/processes.ts";
import { madeUpMac } from "./support.ts";

const ALPHA = "1798744933 02:00:00:00:00:0a 192.168.1.172 alpha 01:02:00:00:00:00:0a\n";
const BETA = "0 02:00:00:00:00:0b 192.168.1.173 beta *\n";

function parse(text) {
  const leases = [];
  const badLine = parseLeases(text, (lease) => leases.push(lease));
  return { leases, badLine };
}

function follow(text) {
  const folder = tempFolder();
  const path = `${folder.path}/leases`, clock = new FakeClock();
  Deno.writeTextFileSync(path, text);
  const file = new LeaseFile(path, clock, () => {});
  return {
    file,
    clock,
    names: () => [...file.leases.values()].map(({ hostname }) => hostname),
    /** Writes in place, as dnsmasq does, and lets the file be read. */
    async write(text) {
      const { pending } = clock;
      Deno.writeTextFileSync(path, text);
      await until("the notice", () => clock.pending > pending);
      clock.advance(50);
    },
    [Symbol.dispose]() {
      file.close();
      folder[Symbol.dispose]();
    },
  };
}

Deno.test("a lease file's Ethernet leases are read, and its other lines passed over", () => {
  const text = [
    ALPHA,
    "43200 02:00:00:00:00:0C 192.168.1.9 * *\n",
    "1798744933 20-00:11:22:33:44:55:66:77 192.168.1.10 infiniband *\n",
    "vendorclass 192.168.1.9 75:64:68:63:70\n",
    "duid 00:01:00:01:2c:5f:aa:bb:02:00:00:00:00:fe\n",
    "1798744933 1234567 fd00::4ed six 00:03:00:01:02:00:00:00:00:0a\n",
  ].join("");
  assert.deepEqual(parse(text), {
    leases: [
      {
        mac: "02:00:00:00:00:0a",
        address: "192.168.1.172",
        hostname: "alpha",
        expires: 1798744933,
      },
      { mac: "02:00:00:00:00:0c", address: "192.168.1.9", hostname: "", expires: 0 },
    ],
    badLine: undefined,
  });
});

Deno.test("an editor's line ends, spaces and comments change nothing", () => {
  const text = ALPHA + BETA;
  const variants = [
    text.replaceAll("\n", "\r\n"),
    `\ufeff${text}`,
    text.replaceAll(" ", " \t"),
    text.trimEnd(),
    `# leases\n\n${text}\n`,
  ];
  for (const variant of variants) assert.deepEqual(parse(variant), parse(text));
});

Deno.test("a line that is no lease is named, and the others are kept", () => {
  for (
    const bad of [
      "hello",
      "0 02:00:00:00:00:0c 192.168.1.256 x *",
      "soon 02:00:00:00:00:0c 10.0.0.1 x *",
    ]
  ) {
    const { leases, badLine } = parse(`${ALPHA}${bad}\n${BETA}`);
    assert.deepEqual([leases.length, badLine], [2, 2]);
  }
});

Deno.test("no cut of the file gives a wrong lease or a complaint", () => {
  const text = ALPHA + BETA, whole = parse(text).leases;
  for (let length = 0; length < text.length; length++) {
    const { leases, badLine } = parse(text.slice(0, length));
    assert.deepEqual([leases, badLine], [whole.slice(0, leases.length), undefined]);
  }
});

Deno.test("a lease outlasts a read that finds the file empty, and goes once it stays away", async () => {
  using followed = follow(ALPHA + BETA);
  await followed.write("");
  assert.deepEqual(followed.names(), ["alpha", "beta"]);
  await followed.write(BETA.replace("beta", "gamma"));
  assert.deepEqual(followed.names(), ["alpha", "gamma"]);
  followed.clock.advance(2000);
  assert.deepEqual(followed.names(), ["gamma"]);
  assert.equal(followed.clock.pending, 0);
});

Deno.test("a flood of leases is bounded, and displaces none", async () => {
  using followed = follow(ALPHA);
  const line = (_, index) => `0 ${madeUpMac(index)} 10.0.${index >> 8}.${index & 255} x *\n`;
  await followed.write(Array.from({ length: 50_000 }, line).join("") + ALPHA);
  followed.clock.advance(5000);
  assert.deepEqual([followed.names().length, followed.names()[0]], [2048, "alpha"]);
});

Deno.test("a file that can never have leases is a problem, and one that is yet to come is not", () => {
  using folder = tempFolder();
  const problemOf = (path) => {
    const file = new LeaseFile(path, new FakeClock(), () => {});
    file.close();
    return file.problem;
  };
  assert.equal(problemOf(`${folder.path}/leases`), undefined);
  assert.match(problemOf(`${folder.path}/typo/leases`), /typo\/leases: its folder does not exist/);
  assert.match(problemOf(folder.path), /not a regular file/);
});
