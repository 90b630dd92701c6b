import type { VNode } from "preact";
import type { Outage } from "../agent/ubus.ts";
import { Button } from "../widgets/button.tsx";

const KEEPS_TRYING = "This page keeps trying, and keeps what you have typed.";

const TEXTS: Record<Outage["kind"], [headline: string, advice: string]> = {
  stopped: ["ovsagent is not running.", `Start it under System → Startup. ${KEEPS_TRYING}`],
  silent: ["ovsagent does not answer.", KEEPS_TRYING],
  unreachable: ["The router does not answer.", `Check your connection to it. ${KEEPS_TRYING}`],
  expired: ["Your login has expired.", "What you have typed is kept."],
};

/** Says why the page is out of date. */
export function OutageBanner({ kind }: { readonly kind: Outage["kind"] }): VNode {
  const [headline, advice] = TEXTS[kind];
  return (
    <div class="alert-message warning ovs-banner ovs-outage" role="alert">
      <p>
        <strong>{headline}</strong> {advice}
      </p>
      {kind === "expired" && (
        // LuCI answers with its login form, and then returns to this address.
        <Button isHarmless kind="action" isFilled onClick={() => location.reload()}>Log in</Button>
      )}
    </div>
  );
}
