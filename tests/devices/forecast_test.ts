// Timelines against a plain evaluation of the rows, minute by minute.
import assert from "node:assert/strict";
import { parsePosixRule } from "../../src/base/time_zone_rule.ts";
import { forecast } from "../../src/features/devices/deciding/forecast.ts";
import { weekOf } from "../../src/features/devices/deciding/week.ts";
import { Random, rounds } from "../support/random.ts";
import { accessAt } from "./made_up_home.ts";

const DAY = 86_400, WEEK = 7 * DAY;
/** Each zone, with days on which its offset changes. */
const ZONES = [
  ["CET-1CEST,M3.5.0,M10.5.0/3", "2027-03-28", "2027-10-31"],
  ["PST8PDT,M3.2.0,M11.1.0", "2027-03-14", "2027-11-07"],
  ["<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", "2027-10-03", "2027-04-04"],
  ["<-04>4<-03>,M9.1.6/24,M4.1.6/24", "2027-09-05", "2027-04-04"],
  ["IST-5:30", "2027-01-01"],
];

function plainly({ pauses, periods, access }, zone, time) {
  const pause = pauses.find(({ until }) => time < until);
  if (pause?.paused) return { access: "none", reason: "paused" };
  const local = new Date(1000 * (time + zone.offsetAt(time)));
  const today = (local.getUTCDay() + 6) % 7;
  const minute = 60 * local.getUTCHours() + local.getUTCMinutes();
  const covers = ({ days, from, to }, ago) =>
    days.includes((today + 7 - ago) % 7) && from <= minute + 1440 * ago && minute + 1440 * ago < to;
  if (pause === undefined && periods.some((it) => covers(it, 0) || covers(it, 1))) {
    return { access: "none", reason: "schedule" };
  }
  return access === undefined
    ? { access: "full", reason: "default" }
    : { access, reason: "access" };
}

function generate(random) {
  const [rule, ...dates] = random.pick(ZONES);
  const now = Date.parse(random.pick(dates)) / 1000 + DAY - 60 * random.below(9 * 1440);
  const some = (most, make) => Array.from({ length: random.below(most + 1) }, make);
  const periods = some(4, () => {
    const from = random.pick([0, 1440, 15 * random.below(16), random.below(1440)]);
    const days = [0, 1, 2, 3, 4, 5, 6].filter(() => random.chance(0.6));
    return { days, from, to: from + random.pick([1440, 30, 1 + random.below(1440)]) };
  });
  const pauses = some(2, () => ({
    paused: random.chance(0.5),
    until: random.chance(0.1) ? Infinity : now + 60 * (random.below(3 * 1440) - 1440),
    isCertain: false,
  }));
  const access = random.pick([undefined, "full", "local", "none"]);
  const terms = { periods, week: weekOf(periods), pauses, access };
  return { terms, now, zone: parsePosixRule(rule), rule };
}

Deno.test("a timeline, its reason and its until agree with the rows, across summer time", () => {
  const random = new Random();
  for (let round = 0; round < rounds(120); round++) {
    const { terms, now, zone, rule } = generate(random);
    const { report, timeline, validUntil } = forecast(terms, { now, trustedFrom: now, zone });
    const first = plainly(terms, zone, now);
    const label = JSON.stringify({ terms, now, rule });
    let until = null;
    for (let time = now; time < (timeline.repeatsFrom ?? now + 2 * DAY) + WEEK; time += 60) {
      const { access, reason } = plainly(terms, zone, time);
      if (access !== first.access) until ??= time;
      const isSame = access === first.access && reason === first.reason;
      if (accessAt(timeline, time) !== access || time < validUntil && !isSame) {
        assert.fail(`wrong at ${time}: ${label}`);
      }
    }
    assert.deepEqual(report, { ...first, until }, label);
  }
});

Deno.test("with the agent dead for months, the schedule repeats and a pause does not", () => {
  const zone = parsePosixRule("IST-5:30"), now = Date.parse("2027-01-04T12:00Z") / 1000;
  const periods = [{ days: [0, 4, 6], from: 1260, to: 1860 }];
  const terms = {
    periods,
    week: weekOf(periods),
    pauses: [{ paused: true, until: now + 30 * DAY }],
  };
  const { timeline } = forecast(terms, { now, trustedFrom: now, zone });
  for (let time = now; time < now + 100 * DAY; time += 1800) {
    assert.equal(accessAt(timeline, time), plainly(terms, zone, time).access);
  }
});

Deno.test("an unset clock allows nothing that any later time would forbid", () => {
  const random = new Random();
  for (let round = 0; round < rounds(60); round++) {
    const { terms, now, zone } = generate(random);
    const { report, timeline } = forecast(terms, { now, trustedFrom: now + 570, zone });
    assert.equal(report.access, timeline.unsetClock);
    const later = Array.from({ length: 3 * 1440 }, (_, i) => plainly(terms, zone, now + 300 * i));
    if (later.some(({ access }) => access === "none")) assert.equal(report.access, "none");
    if (report.access === "none" && report.until !== null) assert(report.until >= now + 570);
  }
});
