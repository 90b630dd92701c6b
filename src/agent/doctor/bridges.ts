/** Checks that the rules' program is on each port, and that no offload lets traffic skip it. @module */
import { readLinks } from "../../base/netlink/links.ts";
import { withNetlink } from "../../base/netlink/socket.ts";
import { hookedLinks } from "../../flow/kernel/attachments.ts";
import { findBypasses } from "../../flow/kernel/bypasses.ts";
import { capitalized, failed, faultsOr, ok, skipped, type Verdict, warning } from "./finding.ts";
import { kernelBridges, restartIt, type Router } from "./router.ts";

const NO_BRIDGE = "No kernel bridge is configured";

export function checkBridges(router: Router): Verdict | Verdict[] {
  const names = kernelBridges(router);
  if (names.length === 0) return skipped(NO_BRIDGE);
  const links = withNetlink(readLinks);
  return names.map((name) => {
    const bridge = links.find((link) => link.name === name && link.kind === "bridge");
    if (bridge === undefined) {
      const others = links.filter(({ kind }) => kind === "bridge").map((link) => link.name);
      const choice = others.length > 0 ? `. The router has ${others.join(", ")}` : "";
      return failed(
        `There is no bridge ${name}`,
        `correct "bridges" in the configuration${choice}`,
      );
    }
    const members = [bridge, ...links.filter(({ master }) => master === bridge.index)]
      .map((link) => link.name);
    const hooked = hookedLinks();
    const bare = members.filter((member) => !hooked.has(member));
    if (bare.length === 0) return ok(`The rules' program is on ${members.join(", ")}`);
    return failed(
      `The rules' program is not on ${bare.join(", ")}, so rules and pauses miss traffic there`,
      `${restartIt(router)}. Before Linux 6.6, it needs kmod-sched-core and kmod-sched-bpf`,
    );
  });
}

export function checkOffloads(router: Router): Verdict | Verdict[] {
  const names = kernelBridges(router);
  if (names.length === 0) return skipped(NO_BRIDGE);
  const faults = findBypasses(names).map(({ text }) => {
    const [finding, setting] = text.split(/: (?=set )/);
    return warning(capitalized(finding), setting);
  });
  return faultsOr(faults, "No offload lets traffic skip the program");
}
