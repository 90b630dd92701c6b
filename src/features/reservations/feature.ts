/** Reserved addresses as a feature: `DHCP_reserved_IP` rows become dnsmasq's hosts. @module */
import { normalMac } from "../../base/mac.ts";
import { applierFeature } from "../../manager/appliers/feature.ts";

export const reservationsFeature = applierFeature({
  name: "reservations",
  table: "DHCP_reserved_IP",
  description: "Apply DHCP_reserved_IP through dnsmasq.",
  spellings: { hw_addr: (typed) => normalMac(typed) ?? typed },
  load: async () => (await import("./applier.ts")).Reservations,
});
