/**
 * A controller whose routers each have one lease of their own, which SIGUSR2 has it change.
 * @module
 */
import { type Database, listen } from "ovsagent/client";

const [target, wanted, privateKey, certificate] = Deno.args;
const routers = new Map<Database, { hostname: string }>();
let accepted = 0;
let changes = 0;
let startMs = 0;

/** A router whose handshake timed out dials again. Any other failure spoils the run. */
function fail(error: unknown): void {
  if (/refused .*timed out/.test(String(error))) return;
  console.error(error);
  Deno.exit(1);
}

const listener = await listen(target, async (router) => {
  const where = { hostname: `device-${accepted++}` };
  const leases = await router.watch("DHCP_leased_IP", { where });
  leases.onChange(() => {
    changes++;
    if (changes % routers.size === 0) console.log("changed", performance.now() - startMs);
  });
  routers.set(router, where);
  if (routers.size === Number(wanted)) console.log("connected", routers.size);
}, { tls: { privateKey, certificate, caCert: certificate }, onError: fail });

Deno.addSignalListener("SIGUSR2", () => {
  startMs = performance.now();
  for (const [router, where] of routers) {
    router.transact((tx) => tx.mutate("DHCP_leased_IP", where, [["lease_time", "+=", 1]]));
  }
});
console.log("listening", listener.port);
