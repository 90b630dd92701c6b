/** How components read from the agent and send it commands. @module */
import { createContext } from "preact";
import { useContext, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import type { Agent, Answer, Watched } from "./agent.ts";
import type { ArgsOf, Reads, ResultOf, Writes } from "./commands.ts";
import { Outage, Refusal } from "./ubus.ts";

export const AgentContext = createContext<Agent | undefined>(undefined);

export function useAgent(): Agent {
  return useContext(AgentContext)!;
}

export function useWatched<T>(watched: Watched<T>, onFirstWatch?: () => void): T {
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  useLayoutEffect(() => {
    const watcher = () => render();
    watched.watchers.add(watcher);
    if (watched.watchers.size === 1) onFirstWatch?.();
    return () => void watched.watchers.delete(watcher);
  }, [watched]);
  return watched.value;
}

/** Reads now, after each change, and unless `isPolled` is false, at each poll. */
export function useQuery<Name extends keyof Reads>(
  name: Name,
  args: ArgsOf<Name>,
  { isPolled = true } = {},
): Answer<ResultOf<Name>> & { refresh(): Promise<void> } {
  const agent = useAgent();
  const query = agent.query(name, args, isPolled);
  const refresh = () => agent.refresh(query);
  return { ...useWatched(query, refresh) as Answer<ResultOf<Name>>, refresh };
}

export interface Progress {
  readonly isBusy?: boolean;
  readonly isDone?: boolean;
  readonly refusal?: Refusal;
  /** What the agent said beside its success. */
  readonly note?: string;
}

/** One control's commands, and how the last of them went. Each resolves to undefined if it fails. */
export interface Action extends Progress {
  change<Name extends keyof Writes>(
    name: Name,
    args: ArgsOf<Name>,
  ): Promise<ResultOf<Name> | undefined>;
  ask<Name extends keyof Reads>(
    name: Name,
    args: ArgsOf<Name>,
  ): Promise<ResultOf<Name> | undefined>;
}

export function useAction(): Action {
  const agent = useAgent();
  const [progress, setProgress] = useState<Progress>({});
  const running = useRef(new Set<string>()).current;

  async function run<Result>(
    way: "change" | "ask",
    name: string,
    args: object,
  ): Promise<Result | undefined> {
    const deed = `${name} ${Reflect.get(args, "who")}`;
    // A second tap is ignored. Disabling the button would take the keyboard's focus from it.
    if (running.has(deed)) return undefined;
    running.add(deed);
    setProgress({ isBusy: true });
    try {
      const result = await agent[way](name, args);
      setProgress({ isDone: true, note: (result as { note?: string }).note });
      return result as Result;
    } catch (error) {
      setProgress({ refusal: asRefusal(error) });
      return undefined;
    } finally {
      running.delete(deed);
    }
  }

  return {
    ...progress,
    change: (name, args) => run("change", name, args),
    ask: (name, args) => run("ask", name, args),
  };
}

function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (!(error instanceof Outage)) throw error;
  const noAnswer = "There was no answer, so that may not have been done.";
  return new Refusal(
    {
      stopped: "That was not done, because ovsagent was not running.",
      expired: "That was not done, because your login had expired.",
      silent: noAnswer,
      unreachable: noAnswer,
    }[error.kind],
  );
}
