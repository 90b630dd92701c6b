/** Why a rule does not hold as written. @module */

/** Not an Error, whose stack trace would weigh more than the rule. */
export interface Fault {
  /** For the log: it holds none of the user's text. */
  readonly reason: string;
  readonly message: string;
}

const MAX_REMEMBERED = 64;
const recent = new Map<string, Fault>();

/** One object for equal faults, since one bad tag gives thousands of rules the same. */
export function sharedFault(reason: string, message = reason): Fault {
  const known = recent.get(message);
  if (known !== undefined) return known;
  if (recent.size === MAX_REMEMBERED) recent.clear();
  const fault = { reason, message };
  recent.set(message, fault);
  return fault;
}
