/** The commands for port forwards and reserved addresses. They only read and write rows. @module */
import * as v from "valibot";
import { integer, oneOf, optional, required, text } from "../../../base/values.ts";
import { type AsCaller, defineCommand } from "../../../manager/command.ts";
import { defineFeature } from "../../../manager/feature.ts";
import type { ManagerHost } from "../../../manager/host.ts";
import type { Manager, ManagerDatabase } from "../../../manager/manager.ts";
import type { Edits } from "./edits.ts";

interface Settings extends Manager {
  readonly db: ManagerDatabase;
  readonly host: ManagerHost;
}

/** LuCI gives up on a call after 20 s. */
const waitsMs = 15_000;
const who = required("A name, or a MAC or IP address.", text());
const src_port = required("The port on the WAN.", integer(1, 65_535));
const protocol = optional("Its protocol.", oneOf(["tcp", "udp"]), "tcp");

async function edit({ db, host }: Settings, who: string, asCaller: AsCaller): Promise<Edits> {
  return new (await import("./edits.ts")).Edits(db, host, who, asCaller, waitsMs);
}

export const SETTINGS_COMMANDS = {
  settings: defineCommand({
    name: "settings",
    access: "read",
    args: {},
    run: async ({ db }: Settings) => (await import("./rows.ts")).readSettings(db),
  }),
  reserve: defineCommand({
    name: "reserve",
    access: "write",
    waitsMs,
    args: {
      who,
      ip_addr: optional(
        "By default its present one. Empty frees it.",
        v.string("must be a string"),
      ),
    },
    run: async (settings: Settings, { who, ip_addr }, asCaller) =>
      (await edit(settings, who, asCaller)).reserve(ip_addr?.trim()),
  }),
  forward: defineCommand({
    name: "forward",
    access: "write",
    waitsMs,
    args: {
      who,
      src_port,
      dst_port: optional("The port on the device. By default the same.", integer(1, 65_535)),
      protocol,
    },
    run: async (settings: Settings, { who, protocol, src_port, dst_port = src_port }, asCaller) =>
      (await edit(settings, who, asCaller)).forward(protocol, src_port, dst_port),
  }),
  unforward: defineCommand({
    name: "unforward",
    access: "write",
    waitsMs,
    args: { who, src_port, protocol },
    run: async (settings: Settings, { who, protocol, src_port }, asCaller) =>
      (await edit(settings, who, asCaller)).unforward(protocol, src_port),
  }),
};

export const settingsFeature = defineFeature({
  name: "settings",
  create: ({ db }, { host }: { host: ManagerHost }): Settings => ({ tables: [], db, host }),
  commands: Object.values(SETTINGS_COMMANDS),
});
