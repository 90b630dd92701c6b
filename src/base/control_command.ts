/** A command of the control socket, which speaks the protocol of `ovs-appctl`. @module */

export interface ControlCommand {
  readonly name: string;
  /** The arguments as `list-commands` shows them. */
  readonly usage: string;
  readonly minArgs: number;
  readonly maxArgs: number;
  /** Returns the reply. The message of what it throws is the error reply. */
  run(args: string[]): string | Promise<string>;
}

/** A command that takes the arguments that `usage` shows: `NAME`, `[OPTIONAL]` or `[MANY...]`. */
export function command(
  name: string,
  usage: string,
  run: (args: string[]) => string | void | Promise<string | void>,
): ControlCommand {
  const words = usage.match(/\S+/g) ?? [];
  return {
    name,
    usage,
    minArgs: words.filter((word) => !word.startsWith("[")).length,
    maxArgs: usage.includes("...") ? Infinity : words.length,
    run: async (args) => await run(args) ?? "",
  };
}
