/** What the user has typed and not yet sent. It outlasts polls, a reload and a new login. @module */
import { useReducer } from "preact/hooks";

export interface Draft {
  /** What was typed, or else what the agent has. */
  readonly value: string;
  readonly isEdited: boolean;
  set(value: string): void;
  /** Call this once `value` has been accepted. Whatever was typed since then is kept. */
  settle(): void;
}

/** `key` is unique to the field, and to the device or the group that it is about. */
export function useDraft(key: string, saved = ""): Draft {
  const [, render] = useReducer<number, void>((count) => count + 1, 0);
  const item = `ovsagent ${key}`;
  const typed = sessionStorage.getItem(item);
  return {
    value: typed ?? saved,
    isEdited: typed !== null,
    set(value) {
      if (value === saved) sessionStorage.removeItem(item);
      else sessionStorage.setItem(item, value);
      render();
    },
    settle() {
      if (sessionStorage.getItem(item) === typed) sessionStorage.removeItem(item);
      render();
    },
  };
}

/** The value to send for a column: undefined leaves it as it is, whoever else has changed it. */
export function editOf({ isEdited, value }: Draft): string | undefined {
  return isEdited ? value : undefined;
}
