/** The devices' part of `ovsagent status`. @module */

export type DevicesStatus = {
  readonly devices: number;
  readonly online: number;
  /** Those in the group `new`. */
  readonly new: number;
  /** Those whose access is not `full`. */
  readonly restricted: number;
  /** `waiting` for NTP, `unset` once that has taken too long, and `fine` if it is set or no row needs it. */
  readonly clock: "waiting" | "unset" | "fine";
  /** Why the kernel does not enforce the devices' access. Absent while it does. */
  readonly not_in_force?: string;
};

export const CLOCK_NOTES = {
  waiting: "NTP has not set the clock yet, so every device with a schedule is blocked, " +
    "for ten minutes after the boot at most",
  unset: "NTP has not set the clock, so schedules may follow the wrong time",
};

export function renderDevicesStatus(status: DevicesStatus): string[] {
  const { devices, online, restricted, clock, not_in_force } = status;
  return [
    `${online} of ${devices} online, ${status.new} new, ${restricted} without full access`,
    ...not_in_force === undefined ? [] : [`access is not in force: ${not_in_force}`],
    ...clock === "waiting" ? [CLOCK_NOTES.waiting] : [],
  ];
}

export const WHY_OFF = 'the configuration has no "devices" key; add "devices": {} and ' +
  '"bridges": { "br-lan": { "kernel": true } } to it, and restart the agent';
