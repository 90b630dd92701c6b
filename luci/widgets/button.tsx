import type { ComponentChildren, VNode } from "preact";
import { useAgent } from "../agent/hooks.ts";

interface Props {
  /** LuCI's name for the colour. */
  readonly kind?: "action" | "positive" | "negative" | "neutral";
  readonly isFilled?: boolean;
  /** It changes nothing on the router, so a read-only login may press it. */
  readonly isHarmless?: boolean;
  readonly isBusy?: boolean;
  /** Its name for a screen reader, where the text does not say what it acts on. */
  readonly label?: string;
  /** Without this, it submits its form. */
  readonly onClick?: () => void;
  readonly children: ComponentChildren;
}

export function Button(
  { kind = "neutral", isFilled, isHarmless, isBusy, label, onClick, children }: Props,
): VNode {
  const { canWrite } = useAgent().host;
  return (
    <button
      type={onClick === undefined ? "submit" : "button"}
      class={`btn cbi-button cbi-button-${kind}${isFilled ? " important" : ""}`}
      disabled={!canWrite && !isHarmless}
      aria-busy={isBusy}
      aria-label={label}
      title={label}
      onClick={onClick}
    >
      {children}
    </button>
  );
}
