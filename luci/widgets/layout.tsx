/** The small pieces that every tab is made of. @module */
import type { ComponentChildren, VNode } from "preact";
import { useId, useState } from "preact/hooks";
import type { Answer } from "../agent/agent.ts";
import { useAgent, useWatched } from "../agent/hooks.ts";
import { RefusalBanner } from "../banners/refusal.tsx";
import { Button } from "./button.tsx";

export type Tone = "good" | "warning" | "bad" | "idle";

type Children = { readonly children: ComponentChildren };

export function Section({ title, children }: Children & { readonly title: string }): VNode {
  const id = useId();
  return (
    <section class="cbi-section ovs-section" aria-labelledby={id}>
      <h3 id={id}>{title}</h3>
      {children}
    </section>
  );
}

/** A state in words, after a dot of its colour. */
export function State({ tone, children }: Children & { readonly tone: Tone }): VNode {
  return <span class={`ovs-state ovs-${tone}`}>{children}</span>;
}

export function Hint({ children }: Children): VNode {
  return <p class="ovs-hint">{children}</p>;
}

/** Names with their values. A fact without a value is left out. */
export function Facts({ facts }: { readonly facts: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="ovs-facts">
      {Object.entries(facts).filter(([, value]) => value).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface TableProps extends Children {
  readonly class: string;
  readonly label: string;
  readonly titles: readonly string[];
}

/** On a phone, page.css turns each row into a card. */
export function Table({ class: kind, label, titles, children }: TableProps): VNode {
  return (
    <table class={`table ovs-table ${kind}`} aria-label={label}>
      <thead>
        <tr class="tr table-titles">
          {titles.map((title) => <th key={title} class="th" scope="col">{title}</th>)}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

interface LoadedProps<Result> {
  readonly answer: Answer<Result>;
  readonly children: (result: Result) => ComponentChildren;
}

/** Shows a query's result, or why there is none. */
export function Loaded<Result>({ answer, children }: LoadedProps<Result>): VNode {
  const { result, refusal } = answer;
  const outage = useWatched(useAgent().outage);
  return (
    <>
      {refusal && <RefusalBanner refusal={refusal} />}
      {result === undefined ? !refusal && !outage && <Hint>Loading…</Hint> : children(result)}
    </>
  );
}

/** Returns the start of a long list, and a button that shows more of it. */
export function useFirst<T>(items: readonly T[], step: number): [readonly T[], VNode | null] {
  const [count, setCount] = useState(step);
  if (items.length <= count) return [items, null];
  const button = (
    <p>
      <Button isHarmless onClick={() => setCount(count + step)}>
        Show more ({items.length - count} left)
      </Button>
    </p>
  );
  return [items.slice(0, count), button];
}

interface FoldProps extends Children {
  readonly summary: string;
  readonly isOpenAtFirst?: boolean;
}

/** Keeps what is seldom needed out of the way until it is asked for. */
export function Fold({ summary, isOpenAtFirst = false, children }: FoldProps): VNode {
  const [isOpen, setOpen] = useState(isOpenAtFirst);
  return (
    <details
      class="ovs-fold"
      open={isOpen}
      onToggle={(event) => setOpen(event.currentTarget.open)}
    >
      <summary>{summary}</summary>
      {children}
    </details>
  );
}
