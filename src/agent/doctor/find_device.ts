/** Finds the device that WHO means: from the agent, or else as the agent would at its next start. @module */
import { leanClock, sleep } from "../../base/clock.ts";
import { UserError } from "../../base/errors.ts";
import { DEVICE_COMMANDS } from "../../features/devices/commands.ts";
import { HomeClock } from "../../features/devices/deciding/home_clock.ts";
import { Plan } from "../../features/devices/deciding/plan.ts";
import { Registry } from "../../features/devices/deciding/registry.ts";
import { systemTime } from "../../features/devices/deciding/router_time.ts";
import { devicesFeature } from "../../features/devices/feature.ts";
import { Join } from "../../features/devices/seeing/join.ts";
import { Roster } from "../../features/devices/seeing/roster.ts";
import { SavedLan } from "../../features/devices/seeing/saved_lan.ts";
import { SystemSource } from "../../features/devices/seeing/system_source.ts";
import { resolveWho } from "../../features/devices/who.ts";
import type { Device } from "./device.ts";
import { kernelBridges, type Router } from "./router.ts";

/** The leases and the stations come from other programs, so the LAN is read until they have answered. */
const READINGS = { apartMs: 200, most: 15 };

/** Rejects with a UserError unless `who` means one device. */
export async function findDevice(router: Router, who: string): Promise<Device> {
  const { agent, config, database } = router;
  if (agent !== undefined) {
    const details = await agent.call(DEVICE_COMMANDS.device, { who });
    return { ...details, hasOwnPause: details.config?.paused === true };
  }
  if (config.devices === undefined) throw new UserError(devicesFeature.whyOff!);
  if (database === undefined) throw new UserError("the rows cannot be read");
  const registry = Registry.read(database);
  const { sightings } = await readLan(router, registry);
  const givenName = (mac: string) => registry.devices.get(mac)?.name ?? "";
  const candidates = Array.from(
    sightings.values(),
    (it) => ({ ...it, givenName: givenName(it.mac) }),
  );
  const target = resolveWho(who, candidates);
  const seen = target.kind === "device" ? sightings.get(target.mac) : undefined;
  if (seen === undefined) throw new UserError("that is no device of this router's");
  // A clock that is taken as set leaves no note in `runDir`.
  const clock = new HomeClock({ ...systemTime, isSet: () => true }, config.runDir);
  const { report } = new Plan(registry, clock.read(), clock).ofDevice(seen.mac);
  const name = givenName(seen.mac) || seen.hostname;
  const hasOwnPause = registry.devices.get(seen.mac)?.paused === true;
  return { ...seen, name, group: registry.groupOf(seen.mac), ...report, hasOwnPause };
}

async function readLan(router: Router, { devices }: Registry): Promise<Roster> {
  const { bus, config } = router;
  const roster = new Roster();
  const saved = new SavedLan(config.runDir).roster.read();
  if (saved !== undefined) roster.restore(saved);
  const bridges = kernelBridges(router);
  const source = new SystemSource({
    bridges,
    leases: config.devices!.leases,
    bus,
    clock: leanClock,
  });
  source.start(() => {});
  try {
    const known = [...devices.keys(), ...roster.sightings.keys()];
    let reading = source.read(known);
    for (let count = 1; count < READINGS.most; count++) {
      await sleep(leanClock, READINGS.apartMs);
      reading = source.read(known);
      if (reading.leases !== undefined) break;
    }
    roster.update(new Join(reading, Date.now()), devices);
  } finally {
    source.stop();
  }
  return roster;
}
