/** Warnings about the router's clock, which schedules follow. @module */
import type { VNode } from "preact";
import { CLOCK_NOTES } from "../../src/features/devices/status.ts";
import { useQuery } from "../agent/hooks.ts";
import type { RouterClock } from "../text/router_clock.ts";

/** It explains why devices are blocked just after a boot. A clock that stays unset is a problem. */
export function NtpBanner(): VNode | null {
  if (useQuery("status", { plain: true }).result?.devices?.clock !== "waiting") return null;
  return <p class="alert-message warning">{CLOCK_NOTES.waiting}.</p>;
}

/** Many routers are left in UTC, and a bedtime would then start at the wrong hour. */
export function ClockWarning({ clock }: { readonly clock: RouterClock }): VNode | null {
  if (!clock.differsFromBrowser) return null;
  return (
    <p class="alert-message warning">
      The router's clock says{" "}
      {clock.timeOfDay(clock.now)}, which differs from yours. Schedules and the times on this page
      follow it. Set its time zone under System → System.
    </p>
  );
}
