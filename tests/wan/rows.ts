// WAN_Config rows for tests, as managers see them.
export const LOGIN = { username: "alice", password: "secret" };
export const WRONG_LOGIN = { username: "alice", password: "guess" };
export const STATIC = {
  ip: "10.9.0.7",
  subnet: "255.255.255.0",
  gateway: "10.9.0.1",
  primary_dns: "10.9.0.53",
};

/** Its uuid is the type and the priority, such as "dhcp1". */
export function row(type, priority, config = {}, more = {}) {
  const other_config = new Map(Object.entries(config));
  return { _uuid: `${type}${priority}`, enable: true, type, priority, other_config, ...more };
}
