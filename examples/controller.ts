// A controller that routers dial. It gives each a WAN row, and prints the fleet when it changes:
//   ovsagent run controller.ts pssl:6640 controller.key controller.pem routers-ca.pem
import { listen } from "ovsagent/client";
import type { Schema } from "./schema.ts";

const [target, privateKey, certificate, caCert] = Deno.args;
const fleet = new Map<unknown, () => string>();
let printing: ReturnType<typeof setTimeout> | undefined;

/** At most once a second, however many routers change. */
function printFleet(): void {
  printing ??= setTimeout(() => {
    printing = undefined;
    const lines = [...fleet.values()].map((describe) => `  ${describe()}`).sort();
    console.log([`${fleet.size} connected`, ...lines].join("\n"));
  }, 1000);
}

const listener = await listen<Schema>(target, async (router) => {
  const uplink = { enable: true, priority: 10, os_persist: true };
  await router.upsert("WAN_Config", { type: "dhcp" }, uplink);
  const wans = await router.watch("WAN_Config", { columns: ["type", "status"] });
  const name = JSON.stringify(router.peer.commonName ?? router.peer.address);
  fleet.set(router, () => {
    const states = [...wans.rows.values()].map((wan) => `${wan.type}=${wan.status ?? "untried"}`);
    return `${name} ${states.sort().join(" ")}`;
  });
  router.onChange(printFleet);
  printFleet();
  await router.closed;
  fleet.delete(router);
  printFleet();
}, { tls: { privateKey, certificate, caCert } });
console.log(`listening on port ${listener.port}`);
