/** The tests' stand-ins that the demo uses. Tests have no types, so these are declared here. @module */

export type Table = Record<string, unknown>;

export interface Ubusd {
  /** The names of its objects. */
  readonly objects: readonly string[];
  /** Resolves to the reply's data, if any. Rejects with an error that has ubus's `status`. */
  call(path: string, method: string, data?: Table): Promise<Table | undefined>;
  addObject(path: string, methods: Record<string, (data: Table) => Table>): unknown;
}

/** ubusd, with netifd, procd, the firewall and dnsmasq behind it. */
export interface OpenWrt {
  readonly ubusd: Ubusd;
  readonly ubusSocket: string;
  readonly wan: { readonly device: string };
}

export interface MadeUpHome {
  fillHistory(runDir: string): void;
}

function load(path: string) {
  return import(new URL(`../../tests/${path}`, import.meta.url).href);
}

export async function startOpenWrt(folder: string): Promise<OpenWrt> {
  const router: OpenWrt = (await load("wan/fake_ubusd.ts")).startRouter(folder);
  new (await load("settings/fake_procd.ts")).FakeProcd(router.ubusd, folder);
  return router;
}

export async function makeUpHome(size: number): Promise<MadeUpHome> {
  return new (await load("devices/made_up_home.ts")).MadeUpHome({ size });
}
