/** Forms whose refusals appear beside the field that they are about. @module */
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { type Progress, useAgent } from "../agent/hooks.ts";
import { sentence } from "../text/words.ts";
import type { Draft } from "./draft.ts";

interface FormProps {
  readonly label: string;
  /** It changes nothing on the router, so a read-only login may fill it in. */
  readonly isHarmless?: boolean;
  readonly onSubmit: () => void;
  readonly children: ComponentChildren;
}

export function Form({ label, isHarmless, onSubmit, children }: FormProps): VNode {
  const { canWrite } = useAgent().host;
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <form aria-label={label} onSubmit={submit}>
      <fieldset class="ovs-fields" disabled={!canWrite && !isHarmless}>{children}</fieldset>
    </form>
  );
}

interface FieldProps {
  readonly label: string;
  readonly draft: Draft;
  /** The command's argument that it fills, and how that command went. */
  readonly argument?: string;
  readonly progress?: Progress;
  /** Values with their labels. They make it a drop-down list. */
  readonly choices?: readonly (readonly [string, string])[];
  readonly type?: "text" | "search" | "time";
  readonly inputMode?: "numeric";
  readonly placeholder?: string;
  readonly isRequired?: boolean;
  readonly width?: "narrow" | "wide" | "full";
}

export function Field(props: FieldProps): VNode {
  const { label, draft, argument, progress, choices, inputMode, placeholder, width } = props;
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const isRefused = argument !== undefined && progress?.refusal?.argument === argument;
  const refusal = isRefused ? progress.refusal : undefined;
  useLayoutEffect(() => {
    if (refusal !== undefined) box.current?.querySelector<HTMLElement>("input, select")?.focus();
  }, [refusal]);
  const shared = {
    id,
    value: draft.value,
    required: props.isRequired,
    class: isRefused ? "cbi-input-invalid" : undefined,
    "aria-invalid": isRefused,
    "aria-describedby": isRefused ? `${id}-refusal` : undefined,
    onInput: (event: { currentTarget: { value: string } }) => draft.set(event.currentTarget.value),
  };
  const typing = { inputMode, placeholder, autocomplete: "off", spellcheck: false };
  return (
    <div ref={box} class={`ovs-field ovs-${width ?? "normal"}`}>
      <label for={id}>{label}</label>
      {choices === undefined
        ? <input {...shared} {...typing} type={(props.type ?? "text") as "text"} />
        : (
          <select {...shared}>
            {choices.map(([value, text]) => <option key={value} value={value}>{text}</option>)}
          </select>
        )}
      {refusal && (
        <p id={`${id}-refusal`} class="ovs-refusal" role="alert">
          {/* The label names the field, so the argument's name is left out. */}
          {sentence(refusal.message.replace(`${argument} must`, "must"))}
        </p>
      )}
    </div>
  );
}

interface OutcomeProps {
  readonly progress: Progress;
  /** The arguments whose refusals a `Field` shows. */
  readonly fields?: readonly string[];
  /** What to say of a success, before its note. */
  readonly done?: string;
}

/** Shows a command's note, or a refusal that belongs to no field. */
export function Outcome({ progress, fields = [], done }: OutcomeProps): VNode | null {
  const { refusal, note, isDone } = progress;
  if (refusal !== undefined) {
    if (fields.includes(refusal.argument ?? "")) return null;
    return <p class="ovs-outcome ovs-refusal" role="alert">{sentence(refusal.message)}</p>;
  }
  const text = [isDone && done, note].filter(Boolean).join(" ");
  return text ? <p class="ovs-outcome ovs-note" role="status">{sentence(text)}</p> : null;
}
