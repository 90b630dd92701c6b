// Certificates as text in the SSL row, and the manual's recipe that moves a fleet to a new CA.
import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { listen } from "../../src/client/mod.ts";
import { runInProcess } from "../support/in_process.ts";
import { needs, ROOT, testWith } from "../support/needs.ts";
import { setManager, setSsl } from "../support/ovsdb_server.ts";
import { issue } from "../support/pki.ts";
import { mustRun, startAgent, tempFolder, until } from "../support/processes.ts";

const test = (name, fn) => testWith(["openssl", "ovsdb-client"].map(needs.program), name, fn);
const read = Deno.readTextFileSync;
const column = (name) => `db:Open_vSwitch,SSL,${name}`;
const CONFIG = {
  seed: "seed",
  remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options"],
  tls: {
    privateKey: column("private_key"),
    certificate: column("certificate"),
    caCert: column("ca_cert"),
  },
  guard: { seconds: 4 },
};
const ROOT_ROW = { op: "insert", table: "Open_vSwitch", row: {} };

/** The first block of code in this language in the manual's recipe. */
function recipe(language) {
  const section = read(`${ROOT}/docs/tls.md`).split("## Moving a fleet to a new CA")[1];
  return section.split(`\`\`\`${language}\n`)[1].split("```")[0];
}

test("a fleet moves to a new CA, and a router with a wrong certificate comes back", async () => {
  await using stack = new AsyncDisposableStack();
  const { path } = stack.use(tempFolder());
  const [oldCa, newCa, stranger] = await Promise.all(
    ["old CA", "new CA", "stranger"].map((name) => issue(path, name)),
  );
  Deno.copyFileSync(newCa.certificate, `${path}/new-ca.pem`);
  Deno.copyFileSync(newCa.privateKey, `${path}/new-ca.key`);
  const renew = async (name, { certificate }) => {
    Deno.copyFileSync(certificate, `${path}/${name}.pem`);
    await mustRun(["sh", "-ec", recipe("sh")], { cwd: path, env: { name } });
    return read(`${path}/${name}.new.pem`);
  };
  const { setTls } = await import(`data:text/typescript,${encodeURIComponent(recipe("ts"))}`);

  const tls = { ...await issue(path, "hq", { issuer: oldCa }), caCert: `${path}/trusted.pem` };
  const [oldText, newText] = [oldCa, newCa].map(({ certificate }) => read(certificate));
  Deno.writeTextFileSync(tls.caCert, oldText + newText);
  const hq = stack.use(await listen("pssl:0:127.0.0.1", (db) => db.closed, { tls, onError() {} }));
  const routerNamed = (name) =>
    until(name, () => [...hq.databases].find(({ peer }) => peer.commonName === name));
  const fleet = await Promise.all(["a", "b", "c"].map(async (name) => {
    const folder = Deno.makeTempDirSync({ dir: path });
    const identity = await issue(path, name, { issuer: oldCa, days: 29 });
    const manager = setManager({ target: `ssl:127.0.0.1:${hq.port}`, max_backoff: 1000 });
    Deno.writeTextFileSync(
      `${folder}/seed`,
      JSON.stringify([ROOT_ROW, ...manager, ...setSsl(identity)]),
    );
    const boot = async () => stack.use(await startAgent(folder, { ...CONFIG, logLevel: "debug" }));
    return { name, folder, identity, boot, agent: await boot() };
  }));
  const stateWhen = (name, isReady) =>
    until(`${isReady} on ${name}`, async () => {
      const [state] = await (await routerNamed(name)).select("Router_State").catch(() => []);
      return state !== undefined && isReady(state) && state;
    });
  const change = async (name, columns) =>
    assert.equal(await setTls(await routerNamed(name), columns), true);

  await stateWhen("a", ({ problems }) => /certificate expires on 20.*: renew it/.test(problems));
  const wrong = await issue(path, "c", { issuer: stranger, key: fleet[2].identity.privateKey });
  const bad = { certificate: read(wrong.certificate), ca_cert: oldText + newText };
  assert.notEqual(await setTls(await routerNamed("c"), bad).catch(() => false), true);
  await stateWhen("c", ({ last_rollback }) => /refuses/.test(last_rollback.get("reason")));
  assert.equal(
    (await (await routerNamed("c")).select("SSL"))[0].certificate,
    fleet[2].identity.certificate,
  );

  await Promise.all(fleet.map(async (router) => {
    router.text = await renew(router.name, router.identity);
    await change(router.name, { certificate: router.text, ca_cert: oldText + newText });
  }));
  Deno.writeTextFileSync(tls.certificate, await renew("hq", tls));
  await Promise.all(fleet.map(({ name }) => change(name, { ca_cert: newText })));
  Deno.writeTextFileSync(tls.caCert, newText);

  await Promise.all(fleet.map(async ({ name, folder, agent, boot, text }) => {
    const history = await agent.cli("history", "--json");
    assert.match(history.stdout, /ca_cert/);
    const { closed } = await routerNamed(name);
    await agent.stop("SIGKILL");
    for (const secret of ["BEGIN", text.split("\n")[2]]) {
      assert(!(history.stdout + agent.stderr).includes(secret));
    }
    await closed;
    Deno.removeSync(`${folder}/run`, { recursive: true }); // As a reboot does.
    await boot();
    const expiry = Date.parse(new X509Certificate(text).validTo) / 1000;
    await stateWhen(name, (state) => state.healthy && state.certificate_expires === expiry);
  }));
});

