import assert from "node:assert/strict";
import { decodeTable, encodeTable } from "../../src/openwrt/ubus/blob.ts";
import { encodeMessage, MESSAGE, MessageReader } from "../../src/openwrt/ubus/message.ts";
import { Random, rounds } from "../support/random.ts";

/** What OpenWrt's `ubus call` sent for CALL, and `ubus send` for null, an i64 and a double. */
const CALL_BYTES = Uint8Array.fromHex(
  "0005000290000003000000900300000890000003040000106164645f64796e616d696300070000748300001000046e" +
    "616d65000077c3a900830000150006646576696365000000006574683100000000810000240003646e730000008300" +
    "000a00000000610000008300000c00000000626364008700000d00026f6e00000000010000008500000c00016e00ff" +
    "fffffe8200000800017400",
);
const SEND_BYTES = Uint8Array.fromHex(
  "00050001000000010000006c03000008000000010400000973656e6400000000070000548300000e00026964000000" +
    "0065000000820000400004646174610000840000140003626967000000000000012a05f2008800001400047265616c" +
    "00003fe00000000000008000000c00046e6f6e650000",
);
const CALL = {
  type: MESSAGE.invoke,
  sequence: 2,
  peer: 0x9000_0003,
  objectId: 0x9000_0003,
  method: "add_dynamic",
  data: { name: "wé", device: "eth1", dns: ["a", "bcd"], on: true, n: -2, t: {} },
};

Deno.test("a call is written as OpenWrt's ubus writes it", () => {
  assert.deepEqual(encodeMessage(CALL), CALL_BYTES);
});

Deno.test("messages are read wherever the stream is cut", () => {
  const stream = Uint8Array.from([...CALL_BYTES, ...SEND_BYTES]);
  for (let cut = 0; cut <= stream.length; cut++) {
    const reader = new MessageReader();
    const [call, send] = [stream.slice(0, cut), stream.slice(cut)].flatMap((c) => reader.read(c));
    assert.deepEqual(call, CALL);
    assert.deepEqual(send.data.data, { big: 5e9, real: 0.5, none: null });
  }
});

Deno.test("damaged bytes are read or refused with a RangeError", () => {
  const random = new Random();
  let refusals = 0;
  for (let round = 0; round < rounds(1000); round++) {
    const bytes = random.pick([CALL_BYTES, SEND_BYTES]).slice();
    bytes[random.below(bytes.length)] = random.pick([0, 1, 4, 255, random.below(256)]);
    try {
      new MessageReader().read(bytes);
    } catch (error) {
      assert(error instanceof RangeError, error);
      refusals++;
    }
  }
  assert(refusals > 0);
});

const roundTrip = (table) => decodeTable(encodeTable(table));

Deno.test("null, 64-bit integers and doubles are written as OpenWrt's ubus writes them", () => {
  const data = { id: "e", data: { big: 5e9, real: 0.5, none: null } };
  const send = { type: MESSAGE.invoke, sequence: 1, peer: 1, objectId: 1, method: "send", data };
  assert.deepEqual(encodeMessage(send), SEND_BYTES);
});

Deno.test("numbers keep their value at the edges of each type", () => {
  const exact = [2 ** 31 - 1, 2 ** 31, -(2 ** 31), -(2 ** 31) - 1, 2 ** 53 - 1, 1.5, -1e300];
  const table = { exact, big: [2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)] };
  assert.deepEqual(roundTrip(table), table);
  assert.deepEqual(roundTrip({ small: 5n, huge: 2n ** 64n }), { small: 5, huge: 2 ** 64 });
});

Deno.test("what ubus would print as invalid JSON, or cut short, is replaced", () => {
  const list = [NaN, Infinity, -Infinity, undefined];
  assert.deepEqual(
    roundTrip({ list, "": 1, "a\0b": "c\0d", absent: undefined }),
    { list: [null, null, null, null], "\ufffd": 1, "a\ufffdb": "c\ufffdd" },
  );
  assert.deepEqual(Object.values(roundTrip({ ["€".repeat(30_000)]: "kept" })), ["kept"]);
});

Deno.test("a malformed table spoils only its own message", () => {
  const damaged = CALL_BYTES.slice();
  damaged[CALL_BYTES.length - 5] = 0xff;
  const [first, second] = new MessageReader().read(Uint8Array.from([...damaged, ...CALL_BYTES]));
  assert.deepEqual([first.hasBadData, first.data, second], [true, undefined, CALL]);
});

Deno.test("a table survives its encoding wherever the buffer has to grow", () => {
  for (let length = 0; length < 700; length++) {
    for (const letter of ["a", "€"]) {
      const text = `x${letter.repeat(length)}`;
      const table = { [text]: 5e9, list: [text, 1.5, true, null, -1], [`${text}2`]: { text } };
      assert.deepEqual(decodeTable(encodeTable(table)), table);
    }
  }
});
