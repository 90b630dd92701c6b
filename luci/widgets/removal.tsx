import type { ComponentChildren, VNode } from "preact";
import { useAction } from "../agent/hooks.ts";
import { Button } from "./button.tsx";
import { Outcome } from "./form.tsx";
import { Fold } from "./layout.tsx";

interface Props {
  readonly who: string;
  readonly verb: string;
  readonly onDone?: () => void;
  /** Says what will be lost. */
  readonly children: ComponentChildren;
}

/** Runs `forget`. It cannot be undone, so it takes two steps. */
export function Removal({ who, verb, onDone, children }: Props): VNode {
  const action = useAction();
  const remove = async () => await action.change("forget", { who }) && onDone?.();
  return (
    <Fold summary={`${verb}…`}>
      <p>{children}</p>
      <Button
        kind="negative"
        isBusy={action.isBusy}
        onClick={remove}
      >
        {verb}
      </Button>
      <Outcome progress={action} />
    </Fold>
  );
}
