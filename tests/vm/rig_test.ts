// The virtual machines themselves: what the other tests here rely on.
import assert from "node:assert/strict";
import { testWith } from "../support/needs.ts";
import { bootVm, vmNeeds } from "./support/vm.ts";

testWith(vmNeeds(), "a machine has its kernel, modules and files, and no way out", async () => {
  const options = { kernel: "6.12", modules: ["veth"], texts: { "/etc/motd": "hello" } };
  await using vm = await bootVm(options);
  assert.match(await vm.sh("uname -r"), /^6\.12\./);
  assert.equal(await vm.sh("ls /sys/class/net"), "lo\n");
  await vm.sh("ip link add type veth");
  assert.deepEqual(await vm.run("cat /etc/motd; echo no >&2; exit 3"), {
    code: 3,
    stdout: "hello",
    stderr: "no\n",
  });
});
