/** `ovsagent devices` @module */
import { UserError } from "../../../base/errors.ts";
import type { JsonObject } from "../../../base/json/json.ts";
import { didYouMean } from "../../../base/text.ts";
import { readTimeZone } from "../../../base/time_zone.ts";
import { defineTool } from "../../../base/tool.ts";
import type { Members } from "../../../base/values.ts";
import { callAgent, printResult } from "../../../client/commands.ts";
import type { Command } from "../../../manager/command.ts";
import type { FeatureInvocation } from "../../../manager/feature.ts";
import { DEVICE_COMMANDS as COMMANDS } from "../commands.ts";
import { SETTINGS_SUBCOMMANDS } from "../settings/subcommands.ts";
import { foldName } from "../who.ts";
import { parseDuration } from "./duration.ts";
import type { LocalTime } from "./format.ts";
import { renderChange, renderDevice, renderDevices, renderGroups } from "./render.ts";

const HELP = `Usage: ovsagent devices [COMMAND] [--json]

Lists the devices on the LAN, with their live rates and their access.
WHO is a name, a MAC or IP address, or @GROUP. A device without a row is in @new.

Commands:
  show WHO                 one device, with its last ten minutes and its last 24 hours
  groups                   the groups, with their schedules
  set WHO [OPTION]...      store its settings, which also approves a new device
  pause WHO [--for TIME]   cut its access off. TIME is such as 90s, 30m, 2h or 1d
  resume WHO [--for TIME]  end a pause; with --for, set its schedule aside for that time
  forget WHO               delete its row
  reserve WHO [ADDRESS]    always give it that address, by default its present one; "" frees it
  forward WHO PORT[:INSIDE] [--udp]
                           forward the WAN's port to it, and reserve its address
  unforward WHO PORT [--udp]
                           close that port again

Options of set, where an empty value clears:
  --name NAME
  --group GROUP
  --access ACCESS          full; local, for the LAN only; or none
  --schedule TIMES         no access at these times. Give it once for each range

Examples:
  ovsagent devices set 192.168.1.23 --name tablet --group kids
  ovsagent devices pause tablet --for 30m
  ovsagent devices set @kids --schedule "sun-thu 9pm-7am" --schedule "fri,sat 22:30-08:00"
  ovsagent devices set @new --access none
`;

const OPTIONS = {
  json: { type: "boolean" },
  udp: { type: "boolean" },
  for: { type: "string" },
  name: { type: "string" },
  group: { type: "string" },
  access: { type: "string" },
  schedule: { type: "string", multiple: true },
} as const;

interface Context extends FeatureInvocation {
  readonly options: { readonly json?: boolean; readonly for?: string };
}

export const devices = defineTool<typeof OPTIONS, FeatureInvocation>({
  name: "devices",
  help: HELP,
  allOptions: OPTIONS,
  options: ["json"],
  run: (context) => print(context, COMMANDS.devices, {}, renderDevices),
  subcommands: {
    ...SETTINGS_SUBCOMMANDS,
    show: { usage: "WHO", options: ["json"], run: show },
    groups: {
      options: ["json"],
      run: (context) => print(context, COMMANDS.groups, {}, renderGroups),
    },
    set: {
      usage: "WHO",
      options: ["json", "name", "group", "access", "schedule"],
      run(context, who) {
        const { json: _, ...columns } = context.options;
        return print(context, COMMANDS.set, { who, ...columns as JsonObject }, renderChange);
      },
    },
    pause: { usage: "WHO", options: ["json", "for"], run: timed(COMMANDS.pause) },
    resume: { usage: "WHO", options: ["json", "for"], run: timed(COMMANDS.resume) },
    forget: {
      usage: "WHO",
      options: ["json"],
      run: (context, who) =>
        print(context, COMMANDS.forget, { who }, ({ note }) => [`Forgotten. ${note}`.trim()]),
    },
  },
});

function localTime(): LocalTime {
  return { now: Date.now() / 1000, zone: readTimeZone() };
}

async function print<Result>(
  { config, options }: Context,
  command: Command<never, Members, Result>,
  args: JsonObject,
  render: (result: Result, time: LocalTime) => string[],
): Promise<void> {
  const result = await callAgent(config().controlSocket, command, args);
  printResult(result, options, () => render(result, localTime()));
}

function timed(command: typeof COMMANDS.pause) {
  return (context: Context, who: string) => {
    const time = context.options.for;
    const args: JsonObject = time === undefined ? { who } : { who, seconds: parseDuration(time) };
    return print(context, command, args, renderChange);
  };
}

async function show(context: Context, who: string): Promise<void> {
  const { controlSocket } = context.config();
  const groups = await callAgent(controlSocket, COMMANDS.groups);
  if (!who.startsWith("@")) {
    return await print(context, COMMANDS.device, { who }, (device, time) => {
      return renderDevice(device, groups.find(({ name }) => name === device.group), time);
    });
  }
  const group = groups.find(({ name }) => `@${name}` === who) ??
    groups.find(({ name }) => foldName(`@${name}`) === foldName(who));
  if (group === undefined) {
    const hint = didYouMean(who, groups.map(({ name }) => `@${name}`));
    throw new UserError(`there is no group ${who}${hint}`);
  }
  const all = await callAgent(controlSocket, COMMANDS.devices);
  const members = all.filter((device) => device.group === group.name);
  printResult(group, context.options, () => [
    ...renderGroups([group], localTime()),
    ...members.length > 0 ? ["", ...renderDevices(members, localTime())] : [],
  ]);
}
