// A removed forward's connections, with the kernel's own NAT and Debian's nftables.
import assert from "node:assert/strict";
import { INTERNET, Router, ROUTER_NEEDS } from "../flow/kernel/router.ts";
import { needs, testWith } from "../support/needs.ts";
import { mustRun, startProcess } from "../support/processes.ts";

const WAN = "203.0.113.2";
const MODULE = new URL("../../src/features/forwards/connections.ts", import.meta.url);
const NAT = `table ip nat {
  chain in { type nat hook prerouting priority -100; iifname wan tcp dport { 80, 81 } dnat to 192.168.1.1; }
  chain out { type nat hook postrouting priority 100; oifname wan masquerade; }
}`;

const NEEDS = [...ROUTER_NEEDS, needs.program("nft")];

testWith(NEEDS, "a connection ends with its forward, even if the device sends first", async () => {
  await using router = await Router.create();
  await router.addBridge();
  const [nas, internet] = [await router.addHost(1), await router.addWan()];
  const nft = (input) => mustRun(router.space.wrap("nft", "-f", "-"), { input });
  await nft(NAT);
  const connect = async (port) => {
    using listener = nas.enter(() => Deno.listen({ hostname: nas.address, port }));
    const script = `exec 3<>/dev/tcp/${WAN}/${port}; exec cat <&3 >&3`;
    router.use(startProcess(internet.wrap("bash", "-c", script)));
    const connection = router.use(await listener.accept());
    assert.equal(connection.remoteAddr.hostname, INTERNET);
    return async () => {
      await connection.write(new Uint8Array(1));
      return await connection.read(new Uint8Array(1));
    };
  };
  const [echoOfClosed, echoOfKept] = [await connect(80), await connect(81)];
  assert.deepEqual([await echoOfClosed(), await echoOfKept()], [1, 1]);

  await nft("flush chain ip nat in");
  const closed = [{ proto: "tcp", src_dport: "80", dest_ip: nas.address, dest_port: "80" }];
  const cut = `const { cutConnections } = await import("${MODULE}");
    const logger = { warn: console.log };
    await cutConnections(${JSON.stringify(closed)}, { path: "/var/run/ubus/ubus.sock" }, logger);`;
  assert.equal(await mustRun(router.space.wrap(Deno.execPath(), "eval", "--no-check", cut)), "");
  await assert.rejects(echoOfClosed(), Deno.errors.ConnectionReset);
  assert.equal(await echoOfKept(), 1);
});
