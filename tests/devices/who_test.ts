import assert from "node:assert/strict";
import { normalMac } from "../../src/base/mac.ts";
import { resolveWho } from "../../src/features/devices/who.ts";

function device(last, facts) {
  const mac = `02:00:00:00:00:0${last}`;
  return { mac, givenName: "", hostname: "", ipv4: [], ipv6: [], online: true, ...facts };
}

const HOME = [
  device(1, { givenName: "Anna’s Tablet", ipv4: ["10.0.0.2"], ipv6: ["fd00::2"], online: false }),
  device(2, { hostname: "anna's tablet", ipv4: ["10.0.0.2"] }),
  device(3, { hostname: "02:00:00:00:00:01" }),
  device(4, { hostname: "iPhone", ipv4: ["10.0.0.4"] }),
  device(5, { hostname: "iphone" }),
  device(6, { hostname: "10.0.0.9" }),
  device(7, { hostname: "@kids" }),
  device(8, { givenName: "TV", hostname: "bravia" }),
];

Deno.test("a MAC address is read however it is typed", () => {
  const forms = [
    "0A:BB:0C:DD:EE:FF",
    "0a-bb-0c-dd-ee-ff",
    "0abb.0cdd.eeff",
    "0ABB0CDDEEFF",
    "0abb0c-ddeeff",
    " a:bb:c:dd:ee:ff ",
    "0a bb 0c dd ee ff",
  ];
  for (const form of forms) assert.equal(normalMac(form), "0a:bb:0c:dd:ee:ff", form);
  for (const form of ["", "0a:bb:0c:dd:ee", "0a:bb:0c:dd:ee:fg", "0abb0cddeeff0", "10.0.0.1"]) {
    assert.equal(normalMac(form), undefined, form);
  }
});

Deno.test("a host name never takes what is meant for a given name, an address or a group", () => {
  const last = (who) => resolveWho(who, HOME).mac.at(-1);
  assert.equal(last("anna's tablet"), "1");
  assert.equal(last("02:00:00:00:00:01"), "1");
  assert.equal(last("FD00:0::2"), "1");
  assert.equal(last("10.0.0.2"), "2");
  assert.equal(last("Bravia"), "8");
  assert.deepEqual(resolveWho("@kids", HOME), { kind: "group", name: "kids" });
  assert.throws(() => last("10.0.0.9"), /no device has the address 10.0.0.9/);
});

Deno.test("an unclear WHO is refused with the candidates, or with the nearest name", () => {
  assert.throws(() => resolveWho("iPhone", HOME), {
    argument: "who",
    message: /2 devices: 02:00:00:00:00:04 \(10.0.0.4, online\), 02:00:00:00:00:05/,
  });
  assert.throws(() => resolveWho("tvv", HOME), /did you mean "TV"/);
  assert.throws(() => resolveWho(" ", HOME), /no device is named/);
  assert.throws(() => resolveWho("ff:ff:ff:ff:ff:ff", HOME), /not the address of one device/);
});
