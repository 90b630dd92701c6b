// A believable home of any size, for the quick tests and the demo. It stands in for the kernel, DHCP
// and Wi-Fi, so it needs no root:
//   const home = new MadeUpHome({ size: 14 });
//   home.fillHistory(config.runDir); // Optional: a day of traffic, before the agent starts.
//   await Agent.start({ ...config, home }, log, exit);
import { systemClock } from "../../src/base/clock.ts";
import { silentLogger } from "../../src/base/logger.ts";
import { LanWatcher } from "../../src/features/devices/seeing/lan.ts";
import { WEEK_SECONDS } from "../../src/flow/kernel/gate_types.ts";

const HOUR_MS = 3_600_000;
const LEASE_SECONDS = 12 * 3600;
const FULL = { first: "full", changes: [], unsetClock: "full" };

/** Bytes a second while in use, the chance of being in use at the evening's peak, and for how long. */
const HABITS = {
  phone: { down: 450_000, up: 30_000, chance: 0.55, spellSeconds: 150 },
  laptop: { down: 900_000, up: 140_000, chance: 0.7, spellSeconds: 400 },
  tv: { down: 1_900_000, up: 22_000, chance: 0.85, spellSeconds: 2400 },
  console: { down: 700_000, up: 90_000, chance: 0.5, spellSeconds: 1800 },
  speaker: { down: 40_000, up: 1_500, chance: 0.5, spellSeconds: 1200 },
  camera: { down: 4_000, up: 180_000, chance: 0.4, spellSeconds: 60 },
  gadget: { down: 900, up: 600, chance: 0.2, spellSeconds: 30 },
};
/** By the hour of the day, how much of the evening's peak is reached. */
const BUSYNESS = [3, 1, 1, 1, 1, 1, 3, 6, 6, 5, 5, 5, 6, 6, 5, 6, 7, 8, 9, 10, 10, 10, 8, 5];

/** The host name, the habit, the port, the maker's prefix or none for a random address, and hours away. */
const CAST = [
  ["living-room-tv", "tv", "lan1", "a8:23:fe"],
  ["iPhone", "phone", "phy1-ap0"],
  ["tablet", "phone", "phy1-ap0"],
  ["work-laptop", "laptop", "phy1-ap0", "3c:22:fb"],
  ["Pixel-8", "phone", "phy1-ap0", undefined, 3],
  ["PS5", "console", "lan2", "78:c8:81"],
  ["kitchen-speaker", "speaker", "phy0-ap0", "48:a6:b8"],
  ["doorbell", "camera", "phy0-ap0", "34:3e:a4"],
  ["printer", "gadget", "lan3", "30:05:5c"],
  ["Galaxy-S24", "phone", "phy1-ap0"],
  ["", "gadget", "phy0-ap0", "24:0a:c4"],
  ["school-laptop", "laptop", "phy1-ap0", "a4:c3:f0", 7],
  ["nas", "camera", "lan4", "00:11:32"],
  ["thermostat", "gadget", "phy0-ap0", "18:b4:30"],
];

/** A number from 0 to 1 that depends only on its arguments. */
function noise(seed, step) {
  let hash = Math.imul(seed + 1, 0x9e3779b1) ^ Math.imul(step | 0, 0x85ebca6b);
  hash = Math.imul(hash ^ hash >>> 16, 0x7feb352d);
  hash = Math.imul(hash ^ hash >>> 15, 0x846ca68b);
  return ((hash ^ hash >>> 16) >>> 0) / 2 ** 32;
}

const hex = (byte) => (byte & 255).toString(16).padStart(2, "0");

/** The access that a timeline gives at a time, as the kernel's program decides it. */
export function accessAt({ first, changes, repeatsFrom, repeatsBefore }, seconds) {
  if (repeatsFrom !== undefined && (seconds >= repeatsFrom || repeatsBefore)) {
    seconds -= Math.floor((seconds - repeatsFrom) / WEEK_SECONDS) * WEEK_SECONDS;
  }
  return changes.findLast(({ at }) => at <= seconds)?.access ?? first;
}

