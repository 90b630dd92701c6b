import assert from "node:assert/strict";
import { formatIpv6 } from "../../src/base/address_text.ts";

Deno.test("an IPv6 address is written as a URL writes it, wherever its zeros are", () => {
  for (let zeros = 0; zeros < 256; zeros++) {
    const groups = Array.from({ length: 8 }, (_, at) => zeros >> at & 1 ? "0000" : `0a${at}0`);
    const { hostname } = new URL(`http://[${groups.join(":")}]`);
    assert.equal(formatIpv6(BigInt(`0x${groups.join("")}`)), hostname.slice(1, -1));
  }
});
