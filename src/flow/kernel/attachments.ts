/** Attaches our program to interfaces, and detaches it. Other programs are left alone. @module */
import { ENODEV } from "../../base/linux.ts";
import { type LinkInfo, readLinks } from "../../base/netlink/links.ts";
import { type Netlink, withNetlink } from "../../base/netlink/socket.ts";
import { hasCode } from "./bpf.ts";
import { type Attached, ClsBpf, hasTcx, type Hook, type Place, tcx } from "./hooks.ts";
import { isOurProgram } from "./program_name.ts";

export class Attachments {
  /** The hooks that this kernel has. Programs are attached with the first. */
  readonly #hooks: Hook[];

  constructor(private readonly netlink: Netlink) {
    const clsBpf = new ClsBpf(netlink);
    this.#hooks = hasTcx() ? [tcx, clsBpf] : [clsBpf];
  }

  /**
   * Attaches the program, and returns false if it was attached already. An earlier program of ours
   * is replaced atomically, so no frame bypasses the rules.
   */
  ensure(place: Place, program: { readonly id: number; readonly fd: number }): boolean {
    const [hook] = this.#hooks;
    let hasAttached = false;
    unlessGone(() => {
      const old = hook.list(place).find(({ name }) => isOurProgram(name));
      if (old?.id === program.id) return;
      hook.attach(place, program.fd, old);
      hasAttached = true;
    });
    return hasAttached;
  }

  /** Returns the programs on the interface whose names pass `picks`. */
  find(linkIndex: number, picks: (name: string) => boolean): Attached[] {
    const found: Attached[] = [];
    unlessGone(() => found.push(...placesOn(linkIndex).flatMap((it) => this.#hooks[0].list(it))));
    return found.filter(({ name }) => picks(name));
  }

  /** Detaches the programs whose names pass `picks`. Returns true if there were any. */
  remove(place: Place, picks: (name: string) => boolean): boolean {
    let hasRemoved = false;
    unlessGone(() => {
      for (const hook of this.#hooks) {
        for (const program of hook.list(place).filter(({ name }) => picks(name))) {
          hook.detach(place, program);
          hasRemoved = true;
        }
      }
    });
    return hasRemoved;
  }

  /**
   * Calls `remove` for every place except those in `kept`. Returns the names of the interfaces that
   * it changed.
   */
  sweep(picks: (name: string) => boolean, kept: readonly Place[] = []): string[] {
    const swept = readLinks(this.netlink).filter(({ index }) =>
      without(placesOn(index), kept).filter((place) => this.remove(place, picks)).length > 0
    );
    return swept.map(({ name }) => name);
  }
}

/**
 * Detaches the programs whose names pass `picks` from every interface. Returns the interfaces'
 * names.
 */
export function detachEverywhere(picks: (name: string) => boolean): string[] {
  return withNetlink((netlink) => new Attachments(netlink).sweep(picks));
}

/** The names of the interfaces that have a program of ours. It needs root, but no agent. */
export function hookedLinks(): Set<string> {
  return withNetlink((netlink) => {
    const attachments = new Attachments(netlink);
    const isHooked = ({ index }: LinkInfo) => attachments.find(index, isOurProgram).length > 0;
    return new Set(readLinks(netlink).filter(isHooked).map(({ name }) => name));
  });
}

function placesOn(linkIndex: number): Place[] {
  return [{ linkIndex, direction: "ingress" }, { linkIndex, direction: "egress" }];
}

export function without(places: readonly Place[], others: readonly Place[]): Place[] {
  return places.filter(({ linkIndex, direction }) =>
    !others.some((other) => other.linkIndex === linkIndex && other.direction === direction)
  );
}

/** Ignores ENODEV: an interface can be deleted at any moment, and its programs go with it. */
function unlessGone(action: () => void): void {
  try {
    action();
  } catch (error) {
    if (!hasCode(error, ENODEV)) throw error;
  }
}