export class MadeUpHome {
  /**
   * Each is `{ mac, hostname, ipv4, ipv6, port, signal, online, hasLease }`. Give one a `rate`, as
   * `{ up, down }`, to replace its habit. Change them with `update`, which tells the agent.
   */
  devices = [];
  /** The last policy that the gate was given. */
  policy = { devices: new Map(), others: FULL, trustClockFrom: 0 };
  #counts = new Map();
  #wake = () => {};
  #leases;
  #countedMs;
  #dateOffsetMs;

  /** With a FakeClock, the date starts at `dateMs` and moves with that clock. */
  constructor({ size = CAST.length, clock = systemClock, dateMs = Date.now() } = {}) {
    this.clock = clock;
    this.#dateOffsetMs = dateMs - clock.now();
    this.#countedMs = dateMs;
    for (let index = 0; index < size; index++) this.add();
  }

  get dateMs() {
    return this.clock.now() + this.#dateOffsetMs;
  }

  /** Sets the date, as NTP does. No time passes. */
  setDate(dateMs) {
    this.#count();
    this.#dateOffsetMs = dateMs - this.clock.now();
    this.#countedMs = dateMs;
  }

  /** Finds a device by its host name or MAC address. */
  device(who) {
    const device = this.devices.find(({ mac, hostname }) => mac === who || hostname === who);
    if (device === undefined) throw new Error(`the home has no ${who}`);
    return device;
  }

  /** Adds the next device of the cast, with `values` in place of its own. */
  add(values = {}) {
    const seed = this.devices.length;
    const [name, habit, port, prefix, hoursAway] = CAST[seed % CAST.length];
    const round = Math.floor(seed / CAST.length);
    const bytes = (...steps) => steps.map((step) => hex(256 * noise(seed, step))).join(":");
    const start = prefix ?? `${hex(256 * noise(seed, 0) & 0xfc | 2)}:${bytes(1, 2)}`;
    const host = 100 + seed;
    const device = {
      seed,
      habit: HABITS[habit],
      mac: `${start}:${bytes(3)}:${hex(seed >> 8 ^ 0x5a)}:${hex(seed * 37 + 17)}`,
      hostname: name && round > 0 ? `${name}-${round + 1}` : name,
      ipv4: `192.168.${1 + Math.floor(host / 250)}.${2 + host % 250}`,
      ipv6: habit === "gadget" ? undefined : `fd4e:9c1a:2b70::${(0x1a0 + seed).toString(16)}`,
      port,
      signal: port.startsWith("phy") ? -42 - Math.round(35 * noise(seed, 4)) : undefined,
      online: hoursAway === undefined,
      hasLease: true,
      expires: Math.floor(this.dateMs / 1000 + LEASE_SECONDS * (0.5 + noise(seed, 5) / 2)),
      hoursAway,
      ...values,
    };
    this.devices.push(device);
    this.#changed();
    return device;
  }

  /** `home.update("tablet", { online: false })` */
  update(who, values) {
    this.#count();
    Object.assign(this.device(who), values);
    this.#changed();
  }

  /** What the gate lets a device do now. */
  accessOf(who, dateMs = this.dateMs) {
    const mac = who.includes(":") ? who : this.device(who).mac;
    return accessAt(this.policy.devices.get(mac) ?? this.policy.others, dateMs / 1000);
  }

