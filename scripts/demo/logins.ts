/** A stand-in for rpcd's sessions. Their rights come from the ACL file that is shipped. @module */
import { ACL_FILE, APP } from "../build/page.ts";
import type { Table, Ubusd } from "./stand_ins.ts";

type Grants = Record<"read" | "write", { ubus: Record<string, string[]> }>;

export interface Login {
  readonly username: string;
  readonly canWrite: boolean;
}

export class Logins {
  /** By session id. To let one expire, delete it. */
  readonly sessions = new Map<string, Login>();
  readonly #grants: Grants;

  /** `root` contains the page's files. */
  constructor(root: string, ubusd: Ubusd) {
    this.#grants = JSON.parse(Deno.readTextFileSync(root + ACL_FILE))[APP];
    const idOf = (args: Table) => String(args.ubus_rpc_session);
    ubusd.addObject("session", {
      get: (args) => ({ values: { username: this.sessions.get(idOf(args))?.username ?? null } }),
      access: (args) => ({ access: this.allows(idOf(args), `${args.object}`, `${args.function}`) }),
    });
  }

  /** Returns the new session's id. */
  logIn(login: Login): string {
    const id = crypto.randomUUID().replaceAll("-", "");
    this.sessions.set(id, login);
    return id;
  }

  allows(id: string, object: string, method: string): boolean {
    const login = this.sessions.get(id);
    if (login === undefined) return false;
    if (object === "session" && method === "access") return true;
    const { read, write } = this.#grants;
    return (login.canWrite ? [read, write] : [read]).some(({ ubus }) =>
      Object.hasOwn(ubus, object) && ubus[object].includes(method)
    );
  }
}
