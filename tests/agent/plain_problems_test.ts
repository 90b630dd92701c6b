import assert from "node:assert/strict";
import { inPlainWords } from "../../src/agent/plain_problems.ts";
import { describeLoss } from "../../src/psm/damage.ts";

Deno.test("the page's problems say what they mean, and name no command", () => {
  const damaged = { path: "/store", usage: { isCorrupt: true }, damagedCopies: () => [] };
  const cases = [
    ["restore", describeLoss(damaged), /^some stored settings .*: \/store was damaged.* values$/],
    ["restore", '1 row held on flash: no room; see "ovsagent psm list"', /: no room$/],
    ["restore", 'rows are lost; run "ovsagent psm discard --all" to accept that', /are lost$/],
    ["forwards", 'the firewall has not reloaded; see "fw4 check"', /^a port .*; restart firewall/],
    ["forwards", 'the firewall has failed to load its rules; see "fw4 check"', /can cause that$/],
    ["forwards", 'a row is refused; see "ovsagent settings"', /under Devices to see why$/],
    ["enforce", "`flow detach` has freed all until the agent next starts", /^a command .*Startup$/],
    ["tags", "${kids} does not exist (Openflow_Config 5a89 and 2 more)", /: \S+ does not exist$/],
    ["remote", "ssl:cloud:443 cannot connect", /^ssl:cloud:443 cannot connect$/],
  ];
  for (const [kind, text, pattern] of cases) {
    assert.match(inPlainWords({ kind, text }).text, pattern);
  }
});
