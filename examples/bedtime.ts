// Pauses a tag's devices for a part of each day, in local time:
//   ovsagent run bedtime.ts br-lan kids 21:00 07:00
import { connect } from "ovsagent/client";
import type { Schema } from "./schema.ts";

const [bridge, tag, from, until] = Deno.args;
if (![from, until].every((time) => /^([01]\d|2[0-3]):[0-5]\d$/.test(time))) {
  throw new Error("usage: bedtime.ts BRIDGE TAG HH:MM HH:MM");
}
const db = await connect<Schema>();
const key = { token: `bedtime_${tag}` };
const pause = { bridge, priority: 1000, rule: "dl_src=${" + tag + "}", action: "drop" };

async function enforce(): Promise<void> {
  const now = new Date().toTimeString().slice(0, 5);
  const isBedtime = from < until ? from <= now && now < until : from <= now || now < until;
  if (isBedtime) await db.upsert("Openflow_Config", key, pause);
  else await db.transact((tx) => tx.delete("Openflow_Config", key));
}

await enforce();
setInterval(() => enforce().catch(console.error), 20_000); // The clock may be set at any time.
