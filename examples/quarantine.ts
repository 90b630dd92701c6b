// Puts each device that takes a lease into the tag "quarantine", until it is in the tag "trusted":
//   ovsagent run quarantine.ts
// With "devices" in its configuration, the agent fills DHCP_leased_IP from dnsmasq's leases.
import { connect } from "ovsagent/client";
import type { Schema } from "./schema.ts";

const db = await connect<Schema>();
const leases = await db.watch("DHCP_leased_IP", { columns: ["hwaddr"] });
const trusted = await db.watch("Openflow_Tag", { where: { name: "trusted" } });
const QUARANTINE = { name: "quarantine" };

// One malformed address in a tag would refuse every rule that uses the tag.
const isMac = (text: string) => /^[\da-f]{2}(:[\da-f]{2}){5}$/.test(text);

function update(): Promise<void> {
  return db.transact(async (tx) => {
    const [tag] = await tx.read("Openflow_Tag", QUARANTINE, ["device_value"]);
    const leased = [...leases.rows.values()].map((lease) => lease.hwaddr.toLowerCase());
    const macs = new Set([...tag?.device_value ?? [], ...leased.filter(isMac)]);
    for (const { device_value, cloud_value } of trusted.rows.values()) {
      for (const mac of [...device_value, ...cloud_value]) macs.delete(mac.toLowerCase());
    }
    const values = { device_value: [...macs] };
    if (tag === undefined) tx.insert("Openflow_Tag", { ...QUARANTINE, ...values });
    else tx.update("Openflow_Tag", QUARANTINE, values);
  });
}

db.onChange(update);
db.onConnection((connected) => connected && update());
await update();
