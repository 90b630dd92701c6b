import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { Ajv } from "ajv";
import configSchema from "../../schemas/config.schema.json" with { type: "json" };
import { configSchema as generatedSchema } from "../../scripts/config_schema.ts";
import { loadConfig } from "../../src/agent/config.ts";
import {
  clientSocket,
  configuredRunPaths,
  configuredStateDir,
} from "../../src/base/config_file.ts";
import { UserError } from "../../src/base/errors.ts";
import { DEFAULT_LIMITS } from "../../src/server/limits.ts";
import { ROOT } from "../support/needs.ts";
import { OVSAGENT, run, tempFolder } from "../support/processes.ts";
import { brokenVariants, harmlessVariants } from "../support/saved_files.ts";

const FULL = {
  $schema: "config.schema.json",
  runDir: "run",
  socket: "/tmp/db.sock",
  stateDir: "./flash//state/",
  schema: "../opensync.ovsschema",
  seed: "conf.db.bck",
  ubusSocket: "ubus.sock",
  limits: DEFAULT_LIMITS,
  logLevel: "debug",
  persist: { Openflow_Config: { identity: ["token"] }, Node_Config: {} },
  guard: { seconds: 30 },
  bridges: {
    br0: { ports: ["eth1", "eth2"] },
    br1: {},
    lan: { kernel: true, portNumbers: { tap0: 3001 } },
  },
  workers: 3,
  devices: { leases: "dhcp.leases" },
  wan: { device: "eth1" },
  reservations: true,
  forwards: false,
  remotes: ["db:Open_vSwitch,Open_vSwitch,manager_options", "punix:second.sock", "ptcp:6640:[::1]"],
  tls: { privateKey: "key.pem", certificate: "db:Open_vSwitch,SSL,certificate", caCert: "/ca.pem" },
};

function load(folder, contents) {
  writeFileSync(`${folder.path}/c.jsonc`, contents);
  const { errorAt: _, ...config } = loadConfig(`${folder.path}/c.jsonc`);
  return config;
}

Deno.test("an empty configuration gives the defaults", () => {
  using folder = tempFolder();
  for (const text of ["{}", "", "// to do\n"]) {
    assert.partialDeepStrictEqual(load(folder, text), {
      runDir: "/var/run/ovsagent",
      socket: "/var/run/db.sock",
      stateDir: "/etc/ovsagent/state",
      ubusSocket: "/var/run/ubus/ubus.sock",
      limits: DEFAULT_LIMITS,
      logLevel: "info",
    });
  }
  assert.equal(load(folder, '{"runDir": "/r"}').socket, "/r/db.sock");
  const { limits } = load(folder, '{"limits": {"nesting": 9}}');
  assert.deepEqual(limits, { ...DEFAULT_LIMITS, nesting: 9 });
});

Deno.test("relative paths in the configuration start at its file", () => {
  using folder = tempFolder();
  const here = folder.path;
  assert.partialDeepStrictEqual(load(folder, JSON.stringify(FULL)), {
    runDir: `${here}/run`,
    socket: "/tmp/db.sock",
    databaseFile: `${here}/run/conf.db`,
    stateDir: `${here}/flash/state`,
    schema: `${here}/../opensync.ovsschema`,
    seed: `${here}/conf.db.bck`,
    remotes: [FULL.remotes[0], `punix:${here}/second.sock`, FULL.remotes[2]],
    tls: { ...FULL.tls, privateKey: `${here}/key.pem` },
    persist: new Map([["Openflow_Config", { identity: ["token"] }], ["Node_Config", {
      identity: [],
    }]]),
    bridges: new Map([["br0", { ports: ["eth1", "eth2"] }], ["br1", { ports: [] }], ["lan", {
      ports: [],
      kernel: true,
      portNumbers: new Map([["tap0", 3001]]),
    }]]),
    workers: 3,
    wan: { device: "eth1" },
    ubusSocket: `${here}/ubus.sock`,
    logLevel: "debug",
  });
});

Deno.test("a configuration reads the same however it was saved, or names the cause", () => {
  using folder = tempFolder();
  const text = JSON.stringify(FULL, null, 2), clean = load(folder, text);
  for (const [name, variant] of Object.entries(harmlessVariants(text))) {
    assert.deepEqual(load(folder, variant), clean, name);
  }
  for (const [name, [variant, message]] of Object.entries(brokenVariants(text))) {
    assert.throws(() => load(folder, variant), message, name);
  }
});

