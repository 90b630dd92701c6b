/** Starts the Chromium that is on PATH, for the page's tests and its benchmark. @module */
import type { Browser, BrowserContextOptions } from "playwright-core";
import { missingPackage, runTool } from "../build/task.ts";

/** Plain HTTP to a name is not a secure context, as with a router. 127.0.0.1 would be one. */
export const ROUTER_NAME = "router.test";

/** LuCI's themes go by the size of the screen, and not by that of the window. */
export const SCREENS = {
  desktop: { viewport: { width: 1100, height: 800 } },
  phone: {
    viewport: { width: 360, height: 740 },
    screen: { width: 360, height: 740 },
    isMobile: true,
    hasTouch: true,
  },
} satisfies Record<string, BrowserContextOptions>;

export async function launchBrowser(): Promise<Browser> {
  const path = await runTool(["sh", "-c", "command -v chromium"]).catch(() => {
    throw missingPackage("Chromium", "chromium");
  });
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    // No other name resolves, so the browser cannot reach anything else.
    `--host-resolver-rules=MAP ${ROUTER_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  ];
  // Playwright needs `Buffer` as it loads, and src/base/digest.ts hides that while it does.
  const { chromium } = await import("playwright-core");
  return await chromium.launch({ executablePath: path.trim(), args });
}
