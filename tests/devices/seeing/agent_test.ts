// What the whole agent does with the LAN's rows and files.
import assert from "node:assert/strict";
import { until } from "../../support/processes.ts";
import { Router } from "../support.ts";

const TABLES = ["Device_State", "DHCP_leased_IP"];
const countsOf = (router) => Promise.all(TABLES.map(async (it) => (await router.rows(it)).length));

function filesWith(folder, text) {
  return [...Deno.readDirSync(folder)].flatMap(({ name, isFile, isDirectory }) => {
    const path = `${folder}/${name}`;
    if (isDirectory) return filesWith(path, text);
    return isFile && Deno.readTextFileSync(path).includes(text) ? [path] : [];
  });
}

Deno.test("the LAN's rows are neither on flash, nor in history, nor rolled back", async () => {
  await using router = await Router.boot({ size: 1 });
  await router.cli("checkpoint");
  const { mac } = router.home.add({ hostname: "visitor" });
  await router.call("devices");
  await router.cli("rollback");
  assert.deepEqual(await countsOf(router), [2, 2]);
  assert.doesNotMatch(await router.cli("history", "--json"), /Device_State|DHCP_leased_IP/);
  await router.stop();
  assert.deepEqual(filesWith(router.config.stateDir, mac), []);
});

Deno.test("the leases cannot be made persistent", async () => {
  await using router = await Router.boot({ size: 1 });
  await router.stop();
  router.configure({ persist: { DHCP_leased_IP: {} } });
  await assert.rejects(router.start(), /DHCP_leased_IP is state, and is never stored/);
});

Deno.test("turning devices off empties both tables, and removes the files", async () => {
  await using router = await Router.boot({ size: 2 });
  await router.stop();
  router.configure({ devices: undefined });
  await router.start();
  assert.deepEqual(await countsOf(router), [0, 0]);
  const names = [...Deno.readDirSync(router.config.runDir)].map(({ name }) => name);
  assert.deepEqual(names.filter((name) => /^devices(-traffic)?$/.test(name)), []);
});

Deno.test("a factory reset leaves no trace of a device that has left", async () => {
  await using router = await Router.boot({ size: 3 });
  const { mac } = router.home.device("tablet");
  router.home.update(mac, { online: false, hasLease: false });
  await router.cli("reset", "--yes");
  assert.deepEqual(await countsOf(router), [2, 2]);
  assert.deepEqual(filesWith(router.folder.path, mac), []);
});

Deno.test("a factory reset clears what each device has used", async () => {
  await using router = await Router.boot({ size: 1 });
  const { home } = router, [{ mac }] = home.devices;
  const used = async () => (await router.call("device", { who: mac })).up_bytes;
  await until("some traffic", async () => await used() > 0);
  home.update(mac, { rate: { up: 0, down: 0 } });
  await router.cli("reset", "--yes");
  assert.equal(await used(), 0);
});
