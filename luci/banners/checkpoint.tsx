import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useAction, useQuery } from "../agent/hooks.ts";
import { formatDuration } from "../text/amounts.ts";
import { Button } from "../widgets/button.tsx";
import { Outcome } from "../widgets/form.tsx";

/** An unconfirmed change. It is on every tab, since whatever is changed now shares its fate. */
export function CheckpointBanner(): VNode {
  const { result, arrivedMs = 0 } = useQuery("status", { plain: true });
  const action = useAction();
  const open = result?.checkpoint?.open;
  if (!open) return <Outcome progress={action} />;
  const { remote, secondsLeft } = open;
  return (
    <section class="alert-message warning ovs-banner" aria-label="Unconfirmed change">
      <p>
        <strong>{remote === null ? "A change" : `A change by ${remote}`} is not confirmed.</strong>
        {" "}
        {secondsLeft === null ? "It has not taken effect yet." : (
          <>
            It will be undone in <Countdown endMs={arrivedMs + 1000 * secondsLeft} />, unless{" "}
            {remote !== null && "that controller answers or "}
            you keep it. So will anything that you change before then.
          </>
        )}
      </p>
      <div class="ovs-buttons">
        <Button kind="positive" isFilled onClick={() => action.change("confirm", {})}>Keep</Button>
        <Button kind="negative" isFilled onClick={() => action.change("rollback", {})}>
          Undo now
        </Button>
      </div>
      <Outcome progress={action} />
    </section>
  );
}

function Countdown({ endMs }: { readonly endMs: number }): VNode {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(performance.now()), 500);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.max(0, Math.ceil((endMs - performance.now()) / 1000));
  return <strong role="timer">{formatDuration(seconds)}</strong>;
}
