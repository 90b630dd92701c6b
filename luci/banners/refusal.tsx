import type { VNode } from "preact";
import { WHY_OFF } from "../../src/features/devices/status.ts";
import type { Refusal } from "../agent/ubus.ts";
import { sentence } from "../text/words.ts";

/** Says why something cannot be shown. Devices are off after a first installation, which is no fault. */
export function RefusalBanner({ refusal: { message } }: { readonly refusal: Refusal }): VNode {
  if (message !== WHY_OFF) {
    return <p class="alert-message warning" role="alert">{sentence(message)}</p>;
  }
  return (
    <section class="ovs-health ovs-idle" aria-label="Devices are turned off">
      <h3>Devices are turned off</h3>
      <p>
        To see your devices and their traffic, and to pause them, log in to the router with SSH. Add
        or uncomment these two lines in <code>/etc/ovsagent.jsonc</code>:
      </p>
      <pre>{'"bridges": { "br-lan": { "kernel": true } },\n"devices": {},'}</pre>
      <p>
        Then run <code>/etc/init.d/ovsagent reload</code>. This page goes on by itself.
      </p>
    </section>
  );
}
