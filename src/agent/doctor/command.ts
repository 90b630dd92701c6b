/** The command `doctor`. The checks are loaded only when it runs. @module */
import { boolean, optional, text } from "../../base/values.ts";
import { defineCommand } from "../../manager/command.ts";
import type { Router } from "./router.ts";

export const doctorCommand = defineCommand({
  name: "doctor",
  access: "read",
  args: {
    who: optional("A device, to check its way to the Internet. Default: the router.", text()),
    plain: optional("Word a device's fixes for the page in LuCI.", boolean()),
  },
  run: async (router: Router, { who, plain }) =>
    (await import("./examine.ts")).examine(router, who, plain),
});
