import assert from "node:assert/strict";
import { parseDuration } from "../../src/features/devices/cli/duration.ts";
import {
  formatPeriod,
  parsePeriod,
  ScheduleError,
} from "../../src/features/devices/deciding/schedule.ts";
import { spansOf, weekOf } from "../../src/features/devices/deciding/week.ts";

const AS_TYPED = {
  "21:00-07:00": [
    "21:00-07:00",
    "9pm-7am",
    "9 PM – 7 AM",
    "9:00\u202fp.m. to 7:00\u202fa.m.",
    "21.00-7.00",
    "2100-0700",
    "21h-7h",
    "21h00—07h00",
    "21-7",
    "9pm-7",
    "9-7am",
    "9pm-07:00",
    "21:00:00-07:00:00",
    "daily 9pm-7am",
    "every night 9pm-7am",
    "9pm-7am nightly",
    "every day from 9pm until 7am",
    "mon-sun 21:00-07:00",
  ],
  "mon-fri 21:00-07:00": [
    "Mon-Fri 21.00-7:00",
    "Monday–Friday: 9pm–7am",
    "weekdays 9pm-7am",
    "every weekday 9pm-7am",
    "on weekdays from 9pm to 7am",
    "Mo, Tu, We, Th, Fr 21:00-07:00",
    "mon tues weds thurs fri 21:00-07:00",
    "Mon. to Fri., 21:00-07:00",
    "9pm-7am on weekdays",
    "21:00-07:00 mon-fri",
  ],
  "sun-thu 21:00-07:00": ["sun-thu 21:00-07:00", "Sunday through Thursday 9pm-7am"],
  "sat,sun 22:30-08:00": [
    "Saturdays and Sundays 10.30pm-8am",
    "weekend 22:30-8",
    "sun/sat 2230-800",
  ],
  "wed,fri-mon 09:00-17:00": ["fri-mon,wed 9-5pm", "wed & fri-mon 9am-5:00", "wed,fri-mon 9-17"],
  "21:00-23:00": ["9-11pm", "9pm-11"],
  "11:00-13:00": ["11-1pm"],
  "09:00-07:00": ["9:00-7:00"],
  "22:00-24:00": ["22:00-24:00", "22:00-00:00", "10pm-midnight", "10pm-12am", "10pm-12"],
  "00:00-12:00": ["midnight-noon", "12am-12pm", "0-12"],
  "00:30-12:30": ["12:30am-12:30pm"],
  "fri 24:00-02:00": ["fri 24:00-2:00"],
  "sun 00:00-24:00": ["sun all day", "Sun 0:00-24:00"],
};

Deno.test("a schedule is read as people type it, and its stored form reads the same", () => {
  for (const [stored, forms] of Object.entries(AS_TYPED)) {
    for (const typed of forms) {
      assert.equal(formatPeriod(parsePeriod(typed)), stored, typed);
      assert.deepEqual(parsePeriod(stored), parsePeriod(typed), typed);
    }
  }
});

Deno.test("a bad schedule is refused with its column and the forms that work", () => {
  const faults = [
    ["bedtime", 1, /expected a day/],
    ["mon-fry 21:00-07:00", 5, /expected a day/],
    ["t 21:00-07:00", 1, /expected a day/],
    ["mon-fri", 8, /expected a time/],
    ["21:00", 6, /expected a dash/],
    ["21:00-", 7, /expected a time/],
    ["25:00-07:00", 1, /no such time/],
    ["21:00-07:60", 7, /no such time/],
    ["21:00-24:30", 7, /no such time/],
    ["21pm-7am", 1, /no such time/],
    ["21:0-07:00", 1, /expected a time/],
    ["sun 9-7", 5, /am or pm/],
    ["07:00-07:00", 1, /00:00-24:00/],
    ["9pm-7xm", 6, /expected a day/],
    ["08:00-12:00 13:00-17:00", 13, /one range/],
    ["mon 21:00-07:00 tue", 17, /should end/],
  ];
  for (const [typed, column, cause] of faults) {
    assert.throws(() => parsePeriod(typed), (error) => {
      assert(error instanceof ScheduleError, typed);
      assert.match(error.message, new RegExp(`^at column ${column}, .*9pm-7am, sun-thu`), typed);
      assert.match(error.message, cause, typed);
      return true;
    }, typed);
  }
});

Deno.test("a day names the start, so Sunday's night runs into Monday", () => {
  const week = weekOf(["sun 21:00-07:00", "mon 06:00-08:00"].map(parsePeriod));
  assert.deepEqual(spansOf(week), [{ day: 0, from: 0, to: 480 }, { day: 6, from: 1260, to: 1440 }]);
});

Deno.test("--for takes a number with its unit", () => {
  const seconds = { "45s": 45, "90m": 5400, "1h30m": 5400, "1.5h": 5400, "2 days": 172_800 };
  for (const [typed, wanted] of Object.entries(seconds)) assert.equal(parseDuration(typed), wanted);
  for (const typed of ["", "30", "m", "-5m", "1h30", "2 months", "0s", "400d"]) {
    assert.throws(() => parseDuration(typed), { message: /^--for /, exitCode: 2 }, typed);
  }
});
