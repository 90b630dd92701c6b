import type { VNode } from "preact";
import { ROLLBACK_REASONS } from "../../../src/features/checkpoint/reports.ts";
import type { Status } from "../../agent/commands.ts";
import { linkTo } from "../../route.ts";
import { count, formatDuration } from "../../text/amounts.ts";
import { sentence } from "../../text/words.ts";
import { Hint } from "../../widgets/layout.tsx";

export function Health({ status }: { readonly status: Status }): VNode {
  const { healthy, problems, version, uptimeSeconds } = status;
  const rollback = status.checkpoint?.lastRollback;
  return (
    <section class={`ovs-health ovs-${healthy ? "good" : "warning"}`} aria-label="Health">
      <h3>{healthy ? "All is well" : count(problems.length, "problem")}</h3>
      {!healthy && <ul>{problems.map((text) => <li key={text}>{sentence(text)}</li>)}</ul>}
      {Boolean(status.flows?.refusedRules) && (
        <p>
          <a href={linkTo("rules")}>See which rules are not in force, and why</a>
        </p>
      )}
      {rollback && (
        <p>
          A change was undone {formatDuration(rollback.secondsAgo)} ago:{" "}
          {ROLLBACK_REASONS[rollback.cause]}.
        </p>
      )}
      <Hint>ovsagent {version} has been running for {formatDuration(uptimeSeconds)}.</Hint>
    </section>
  );
}
