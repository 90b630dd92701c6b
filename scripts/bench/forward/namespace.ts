/** Network namespaces without names, which vanish with this process however it ends. @module */
import { libc } from "../../../src/base/libc.ts";
import { encodeUtf8 } from "../../../src/base/text.ts";
import { checked, CLOEXEC } from "../../../src/base/linux.ts";
import { UserError } from "../../../src/base/errors.ts";
import { runTool, spawnTool } from "../../build/task.ts";

const CLONE_NEWNET = 0x40000000;
const { open, setns } = Deno.dlopen("libc.so.6", {
  open: { parameters: ["buffer", "i32"], result: "i32" },
  setns: { parameters: ["i32", "i32"], result: "i32" },
}).symbols;

export class Namespace {
  private constructor(private readonly holder: Deno.ChildProcess) {}

  /** With `ipv6` off, as by default, interfaces send nothing by themselves. */
  static async create({ ipv6 = false } = {}): Promise<Namespace> {
    const script = `echo ${
      Number(!ipv6)
    } > /proc/sys/net/ipv6/conf/default/disable_ipv6; echo; cat`;
    const holder = spawnTool(["unshare", "--net", "sh", "-c", script], {
      stdin: "piped",
      stdout: "piped",
    });
    const reader = holder.stdout.getReader();
    const { done } = await reader.read();
    await reader.cancel();
    if (done) throw new UserError("cannot make a network namespace; that needs root");
    return new Namespace(holder);
  }

  get pid(): number {
    return this.holder.pid;
  }

  /** The command line that runs `command` in this namespace. */
  wrap(...command: string[]): string[] {
    return ["nsenter", `--net=/proc/${this.pid}/ns/net`, ...command];
  }

  /** Each argument is one command of `ip`. */
  async ip(...commands: string[]): Promise<void> {
    for (const command of commands) await runTool(this.wrap("ip", ...command.split(" ")));
  }

  /** Joins `name` here to `eth0` in `host` by a veth pair, and brings both up. */
  async plug(name: string, host: Namespace, ...addresses: string[]): Promise<void> {
    await this.ip(`link add name ${name} up type veth peer name eth0 netns ${host.pid}`);
    const assign = (it: string) => `address add ${it} dev eth0${it.includes(":") ? " nodad" : ""}`;
    await host.ip("link set dev eth0 up", ...addresses.map(assign));
  }

  receivedPackets(device: string): number {
    return this.#received(device)[1];
  }

  receivedBytes(device: string): number {
    return this.#received(device)[0];
  }

  #received(device: string): number[] {
    const table = Deno.readTextFileSync(`/proc/${this.pid}/net/dev`);
    return new RegExp(`\\b${device}: *(\\d+) +(\\d+)`).exec(table)!.slice(1).map(Number);
  }

  /** Runs `action` with this thread in the namespace. Sockets that it opens stay in it. */
  enter<T>(action: () => T): T {
    const [home, here] = ["thread-self", this.pid].map((owner) =>
      checked("open", open(new Uint8Array(encodeUtf8(`/proc/${owner}/ns/net\0`)), CLOEXEC))
    );
    try {
      checked("setns", setns(here, CLONE_NEWNET));
      return action();
    } finally {
      checked("setns", setns(home, CLONE_NEWNET));
      for (const fd of [home, here]) libc.close(fd);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.holder.stdin.close();
    await this.holder.status;
  }
}
