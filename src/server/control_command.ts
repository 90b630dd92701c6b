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
