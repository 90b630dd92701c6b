import assert from "node:assert/strict";
import { findDnsmasq, findLeaseFiles } from "../../../src/openwrt/dnsmasq.ts";
import { tempFolder } from "../../support/processes.ts";

function busWith(instances, dhcp = {}) {
  const replies = { service: instances ? { dnsmasq: { instances } } : {}, uci: { values: dhcp } };
  return { call: (path) => Promise.resolve(replies[path]) };
}

Deno.test("each of procd's instances has the files that its configuration names", async () => {
  using folder = tempFolder();
  const { path } = folder;
  Deno.mkdirSync(`${path}/d`);
  const files = {
    "main": `dhcp-leasefile=/tmp/dhcp.leases\n#dhcp-leasefile=/no\nconf-dir=${path}/none,*.conf\n`,
    "guest": `conf-file=${path}/guest\nconf-dir=${path}/d,.bak\n`,
    "d/a": 'dhcp-leasefile = "/tmp/guest leases"\n',
    "d/b.bak": "dhcp-leasefile=/no\n",
    "empty": "",
  };
  for (const [name, text] of Object.entries(files)) Deno.writeTextFileSync(`${path}/${name}`, text);
  const bus = busWith({
    cfg01411c: { running: true, command: ["/usr/sbin/dnsmasq", "-C", `${path}/main`, "-k"] },
    guest: { running: false, command: ["dnsmasq", `--conf-file=${path}/guest`] },
    flag: { running: true, command: ["dnsmasq", `-C${path}/empty`, "-l", "/tmp/flag"] },
    bare: { running: true, command: ["dnsmasq", "-C", `${path}/empty`] },
  });
  const instances = await findDnsmasq(bus);
  assert.deepEqual(instances.map((it) => [it.section, it.isRunning, it.confDir, it.leaseFile]), [
    ["cfg01411c", true, `${path}/none`, "/tmp/dhcp.leases"],
    ["guest", false, `${path}/d`, "/tmp/guest leases"],
    ["flag", true, undefined, "/tmp/flag"],
    ["bare", true, undefined, "/var/lib/misc/dnsmasq.leases"],
  ]);
});

Deno.test("before dnsmasq has started, the owner's settings say where its leases will be", async () => {
  const dhcp = {
    cfg01411c: { ".type": "dnsmasq" },
    guest: { ".type": "dnsmasq", leasefile: "tmp/guest.leases" },
    off: { ".type": "dnsmasq", leasefile: "/no", disabled: "1" },
    lan: { ".type": "dhcp" },
  };
  const files = await findLeaseFiles(busWith(undefined, dhcp));
  assert.deepEqual(files, ["/tmp/dhcp.leases", "/tmp/guest.leases"]);
});
