/** A stand-in for uhttpd and LuCI, on loopback. It serves the page's files as they are shipped. @module */
import { MENU_FILE, MENU_PATH, placePage } from "../build/page.ts";
import { scratchFolder } from "../build/task.ts";
import { type Login, Logins } from "./logins.ts";
import type { Ubusd } from "./stand_ins.ts";
import { type Dialect, UbusRoute } from "./ubus_route.ts";

export const PAGE_PATH = `/cgi-bin/luci/${MENU_PATH}`;
export const COOKIE = "sysauth_http";
export const UBUS_PATHS: Record<Dialect, string> = {
  uhttpd: "/ubus/",
  luci: "/cgi-bin/luci/admin/ubus",
};
const LUCI_POLL_MS = 5000;

export interface WebOptions {
  /** Default: a free one. */
  readonly port?: number;
  /** The one that the page is told to use. Default: uhttpd's. */
  readonly dialect?: Dialect;
  readonly pollMs?: number;
  /** A visitor without a session is logged in as this. Default: they are refused. */
  readonly guest?: Login;
  /** Shown above the page. */
  readonly notice?: string;
}

export interface WebServer extends AsyncDisposable {
  readonly port: number;
  readonly logins: Logins;
}

let builtRoot: Promise<string> | undefined;

/** Resolves to a folder with the page's files. They are built once. */
export function pageRoot(): Promise<string> {
  return builtRoot ??= Promise.resolve(scratchFolder()).then(async (root) => {
    await placePage(root);
    return root;
  });
}

export async function serveLuci(ubusd: Ubusd, options: WebOptions = {}): Promise<WebServer> {
  const root = await pageRoot();
  const logins = new Logins(root, ubusd);

  async function answer(request: Request): Promise<Response> {
    const { pathname } = new URL(request.url);
    const dialect = (["uhttpd", "luci"] as const).find((it) => UBUS_PATHS[it] === pathname);
    if (dialect !== undefined) return await new UbusRoute(dialect, ubusd, logins).answer(request);
    if (pathname === PAGE_PATH) return pageResponse(request, root, logins, options);
    if (pathname === "/") return Response.redirect(new URL(PAGE_PATH, request.url));
    // The URL parser has removed any "..".
    const text = await Deno.readTextFile(`${root}/www${pathname}`).catch(() => undefined);
    if (text === undefined) return new Response("Not Found", { status: 404 });
    return new Response(text, { headers: { "Content-Type": "text/javascript" } });
  }

  const server = Deno.serve(
    { hostname: "127.0.0.1", port: options.port ?? 0, onListen() {} },
    answer,
  );
  return { port: server.addr.port, logins, [Symbol.asyncDispose]: () => server.shutdown() };
}

function pageResponse(
  request: Request,
  root: string,
  logins: Logins,
  options: WebOptions,
): Response {
  const { dialect = "uhttpd", pollMs = LUCI_POLL_MS, guest, notice = "" } = options;
  let sessionId = new RegExp(`${COOKIE}=(\\w+)`).exec(request.headers.get("Cookie") ?? "")?.[1] ??
    "";
  if (!logins.sessions.has(sessionId)) {
    if (guest === undefined) return new Response("Authorization Required", { status: 403 });
    sessionId = logins.logIn(guest);
  }
  const environment = {
    view: JSON.parse(Deno.readTextFileSync(root + MENU_FILE))[MENU_PATH].action.path,
    ubusUrl: UBUS_PATHS[dialect],
    canWrite: logins.sessions.get(sessionId)!.canWrite,
    sessionId,
    pollMs,
    notice,
  };
  const read = (name: string) => Deno.readTextFileSync(new URL(name, import.meta.url));
  const html = read("frame.html")
    .replace("/* theme.css */", () => read("theme.css"))
    .replace("ENVIRONMENT", () => JSON.stringify(environment).replaceAll("<", "\\u003c"));
  const headers = {
    "Content-Type": "text/html; charset=utf-8",
    "Cache-Control": "no-cache",
    "Set-Cookie": `${COOKIE}=${sessionId}; Path=/cgi-bin/luci/; SameSite=Strict; HttpOnly`,
  };
  return new Response(html, { headers });
}
