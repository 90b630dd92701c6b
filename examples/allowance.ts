// Pauses each device of a group until midnight, once it has used so many megabytes that day:
//   ovsagent run allowance.ts kids 2000
import { connect } from "ovsagent/client";
import type { Schema } from "./schema.ts";

const [group, megabytes] = Deno.args;
if (!(Number(megabytes) > 0)) throw new Error("usage: allowance.ts GROUP MEGABYTES");
const db = await connect<Schema>();
const devices = await db.watch("Device_State", { where: { group } });
const days = new Map<string, { until: number; start: number }>();

async function enforce(): Promise<void> {
  const until = new Date().setHours(24, 0, 0, 0) / 1000;
  for (const { mac, up_bytes, down_bytes, reason } of [...devices.rows.values()]) {
    const used = Number(up_bytes) + Number(down_bytes);
    if (days.get(mac)?.until !== until) days.set(mac, { until, start: used });
    if (reason === "paused" || used - days.get(mac)!.start < 1e6 * Number(megabytes)) continue;
    days.set(mac, { until, start: used }); // Whoever resumes it grants as much again.
    await db.upsert("Device_Config", { mac }, { group, paused: true, until, os_persist: true });
  }
}

db.onChange(enforce);
await enforce();
