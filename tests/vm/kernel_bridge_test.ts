// The BPF program on routers' kernels, whose verifiers refuse much that a new one accepts.
import assert from "node:assert/strict";
import { buildBundle } from "../../scripts/build/bundle.ts";
import { testWith } from "../support/needs.ts";
import { ovsagentFiles } from "./support/program.ts";
import { bootVm, KERNELS, vmNeeds } from "./support/vm.ts";

/** A quarter of the verifier's limit, which leaves a margin for the kernels between these. */
const MOST_VERIFIED_INSTRUCTIONS = 250_000;

const SCRIPT = `
ip link add br-lan up type bridge
ip address add 10.0.0.254/24 dev br-lan
for n in 1 2; do
  unshare -n sleep 1000 >/dev/null 2>&1 &
  export lan$n=$!
  while [ $(readlink /proc/$!/ns/net) = $(readlink /proc/$$/ns/net) ]; do sleep 0.1; done
  ip link add lan$n type veth peer name eth0 address 02:00:00:00:00:0$n netns $!
  ip link set lan$n master br-lan up
  nsenter --net=/proc/$!/ns/net sh -c "ip address add 10.0.0.$n/24 dev eth0; ip link set eth0 up"
done
# A guest network in VLAN 100 of lan1.
ip link add br-guest up type bridge
ip address add 10.0.100.254/24 dev br-guest
ip link add link lan1 name lan1.100 up master br-guest type vlan id 100
nsenter --net=/proc/$lan1/ns/net sh -c "ip link add link eth0 name guest up type vlan id 100
  ip address add 10.0.100.1/24 dev guest"
# As SQM leaves a port.
tc qdisc add dev lan1 ingress
NO_COLOR=1 DENO_NO_UPDATE_CHECK=1 /usr/lib/ovsagent/bin/ovsagent run -A --no-code-cache /guest.js
`;

let guest;
for (const cpu of ["x86_64", "aarch64"]) {
  for (const kernel of KERNELS) {
    testWith(vmNeeds(cpu), `a kernel bridge's rules hold on Linux ${kernel}, ${cpu}`, async () => {
      guest ??= await buildBundle("tests/vm/guests/kernel_bridge.ts");
      await using vm = await bootVm({
        cpu,
        kernel,
        modules: ["bridge", "veth", "8021q", "sch_ingress", "cls_bpf"],
        packages: ["iproute2"],
        files: { ...await ovsagentFiles(cpu), "/guest.js": guest },
      });
      const { hasTcx, verifiedInstructions } = JSON.parse(await vm.sh(SCRIPT));
      console.log(`the verifier went through ${verifiedInstructions} instructions`);
      assert.equal(hasTcx, kernel !== "6.1");
      assert(verifiedInstructions < MOST_VERIFIED_INSTRUCTIONS);
    });
  }
}