test("bad text in the row is named, and is quoted nowhere", async () => {
  using folder = tempFolder();
  const identity = await issue(folder.path, "router", { isCa: false });
  const seed = [ROOT_ROW, ...setManager({ target: "pssl:0:127.0.0.1" }), ...setSsl(identity)];
  Deno.writeTextFileSync(`${folder.path}/seed`, JSON.stringify(seed));
  await using agent = await startAgent(folder.path, { ...CONFIG, logLevel: "debug" });
  const cli = async (...args) => (await runInProcess("--config", agent.configPath, ...args)).stdout;
  const text = read(identity.certificate), body = text.split("\n").slice(1, -2).join("");
  const cases = [
    [text.slice(0, 200), /certificate db:\S+ does not contain a certificate/],
    [text + read(identity.privateKey), /contains a private key, which must stay in a file/],
    [body.replaceAll("/", "A"), /cannot read certificate db:\S+ File name too long/],
    [read((await issue(folder.path, "other")).certificate), /is not for the key/],
  ];
  let shown = "";
  for (const [certificate, problem] of cases) {
    await mustRun([
      "ovsdb-client",
      "transact",
      `unix:${agent.socket}`,
      JSON.stringify([
        "Open_vSwitch",
        { op: "update", table: "SSL", where: [], row: { certificate } },
        { op: "comment", comment: `ovs-vsctl: set-ssl key.pem ${text}` },
      ]),
    ]);
    await until(`${problem}`, async () => problem.test(await cli("status")));
    shown += await cli("status") + await cli("history");
  }
  assert.match(shown, /set-ssl key.pem \.\.\./);
  assert.doesNotMatch(shown + agent.stderr, /BEGIN|MII[A-Z]/);
  await agent.cli("ovsh", "u", "SSL", `certificate:=${text}`);
  await until("health", async () => JSON.parse(await cli("status", "--json")).healthy);
});

test("serve --check names a TLS file that is there and unusable", async () => {
  using folder = tempFolder();
  const { path } = folder, absent = `${path}/absent`, junk = `${path}/junk`;
  const good = await issue(path, "router"), other = await issue(path, "other");
  Deno.writeTextFileSync(junk, "junk");
  const check = (config) => {
    const file = `${path}/ovsagent.jsonc`;
    Deno.writeTextFileSync(file, JSON.stringify({ runDir: "run", stateDir: "state", ...config }));
    return runInProcess("--config", file, "serve", "--check");
  };
  const cases = [
    [{}, /^$/],
    [{ privateKey: absent, certificate: `${junk}/below`, caCert: absent }, /^$/],
    [{ privateKey: absent, caCert: junk }, /CA certificate \S+junk does not contain/],
    [
      { privateKey: junk, certificate: path },
      /key \S+junk does not .*; .* not a regular file\b[^;]*$/,
    ],
    [{ privateKey: other.privateKey }, /is not for the key/],
  ];
  for (const [change, expected] of cases) {
    const { code, stderr } = await check({ tls: { ...good, ...change } });
    assert.match(stderr, expected);
    assert.equal(code, stderr === "" ? 0 : 1);
  }

  const seed = [ROOT_ROW, ...setSsl({ ...good, certificate: junk })];
  Deno.writeTextFileSync(`${path}/seed`, JSON.stringify(seed));
  assert.match(
    (await check(CONFIG)).stderr,
    /certificate db:Open_vSwitch,SSL,certificate does not/,
  );
  await using agent = await startAgent(path, CONFIG);
  await agent.cli("ovsh", "u", "Open_vSwitch", "os_persist:=true");
  await agent.cli("ovsh", "u", "SSL", `certificate:=${good.certificate}`, "os_persist:=true");
  assert.equal((await check(CONFIG)).stderr, "");
});
