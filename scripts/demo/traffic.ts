/** `traffic.ts ADDRESS` serves downloads. `traffic.ts ADDRESS RATE` keeps fetching them. @module */
import { exitWithParent } from "./child.ts";

const PORT = 8080;
const STEP_MS = 250;

exitWithParent();
const [hostname, rate] = Deno.args;
if (rate === undefined) {
  Deno.serve({ hostname, port: PORT, onListen() {} }, (request) => {
    const bytes = Number(new URL(request.url).pathname.slice(1));
    return new Response(new Uint8Array(bytes));
  });
} else {
  // A proxy in the environment cannot be reached from the namespace.
  Deno.env.set("NO_PROXY", "*");
  const periodMs = 5000 + 10_000 * Math.random();
  setInterval(() => {
    const level = 0.55 + 0.35 * Math.sin(Date.now() / periodMs) + 0.1 * Math.random();
    const bytes = Math.round(level * Number(rate) * STEP_MS / 1000);
    // While the device is paused, each of these times out.
    fetch(`http://${hostname}:${PORT}/${bytes}`, { signal: AbortSignal.timeout(4 * STEP_MS) })
      .then((response) => response.bytes()).catch(() => {});
  }, STEP_MS);
}
