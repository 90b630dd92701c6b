/** `deno task start [ARGS]` @module */
import { print } from "../src/base/output.ts";
import { execFromCheckout } from "./build/checkout.ts";
import { runTask } from "./build/task.ts";

// Someone who came through npx may have no `deno` of their own.
const deno = Deno.env.get("npm_command") === "exec" ? `npx -y deno@${Deno.version.deno}` : "deno";

const NEXT_STEPS = `Starting ovsagent; Ctrl-C stops it. In another terminal, try:
  ${deno} task ovsagent status
  ${deno} task ovsagent ovsh i WAN_Config enable:=true priority:=10 type:=dhcp os_persist:=true
  ${deno} task ovsagent psm list

`;

await runTask("start", () => {
  if (Deno.args.length === 0) print(NEXT_STEPS);
  execFromCheckout(["serve", ...Deno.args]);
});
