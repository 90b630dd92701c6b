/** What a user should know after a write command, which its result alone does not show. @module */
import { didYouMean } from "../../base/text.ts";
import type { Problem } from "../../manager/manager.ts";
import type { Plan } from "./deciding/plan.ts";
import { DAY_MINUTES, formatPeriod, type Period } from "./deciding/schedule.ts";
import type { Queries } from "./queries.ts";
import type { AccessReport, DeviceReport, GroupReport } from "./reports.ts";
import { portsOf } from "./settings/rows.ts";
import { CLOCK_NOTES } from "./status.ts";
import { NEW_GROUP } from "./tables.ts";
import { foldName } from "./who.ts";

export type Action = "set" | "pause" | "resume" | "forget";

const MAX_NAMES_SHOWN = 5;
const ACCESS_WORDS = { full: "full access", local: "the home network only", none: "no access" };

/** Returns whole sentences. The page shows them too, so they use no syntax of the command line. */
export function notesAfter(
  action: Action,
  report: DeviceReport | GroupReport,
  queries: Queries,
  plan: Plan,
): string[] {
  const notes = "mac" in report
    ? deviceNotes(action, report, queries, plan)
    : groupNotes(action, report, queries, plan);
  const clock = queries.clockState();
  return [...notes, ...clock === "fine" ? [] : [`${CLOCK_NOTES[clock]}.`]];
}

/** Whoever types `9:30-7:00` most likely means the evening, but the clock has 24 hours. */
export function scheduleNotes(periods: readonly Period[]): string[] {
  const doubtful = periods.find(({ from, to }) => from < DAY_MINUTES / 2 && to > DAY_MINUTES);
  if (doubtful === undefined) return [];
  return [
    `${formatPeriod(doubtful)} starts in the morning and lasts into the next day. ` +
    "If you meant otherwise, give the times with am and pm.",
  ];
}

/** A limit that traffic can get round must not look like a plain success. */
export function bypassNotes(
  report: DeviceReport | GroupReport,
  problems: readonly Problem[],
): string[] {
  const { access, until } = "mac" in report ? report : report.now;
  if (access === "full" && until === null) return [];
  return problems.filter(({ kind }) => kind === "bypass").map(({ text }) => `Warning: ${text}.`);
}

function* deviceNotes(action: Action, device: DeviceReport, queries: Queries, plan: Plan) {
  const { mac, group, access, reason } = device;
  const { registry } = plan;
  const row = registry.devices.get(mac);
  if (action === "forget") {
    if (access !== "full") yield `It is a new device again, so it has ${ACCESS_WORDS[access]}.`;
    const ports = portsOf(queries.details(mac).forwards);
    if (ports !== "") yield `Ports are still forwarded to it: ${ports}.`;
    return;
  }
  if (device.last_seen === null && !device.online) yield "This address has not been seen yet.";
  if (action === "resume" && access !== "full") {
    const isOwn = reason === "schedule" && row?.schedule.length ||
      reason === "access" && row?.access;
    yield stillHeld(device, isOwn ? undefined : group);
  }
  if (action === "set" && row?.name) {
    const namesakes = queries.candidates().filter((other) =>
      other.mac !== mac && foldName(other.givenName) === foldName(row.name!)
    );
    if (namesakes.length > 0) yield `${namesakes[0].mac} has the same name.`;
  }
  if (action === "set" && group !== "" && group !== NEW_GROUP && !registry.groups.has(group)) {
    const hint = didYouMean(group, [...registry.groups.keys()]);
    yield `The group ${group} has no settings yet${hint || "."}`;
  }
  const isLimited = access !== "full" || registry.weekOf(registry.rowsOfDevice(mac)).length > 0;
  const isNewOpen = plan.ofGroup(NEW_GROUP).report.access === "full";
  if (isLimited && registry.gateways.has(mac)) {
    yield "It is this router's gateway, so limiting it cuts off every device.";
  } else if (action === "set" && device.random_mac && isLimited && isNewOpen) {
    yield "Its MAC address is a random one. With another it would be a new device without these " +
      "limits, unless you make new devices wait for approval.";
  }
}

function* groupNotes(action: Action, group: GroupReport, queries: Queries, plan: Plan) {
  const { name, now } = group;
  const members = queries.reports(group.members);
  if (action === "forget") {
    if (members.length > 0 && name !== NEW_GROUP) yield `Still in the group: ${namesOf(members)}.`;
    return;
  }
  if (action === "resume" && now.access !== "full") yield stillHeld(now, undefined);
  if (members.length === 0 && name !== NEW_GROUP) {
    const others = plan.registry.groupNames().filter((it) => it !== name);
    yield `No device is in this group${didYouMean(name, others) || " yet."}`;
  }
  const exempt = members.filter(({ access }) => access !== now.access);
  if (exempt.length > 0) yield `Settings of their own still decide for: ${namesOf(exempt)}.`;
  const waiting = members.filter(({ online, access }) => online && access !== "full");
  if (name === NEW_GROUP && action === "set" && now.reason === "access" && waiting.length > 0) {
    yield `Waiting for approval: ${namesOf(waiting)}. Putting one in a group approves it.`;
  }
}

/** `group` is undefined if the cause is in the row that was resumed. */
function stillHeld({ access, reason }: AccessReport, group: string | undefined): string {
  if (reason === "paused") return `It is still paused, because the group ${group} is.`;
  if (reason === "access" && group === NEW_GROUP) return "It still waits for approval.";
  const setting = reason === "access" ? "access setting" : reason;
  const cause = group === undefined ? `its ${setting}` : `the ${setting} of the group ${group}`;
  if (reason === "access") return `Because of ${cause}, it still has ${ACCESS_WORDS[access]}.`;
  return `It is still blocked by ${cause}. Resuming it for a time sets that aside.`;
}

function namesOf(devices: readonly DeviceReport[]): string {
  const names = devices.slice(0, MAX_NAMES_SHOWN).map(({ name, mac }) => name || mac);
  const more = devices.length - names.length;
  return names.join(", ") + (more > 0 ? `, and ${more} more` : "");
}
