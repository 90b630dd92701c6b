// ovsagent, except that SIGUSR2 makes each Worker throw on its next message.
import { dispatch } from "../../src/cli/dispatch.ts";
import { spyOnWorkers } from "./harness.ts";

const spy = spyOnWorkers();
Deno.addSignalListener("SIGUSR2", () => {
  spy.workers.forEach(spy.crash);
  console.log("armed");
});
Deno.exit(await dispatch(Deno.args));
