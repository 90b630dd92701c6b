/** The router's connections: to the Internet, and to its controllers. @module */
import type { VNode } from "preact";
import type { WanStatus } from "../../../src/features/wan/status.ts";
import type { RemoteStatus } from "../../../src/server/remotes/status_text.ts";
import { formatDuration } from "../../text/amounts.ts";
import { sentence } from "../../text/words.ts";
import { Facts, Hint, Section, State, type Tone } from "../../widgets/layout.tsx";

export function Wan({ wan }: { readonly wan: WanStatus | undefined }): VNode {
  return (
    <Section title="Internet (WAN)">
      {wan === undefined
        ? <Hint>The router's own settings run it: see Network → Interfaces.</Hint>
        : <WanFacts wan={wan} />}
    </Section>
  );
}

function WanFacts({ wan }: { readonly wan: WanStatus }): VNode {
  const { state, link, device, retrySeconds } = wan;
  const own = link === null ? "Not connected" : "Connected, with the router's own settings";
  const states: Record<WanStatus["state"], [Tone, string]> = {
    up: ["good", "Connected"],
    trying: ["warning", "Connecting"],
    failed: [link === null ? "bad" : "warning", own],
    unused: [link === null ? "bad" : "good", own],
    unknown: ["warning", "Waiting for the router's network service"],
  };
  const [tone, text] = states[state];
  const facts = {
    State: <State tone={tone}>{text}</State>,
    "Next try": retrySeconds !== null && `in ${formatDuration(retrySeconds)}`,
    Port: device,
    Address: link?.ip,
    Gateway: link?.gateway,
    DNS: link?.dns.join(", "),
  };
  return <Facts facts={facts} />;
}

const REMOTE_STATES: Record<RemoteStatus["state"], [Tone, string]> = {
  ACTIVE: ["good", "Connected"],
  IDLE: ["good", "Connected"],
  CONNECTING: ["warning", "Connecting"],
  BACKOFF: ["bad", "Not connected"],
  LISTENING: ["good", "Listening"],
  REFUSED: ["bad", "Not usable"],
};

export function Controllers({ remotes }: { readonly remotes: readonly RemoteStatus[] }): VNode {
  return (
    <Section title="Controllers">
      {remotes.length === 0 && <Hint>None. No remote service manages this router.</Hint>}
      <ul class="ovs-list">
        {remotes.map(({ target, state, connections, lastError }, index) => (
          <li key={index}>
            <div>
              <State tone={REMOTE_STATES[state][0]}>{REMOTE_STATES[state][1]}</State> {target}
              {state === "LISTENING" && `, ${connections} connected`}
              {lastError && <Hint>{sentence(lastError)}</Hint>}
            </div>
          </li>
        ))}
      </ul>
    </Section>
  );
}
