// Each guide, followed from a clean install.
import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { Namespace } from "../../scripts/bench/forward/namespace.ts";
import { followGuide, GUIDE_NEEDS, newRouter } from "../docs/follow_guide.ts";
import { FakeProcd } from "../settings/fake_procd.ts";
import { needs, OPENSYNC_SCHEMA, SHARED, testWith } from "../support/needs.ts";
import { mustRun, tempFolder } from "../support/processes.ts";
import { startRouter } from "../wan/fake_ubusd.ts";

/** Plugs a device into the router's bridge, and gives it a lease from the stand-in for dnsmasq. */
async function addDevice(router, name, number) {
  const device = await Namespace.create();
  const [mac, address] = [`00:16:3e:00:00:${number}`, `192.168.1.1${number}`];
  const port = `ip link add ${name} up master br-lan type veth peer name eth0 netns ${device.pid}`;
  await mustRun([...router.onNetwork, ...port.split(" ")]);
  await device.ip(`link set eth0 address ${mac} up`, `address add ${address}/24 dev eth0`);
  await mustRun(device.wrap("ping", "-c", "1", "-w", "20", "-i", "0.1", "192.168.1.1"));
  await router.sh(`echo "0 ${mac} ${address} ${name} *" >>/tmp/dhcp.leases`);
  return device;
}

testWith([...GUIDE_NEEDS, needs.program("ping")], "the owner's guide", async (t) => {
  using home = tempFolder();
  await using router = await newRouter(home.path);
  await using _tablet = await addDevice(router, "tablet", 10);
  await using _nas = await addDevice(router, "nas", 11);
  // The stand-ins' files must have the same paths in the router, and be where OpenWrt has them.
  const folder = `${router.flash}/root`;
  await router.sh(`ln -s / ${router.flash}; mkdir /var/run/ubus
    ln -s /root/ubus.sock /var/run/ubus; ln -s /root/fw4.state /root/fw4.lock /var/run`);
  using openWrt = startRouter(folder);
  await using procd = new FakeProcd(openWrt.ubusd, folder, { isBooting: true });
  procd.dnsmasqConf.push("dhcp-leasefile=/tmp/dhcp.leases");
  procd.startFirewall();
  procd.startDnsmasq();
  await followGuide(t, "owner", router, home.path);
  assert.deepEqual(procd.redirects.map(({ dest_ip }) => dest_ip), ["192.168.1.111"]);
});

const ENGINEER_NEEDS = [needs.shared(), ...["ovs-vsctl", "ovsdb-tool"].map(needs.program)];

testWith([...GUIDE_NEEDS, ...ENGINEER_NEEDS], "the firmware engineer's guide", async (t) => {
  using home = tempFolder();
  await using router = await newRouter(home.path);
  const opensync = `${router.flash}/usr/opensync`;
  router.script("/usr/opensync/bin/psm", "exit 1");
  cpSync(OPENSYNC_SCHEMA, `${opensync}/etc/opensync.ovsschema`);
  cpSync(`${SHARED}/opensync/stores/psm.psfs`, `${opensync}/pdata/ovsdb_persist`);
  await mustRun(["ovsdb-tool", "create", `${opensync}/etc/conf.db.bck`, OPENSYNC_SCHEMA]);
  await followGuide(t, "engineer", router, home.path);
});

testWith([...GUIDE_NEEDS, needs.program("openssl")], "the operator's guide", async (t) => {
  using home = tempFolder();
  await using router = await newRouter(home.path);
  await followGuide(t, "operator", router, home.path);
});
