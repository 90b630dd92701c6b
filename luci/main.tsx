/** The page in LuCI. It only shows the results of the agent's commands, and runs others. @module */
import { render } from "preact";
import { Agent } from "./agent/agent.ts";
import { AgentContext } from "./agent/hooks.ts";
import { App } from "./app.tsx";
import type { Host } from "./host.ts";
import styles from "./page.css" with { type: "text" };

export function mount(element: HTMLElement, host: Host): void {
  const agent = new Agent(host);
  render(
    <AgentContext.Provider value={agent}>
      <style>{styles}</style>
      <App />
    </AgentContext.Provider>,
    element,
  );
  host.poll(() => agent.poll());
  document.addEventListener("visibilitychange", () => agent.poll());
}
