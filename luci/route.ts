/** The part of the address after "#" names the tab, and the device whose detail is open. @module */
import { useEffect, useState } from "preact/hooks";

export interface Route {
  readonly tab: string;
  readonly mac: string | undefined;
}

export function linkTo(tab: string, mac?: string): string {
  return mac === undefined ? `#${tab}` : `#${tab}/${mac}`;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [tab, mac] = hash.slice(1).split("/");
  return { tab, mac: mac || undefined };
}
