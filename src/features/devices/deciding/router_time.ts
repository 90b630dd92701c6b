/** What the system says about the time. Tests play their own. @module */
import { thisBoot } from "../../../base/boot.ts";
import { exists } from "../../../base/files.ts";
import { libc } from "../../../base/libc.ts";
import { readTimeZone, type TimeZone } from "../../../base/time_zone.ts";

export interface RouterTime {
  dateMs(): number;
  uptimeMs(): number;
  bootId(): string;
  zone(): TimeZone;
  /** False on OpenWrt until NTP has answered. Most routers have no clock that runs without power. */
  isSet(): boolean;
}

/** OpenWrt's dnsmasq creates this file when sysntpd first reports a stratum. */
const NTP_MARK = "/var/state/dnsmasqsec";
/** The size of `struct timex`, and the place of its `status`, in 32-bit words. */
const [TIMEX_WORDS, TIMEX_STATUS] = [52, 10];
const STA_PLL = 0x01;
const STA_UNSYNC = 0x40;

export const systemTime: RouterTime = {
  dateMs: () => Date.now(),
  uptimeMs: thisBoot.uptimeMs,
  bootId: thisBoot.id,
  zone: () => readTimeZone() ?? { offsetAt: () => 0 },
  isSet: () => !exists("/etc/openwrt_release") || exists(NTP_MARK) || isDisciplined(),
};

/**
 * Whether an NTP client has steered the kernel's clock since the boot. Busybox's turns STA_PLL on,
 * and lets STA_UNSYNC come back. Chrony only clears STA_UNSYNC.
 */
function isDisciplined(): boolean {
  const timex = new Int32Array(TIMEX_WORDS);
  if (libc.adjtimex(new Uint8Array(timex.buffer)) < 0) return false;
  return (timex[TIMEX_STATUS] & (STA_PLL | STA_UNSYNC)) !== STA_UNSYNC;
}
