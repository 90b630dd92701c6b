import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { GroupReport } from "../../../src/features/devices/reports.ts";
import { AccessButtons } from "../../access/buttons.tsx";
import { Schedule } from "../../access/schedule.tsx";
import { AccessState, awaitsApproval, mustStayNew } from "../../access/state.tsx";
import type { Device } from "../../agent/commands.ts";
import { useAction, useQuery } from "../../agent/hooks.ts";
import { ClockWarning } from "../../banners/clock.tsx";
import { linkTo } from "../../route.ts";
import { formatBytes } from "../../text/amounts.ts";
import { type RouterClock, useRouterClock } from "../../text/router_clock.ts";
import { nameOf } from "../../text/words.ts";
import { Charts, Rates } from "../../widgets/chart.tsx";
import { Outcome } from "../../widgets/form.tsx";
import { Facts, Hint, Loaded, Section } from "../../widgets/layout.tsx";
import { FixedAddress, Forwards } from "./addressing.tsx";
import { Doctor } from "./doctor.tsx";
import { describeLink } from "./link.ts";
import { Settings } from "./settings.tsx";

export function DeviceDetail({ mac }: { readonly mac: string }): VNode {
  const groups = useQuery("groups", {}).result ?? [];
  const clock = useRouterClock();
  return (
    <>
      <a class="ovs-back" href={linkTo("devices")}>← All devices</a>
      <Loaded answer={useQuery("device", { who: mac })}>
        {(device) => <Detail {...{ device, groups, clock }} />}
      </Loaded>
    </>
  );
}

interface Props {
  readonly device: Device;
  readonly groups: readonly GroupReport[];
  readonly clock: RouterClock;
}

function Detail({ device, groups, clock }: Props): VNode {
  const { mac: who, group, week } = device;
  const isWaiting = awaitsApproval(device, groups);
  const staysNew = mustStayNew(device, groups);
  const schedule = device.config?.schedule ?? [];
  return (
    <>
      <Heading {...{ device, isWaiting, clock }} />
      <Section title="Traffic">
        <p class="ovs-now">
          <Rates of={device} />
        </p>
        <Charts traffic={device} clock={clock} />
      </Section>
      <div class="ovs-columns">
        <Section title="Settings">
          <Settings {...{ device, groups, staysNew }} />
        </Section>
        <Section title="Schedule">
          <ClockWarning clock={clock} />
          {schedule.length === 0 && week.length > 0 && (
            <Hint>From the group {group}. A time that you add here replaces all of these.</Hint>
          )}
          <Schedule group={staysNew ? group : undefined} {...{ who, schedule, week, clock }} />
        </Section>
        <Section title="Fixed address">
          <FixedAddress device={device} />
        </Section>
        <Section title="Port forwards">
          <Forwards device={device} />
        </Section>
        <Section title="Details">
          <Details {...{ device, clock }} />
        </Section>
        <Section title="Its way to the Internet">
          <Doctor who={who} />
        </Section>
      </div>
    </>
  );
}

function Heading(
  { device, isWaiting, clock }: Omit<Props, "groups"> & { isWaiting: boolean },
): VNode {
  const action = useAction();
  const heading = useRef<HTMLHeadingElement>(null);
  // The link that was followed is gone, so the keyboard and the screen reader go on from here.
  useLayoutEffect(() => {
    scrollTo(0, 0);
    heading.current?.focus({ preventScroll: true });
  }, []);
  const name = nameOf(device);
  return (
    <div class="ovs-heading">
      <div>
        <h3 ref={heading} tabIndex={-1}>{name}</h3>
        <p class="ovs-link ovs-muted">{describeLink(device, clock)}</p>
        <AccessState now={device} {...{ isWaiting, clock }} />
      </div>
      <AccessButtons who={device.mac} now={device} {...{ name, isWaiting, action }} />
      <Outcome progress={action} />
    </div>
  );
}

function Details({ device, clock }: Omit<Props, "groups">): VNode {
  const { mac, hostname, ipv4, ipv6, lease, random_mac } = device;
  const lines = (texts: readonly string[]) =>
    texts.length > 0 && texts.map((text) => <div key={text}>{text}</div>);
  const facts = {
    "Host name": hostname,
    IPv4: lines(ipv4),
    IPv6: lines(ipv6),
    MAC: mac,
    Lease: lease && (lease.expires === 0 ? "for ever" : `until ${clock.describe(lease.expires)}`),
    Total: `${formatBytes(device.down_bytes)} down, ${formatBytes(device.up_bytes)} up`,
  };
  return (
    <>
      <Facts facts={facts} />
      {random_mac && (
        <Hint>
          Its MAC address is a private one. If the device changes it, it comes back as a new device,
          without these settings.
        </Hint>
      )}
    </>
  );
}