  /** Leaves in `runDir` what an agent would that had watched this home for the last 24 hours. */
  fillHistory(runDir) {
    Deno.mkdirSync(runDir, { recursive: true, mode: 0o700 });
    const { clock, dateMs } = this;
    const offsetMs = this.#dateOffsetMs;
    let agoMs = 24 * HOUR_MS;
    this.clock = { now: () => -agoMs, after: () => () => {} };
    this.#dateOffsetMs = dateMs;
    this.#countedMs = this.dateMs;
    const away = this.devices.filter(({ online, hoursAway }) => !online && hoursAway);
    const lan = new LanWatcher({ clock: this.clock, logger: silentLogger, wake() {} }, {
      source: this.source,
      counters: () => this.gate,
      configured: () => new Set(),
      runDir,
    });
    lan.start();
    while (agoMs > 0) {
      agoMs -= agoMs > HOUR_MS / 4 ? HOUR_MS / 4 : 10_000;
      for (const device of away) device.online = agoMs >= device.hoursAway * HOUR_MS;
      lan.refresh();
    }
    lan.stop();
    this.clock = clock;
    this.#dateOffsetMs = offsetMs;
  }

  source = {
    start: (wake) => this.#wake = wake,
    stop: () => this.#wake = () => {},
    dateMs: () => this.dateMs,
    problems: () => [],
    gateways: () => this.devices.filter(({ isGateway }) => isGateway).map(({ mac }) => mac),
    read: () => {
      const entries = new Map(), stations = new Map(), neighbours = [];
      const step = this.dateMs / 10_000;
      for (const { mac, online, port, signal, ipv4, ipv6, seed } of this.devices) {
        if (!online) continue;
        entries.set(mac, { bridge: "br-lan", port, isWifi: port.startsWith("phy"), ageMs: 0 });
        if (signal !== undefined) stations.set(mac, signal - Math.floor(3 * noise(seed, step)));
        for (const address of [ipv4, ipv6]) {
          if (address) neighbours.push({ mac, address, isReachable: true });
        }
      }
      this.#leases ??= this.devices.filter(({ hasLease }) => hasLease).map((
        { mac, ipv4, hostname, expires },
      ) => ({ mac, address: ipv4, hostname, expires, isElsewhere: false }));
      return { entries, neighbours, leases: this.#leases, namesByIpv6: new Map(), stations };
    },
  };

  gate = {
    setPolicy: (policy) => {
      this.#count();
      this.policy = policy;
    },
    readCounts: (macs) => {
      this.#count();
      const counted = [...macs ?? this.#counts.keys()].filter((mac) => this.#counts.has(mac));
      return new Map(counted.map((mac) => [mac, { ...this.#counts.get(mac) }]));
    },
    forgetCounts: (macs) => {
      for (const mac of macs) this.#counts.delete(mac);
    },
    failure: () => undefined,
    problems: () => [],
  };

  #changed() {
    this.#leases = undefined;
    this.#wake();
  }

  /** Adds the traffic since the last call. */
  #count() {
    const endMs = this.dateMs;
    const stepMs = Math.max(1000, (endMs - this.#countedMs) / 10);
    for (let atMs = this.#countedMs; atMs < endMs; atMs += stepMs) {
      const seconds = Math.min(stepMs, endMs - atMs) / 1000;
      const busyness = BUSYNESS[new Date(atMs).getHours()] / 10;
      for (const device of this.devices) {
        const share = device.online && { full: 1, local: 0.02 }[this.accessOf(device.mac, atMs)];
        if (!share) continue;
        const { up, down } = device.rate ?? habitualRate(device, atMs / 1000, busyness);
        const counts = this.#counts.get(device.mac) ?? { up: 0, down: 0 };
        counts.up += Math.round(share * up * seconds);
        counts.down += Math.round(share * down * seconds);
        this.#counts.set(device.mac, counts);
      }
    }
    this.#countedMs = endMs;
  }
}

/** Spells of use, between which a device only chatters. */
function habitualRate({ habit, seed }, seconds, busyness) {
  const spell = seconds / habit.spellSeconds + noise(seed, 6);
  const isInUse = noise(seed + 5000, spell) < habit.chance * (0.15 + 0.85 * busyness);
  const level = (0.4 + noise(seed + 10_000, seconds / 40)) * (0.7 + 0.6 * noise(seed, seconds / 2));
  const share = isInUse ? level : 0.01 * level;
  return { up: 40 + share * habit.up, down: 60 + share * habit.down };
}
