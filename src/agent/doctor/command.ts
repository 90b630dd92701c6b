/** The command `doctor`. The checks are loaded only when it runs. @module */
import { optional, text } from "../../base/values.ts";
import { defineCommand } from "../../manager/command.ts";
import type { Router } from "./router.ts";

export const doctorCommand = defineCommand({
  name: "doctor",
  access: "read",
  args: {
    who: optional("A device, to check its way to the Internet. Default: the router.", text()),
  },
  run: async (router: Router, { who }) => (await import("./examine.ts")).examine(router, who),
});
