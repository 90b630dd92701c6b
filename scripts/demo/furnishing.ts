/** Gives the demo's home the names, groups and rules that a family might have, so that no tab is empty. @module */
import { connect } from "../../src/client/mod.ts";
import type { DeviceReport } from "../../src/features/devices/reports.ts";
import type { DemoRouter } from "./router.ts";
import type { Table } from "./stand_ins.ts";

/** By host name. A home may lack some of them. */
const DEVICES: Record<string, Table> = {
  "living-room-tv": { name: "Living room TV" },
  tablet: { name: "Kids' tablet", group: "kids" },
  PS5: { name: "Games console", group: "kids" },
  "school-laptop": { name: "School laptop", group: "kids" },
  "work-laptop": { name: "Work laptop" },
  "kitchen-speaker": { name: "Kitchen speaker" },
  printer: { name: "Printer", access: "local" },
};

const RULES = [
  { token: "no-telnet", priority: 200, rule: "tcp,tcp_dst=23", action: "drop" },
  { token: "web", priority: 100, rule: "tcp,tcp_dst=8080", action: "normal" },
];

/** `session` is the login that `history` will name. */
export async function furnish({ ubusd, socket }: DemoRouter, session: string): Promise<void> {
  const call = async (method: string, args: Table = {}) => {
    const reply = await ubusd.call("ovsagent", method, { ...args, ubus_rpc_session: session });
    if (reply?.error !== undefined) throw new Error(`${method}: ${JSON.stringify(reply.error)}`);
    return reply!;
  };
  const db = await connect(`unix:${socket}`);
  await db.transact((tx) => {
    for (const rule of RULES) tx.insert("Openflow_Config", { bridge: "br-lan", ...rule });
    tx.insert("WAN_Config", { enable: true, priority: 1, type: "dhcp", os_persist: true });
  });
  db.close();
  await call("set", { who: "@kids", schedule: ["sun-thu 21:00-07:00", "fri,sat 22:30-08:00"] });
  for (const { mac, hostname } of (await call("devices")).devices as DeviceReport[]) {
    if (Object.hasOwn(DEVICES, hostname)) await call("set", { who: mac, ...DEVICES[hostname] });
  }
}
