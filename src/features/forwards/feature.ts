/** Port forwards as a feature: `IP_Port_Forward` rows become redirects in the firewall. @module */
import { applierFeature } from "../../manager/appliers/feature.ts";

export const forwardsFeature = applierFeature({
  name: "forwards",
  table: "IP_Port_Forward",
  description: "Apply IP_Port_Forward through the firewall.",
  load: async () => (await import("./applier.ts")).Forwards,
});
