/** What the doctor reports, and how that is shown. @module */
import { withPlainAdvice } from "../plain_problems.ts";

export interface Finding {
  /** What was checked, such as `flash` or `controller`. Several findings may share a name. */
  readonly name: string;
  /** `skipped` is for what does not apply here, or cannot be checked. */
  readonly result: "ok" | "warning" | "failed" | "skipped";
  /** What was found, and then `Fix:` with what to do. It contains no secret. */
  readonly text: string;
}

/** What a check returns. Its `text` is without the fix. */
export interface Verdict extends Omit<Finding, "name"> {
  readonly fix?: string;
  /** The fix for a reader of the page, if `fix` needs a command line. */
  readonly plainFix?: string;
}

const BEFORE_FIX = " Fix: ";

export function ok(text: string): Verdict {
  return { result: "ok", text: sentence(text) };
}

export function skipped(text: string): Verdict {
  return { result: "skipped", text: sentence(text) };
}

export function warning(text: string, fix: string, plainFix = fix): Verdict {
  return { result: "warning", text: sentence(text), fix, plainFix };
}

export function failed(text: string, fix: string, plainFix = fix): Verdict {
  return { ...warning(text, fix, plainFix), result: "failed" };
}

export function findingOf(name: string, verdict: Verdict, isPlain = false): Finding {
  const { result, [isPlain ? "plainFix" : "fix"]: fix } = verdict;
  const text = isPlain ? sentence(withPlainAdvice(verdict.text)) : verdict.text;
  return { name, result, text: fix === undefined ? text : text + BEFORE_FIX + sentence(fix) };
}

/** Returns the faults, or else one `ok`. */
export function faultsOr(
  faults: readonly (Verdict | false | undefined)[],
  text: string,
): Verdict[] {
  const found = faults.filter((fault) => typeof fault === "object");
  return found.length > 0 ? found : [ok(text)];
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function sentence(text: string): string {
  return /[.?]$/.test(text) ? text : `${text}.`;
}

export function hasFailed(findings: readonly Finding[]): boolean {
  return findings.some(({ result }) => result === "failed");
}

export function renderFindings(findings: readonly Finding[]): string[] {
  const width = Math.max(...findings.map(({ name }) => name.length));
  const lines = findings.flatMap(({ name, result, text }) => {
    const label = `${(result === "failed" ? "FAILED" : result).padEnd(8)} ${name.padEnd(width)}  `;
    const at = result === "ok" ? -1 : text.lastIndexOf(BEFORE_FIX);
    if (at < 0) return [label + text];
    return [label + text.slice(0, at), " ".repeat(label.length) + text.slice(at + 1)];
  });
  const count = (result: Finding["result"]) => findings.filter((it) => it.result === result).length;
  const [failures, warnings] = [count("failed"), count("warning")];
  const summary = failures + warnings === 0
    ? "Nothing is wrong."
    : `${failures} failed, ${warnings} ${warnings === 1 ? "warning" : "warnings"}.`;
  return [...lines, "", summary];
}