Deno.test("a wrong configuration is refused with file, line and the nearest name", () => {
  using folder = tempFolder();
  const cases = {
    '"rundir": "r"': '2:1: unknown key "rundir"; did you mean "runDir"?',
    '"bridges": {"b": {"port": []}}': '2:19: unknown key "port"; did you mean "ports"?',
    '"__proto__": {}': '2:1: unknown key "__proto__"; the keys are $schema, runDir',
    '"wan": {"device": "eth1", "ubusSocket": "s"}':
      '2:27: unknown key "ubusSocket"; it has moved: put "ubusSocket" at the top level',
    '"wan": {"devcie": "eth1"}': '2:9: unknown key "devcie"; did you mean "device"?',
    '"guard": []': "2:1: guard must be an object in { }, not a list",
    '"bridges": {"constructor": {}}': "2:13: bridges.constructor cannot be a name",
    '"wan": {"device": "éééééééé"}': "2:9: wan.device cannot be an interface",
    '"wan": {"device": "eth 1"}': "2:9: wan.device cannot be an interface",
    '"workers": "2"': '2:1: workers must be a whole number from 1 to 256, not "2"',
    '"logLevel": "warning"':
      '2:1: logLevel must be one of error, warn, info, debug, not "warning"; did you mean "warn"?',
    '"remotes": "ptcp:1"': '2:1: remotes must be a list in [ ], not "ptcp:1"',
    '"remotes": ["db:a,b"]': "2:13: remotes[0] must be db:DB,TABLE,COLUMN",
    '"remotes": ["pctp:1"]': "2:13: remotes[0] is not valid: it must start with one of",
    '"remotes": ["ptcp:66400"]': "2:13: remotes[0] is not valid: the port must be",
    '"tls": {"privateKey": "k"}': '2:1: tls needs "certificate"',
    '"seed": "a",\n"seed": "b"': '3:1: "seed" is given twice',
    '"bridges": {"a": {"ports": ["x"]},\n"b": {"ports": ["x"]}}':
      '3:17: bridges.b.ports[0] names "x" a second time',
    '"bridges": {"a": {"kernel": "yes"}}': "2:19: bridges.a.kernel must be true or false",
    '"bridges": {"a": {"kernel": true,\n"ports": []}}':
      "3:1: bridges.a.ports cannot go with kernel",
    '"bridges": {"a": {"portNumbers": {}}}': '2:19: bridges.a.portNumbers needs "kernel": true',
    '"bridges": {"a b": {"kernel": true}}': "2:13: bridges.a b cannot be an interface",
    '"bridges": {"a": {"kernel": true, "portNumbers": {"x": 1,\n"y": 1}}}':
      "3:1: bridges.a.portNumbers.y has the same number as x",
  };
  for (const [member, message] of Object.entries(cases)) {
    const expected = `${folder.path}/c.jsonc:${message}`;
    assert.throws(() => load(folder, `{\n${member}\n}`), (error) => {
      assert.equal(error.message.slice(0, expected.length), expected);
      return error instanceof UserError;
    });
  }
});

Deno.test("tools take $PLUME_OVSDB_SOCK_PATH, else --config, else $OVSAGENT_CONFIG", async () => {
  using folder = tempFolder();
  for (const name of ["flag", "env"]) {
    Deno.writeTextFileSync(`${folder.path}/${name}.jsonc`, `{"socket": "${name}.sock"}`);
  }
  const tried = async (args, env) => {
    const options = { cwd: folder.path, env: { OVSAGENT_CONFIG: "env.jsonc", ...env } };
    const { stderr } = await run([...OVSAGENT, ...args, "ovsh", "s", "T"], options);
    return /cannot connect to (.*?):/.exec(stderr)?.[1] ?? stderr;
  };
  assert.equal(await tried([]), `${folder.path}/env.sock`);
  assert.equal(await tried(["--config", "flag.jsonc"]), `${folder.path}/flag.sock`);
  assert.equal(await tried(["--config", "absent"], { PLUME_OVSDB_SOCK_PATH: "p.sock" }), "p.sock");
});

