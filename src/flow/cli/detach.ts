/** `flow detach`. It is the way back in, so it needs no agent and no sound configuration. @module */
import { sleep, systemClock } from "../../base/clock.ts";
import { messageOf, UserError } from "../../base/errors.ts";
import { ENOSYS } from "../../base/linux.ts";
import { callControl } from "../../client/control.ts";
import { detachEverywhere } from "../kernel/attachments.ts";
import { hasCode } from "../kernel/bpf.ts";
import { isOurProgram } from "../kernel/program_name.ts";

/** An agent that is stuck takes the request when it wakes. */
const PATIENCE_MS = 5000;

/** Gives the interfaces that had rules. */
export async function detach(controlSocket: () => string): Promise<string[]> {
  // A running agent must hear of it, or it would put the rules back.
  const told = await Promise.race([tellAgent(controlSocket), sleep(systemClock, PATIENCE_MS)]);
  try {
    return told ?? detachEverywhere(isOurProgram);
  } catch (cause) {
    if (hasCode(cause, ENOSYS)) return [];
    throw new UserError(`cannot take the rules off: ${messageOf(cause)}`, 1, { cause });
  }
}

/** Undefined if no agent with a kernel bridge answers. */
async function tellAgent(controlSocket: () => string): Promise<string[] | undefined> {
  try {
    return JSON.parse(await callControl(controlSocket(), "flow/detach")) ?? undefined;
  } catch {
    return undefined;
  }
}
