/** Reserved addresses as a feature: `DHCP_reserved_IP` rows become dnsmasq's hosts. @module */
import { applierFeature } from "../../manager/appliers/feature.ts";

export const reservationsFeature = applierFeature({
  name: "reservations",
  table: "DHCP_reserved_IP",
  description: "Apply DHCP_reserved_IP through dnsmasq.",
  load: async () => (await import("./applier.ts")).Reservations,
});
