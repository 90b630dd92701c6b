/** The devices' commands. Their results are in reports.ts. @module */
import * as v from "valibot";
import { boolean, integer, list, oneOf, optional, required, text } from "../../base/values.ts";
import { badArgument, defineCommand } from "../../manager/command.ts";
import type { DevicesManager } from "./manager.ts";

export const MAX_PAUSE_SECONDS = 366 * 24 * 3600;

const who = required("A name, a MAC or IP address, or @GROUP.", text());
const seconds = optional("For how long.", integer(1, MAX_PAUSE_SECONDS));
const clearable = v.string("must be a string");

export const DEVICE_COMMANDS = {
  devices: defineCommand({
    name: "devices",
    access: "read",
    args: {
      limit: optional("The most devices to return.", integer(1)),
      after: optional("The last MAC address of the previous page.", clearable),
      chart: optional("Add each device's last ten minutes.", boolean()),
    },
    run: (manager: DevicesManager, page) => manager.queries().devices(page),
  }),
  device: defineCommand({
    name: "device",
    access: "read",
    args: { who },
    run(manager: DevicesManager, { who }) {
      const mac = manager.findDevice(who);
      const queries = manager.queries();
      if (!queries.isKnown(mac)) throw badArgument("who", `no device has the address ${mac}`);
      return queries.details(mac);
    },
  }),
  groups: defineCommand({
    name: "groups",
    access: "read",
    args: {},
    run: (manager: DevicesManager) => manager.queries().groups(),
  }),
  traffic: defineCommand({
    name: "traffic",
    access: "read",
    args: {},
    run: (manager: DevicesManager) => manager.queries().traffic(),
  }),
  set: defineCommand({
    name: "set",
    access: "write",
    args: {
      who,
      name: optional("Its name. Like the rest, it is cleared by an empty value.", clearable),
      group: optional("Its group.", clearable),
      access: optional("Its usual access.", oneOf(["full", "local", "none", ""])),
      schedule: optional("Its times of no access.", list(clearable)),
    },
    run: (manager: DevicesManager, { who, ...columns }) => manager.edits().set(who, columns),
  }),
  pause: defineCommand({
    name: "pause",
    access: "write",
    args: { who, seconds },
    run: (manager: DevicesManager, { who, seconds }) => manager.edits().pause(who, seconds),
  }),
  resume: defineCommand({
    name: "resume",
    access: "write",
    args: { who, seconds },
    run: (manager: DevicesManager, { who, seconds }) => manager.edits().resume(who, seconds),
  }),
  forget: defineCommand({
    name: "forget",
    access: "write",
    args: { who },
    run: (manager: DevicesManager, { who }) => manager.edits().forget(who),
  }),
};