/** Copies of `json` with one value replaced by another kind, removed or joined by a stray key. */
function* nearMisses(json) {
  yield* [null, true, 0, 1, 1.5, 257, 2 ** 53, "", "x", "db:", "db:a,b,c", "tcp:", "pssl:", [], {}];
  if (typeof json !== "object") return;
  if (Array.isArray(json)) yield [...json, ...json];
  else yield* [{ ...json, stray: {} }, { ...json, "": {} }];
  for (const key of Object.keys(json)) {
    for (const value of [undefined, ...nearMisses(json[key])]) {
      yield Array.isArray(json) ? json.with(key, value ?? null) : { ...json, [key]: value };
    }
  }
}

Deno.test("the JSON Schema and the loader accept the same configurations", () => {
  using folder = tempFolder();
  const validate = new Ajv({ keywords: ["allowComments", "allowTrailingCommas"] }).compile(
    configSchema,
  );
  const verdicts = [FULL, ...nearMisses(FULL)].map((json) => {
    const text = JSON.stringify(json), valid = validate(JSON.parse(text));
    if (valid) load(folder, text);
    else assert.throws(() => load(folder, text), /c\.jsonc:1:\d+: /, text);
    return valid;
  });
  assert(verdicts[0] && verdicts.includes(false));
});

Deno.test("the JSON Schema and the manual have every key and default of the loader", () => {
  using folder = tempFolder();
  const keys = Object.keys(configSchema.properties);
  assert.deepEqual(Object.keys(FULL), keys);
  assert.throws(
    () => load(folder, '{"zzzzzzzz": 1}'),
    ({ message }) => message.endsWith(` ${keys.join(", ")}`),
  );
  const defaults = load(folder, "{}");
  for (const [key, property] of Object.entries(configSchema.properties)) {
    if (typeof property.default === "string") assert.equal(property.default, defaults[key], key);
  }
  const manual = Deno.readTextFileSync(`${ROOT}/docs/configuration.md`);
  for (const key of keys) assert(manual.includes(`| \`${key}\``), key);
  for (const [key, value] of Object.entries(DEFAULT_LIMITS)) {
    assert.match(manual, new RegExp(`\\| \`${key}\` +\\| ${value} `));
  }
});

Deno.test("config.schema.json is what `deno task schema` generates", () => {
  assert.deepEqual(configSchema, generatedSchema());
});

Deno.test("ovsh and the client find the agent's socket, behind a linked folder too", async () => {
  using folder = tempFolder();
  Deno.mkdirSync(`${folder.path}/real/etc`, { recursive: true });
  Deno.symlinkSync("real/etc", `${folder.path}/etc`);
  const path = `${folder.path}/etc/c.jsonc`;
  Deno.writeTextFileSync(path, '{"runDir": "../run"}');
  assert.equal(clientSocket(path), `${folder.path}/etc/../run/db.sock`);
  assert.equal(clientSocket(path), loadConfig(path).socket);
  const script = `import { agentSocket } from "${ROOT}/src/client/agent_socket.ts";
    console.log(await agentSocket());`;
  const { stdout } = await run([Deno.execPath(), "eval", script], {
    env: { OVSAGENT_CONFIG: path },
  });
  assert.equal(stdout.trim(), clientSocket(path));
  Deno.writeTextFileSync(path, '{"rundir": "../run"}');
  assert.throws(
    () => clientSocket(path),
    /c\.jsonc:1:2: unknown key "rundir"; did you mean "runDir"/,
  );
});

Deno.test("a tool that reads only a path takes no default in place of a misnamed key", () => {
  using folder = tempFolder();
  const path = `${folder.path}/c.jsonc`;
  const cases = [
    ["stateDirectory", configuredStateDir, "stateDir"],
    ["state", configuredStateDir, "stateDir"],
    ["dataDir", configuredStateDir, "stateDir"],
    ["run_folder", configuredRunPaths, "runDir"],
    ["socketPath", clientSocket, "socket"],
  ];
  for (const [key, read, meant] of cases) {
    Deno.writeTextFileSync(path, `{"${key}": "/mnt/usb"}`);
    assert.throws(() => read(path), new RegExp(`unknown key "${key}"; did you mean "${meant}"`));
  }
  const keys = Object.keys(configSchema.properties);
  assert(keys.includes("ubusSocket"));
  Deno.writeTextFileSync(path, JSON.stringify(Object.fromEntries(keys.map((key) => [key, "/a"]))));
  assert.equal(configuredStateDir(path), "/a");
  assert.equal(configuredRunPaths(path).runDir, "/a");
  assert.equal(clientSocket(path), "/a");
});
