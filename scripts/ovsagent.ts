/** `deno task ovsagent ARGS` @module */
import { execFromCheckout } from "./build/checkout.ts";
import { runTask } from "./build/task.ts";

await runTask("ovsagent", () => execFromCheckout(Deno.args));
