/** Shows and edits the times of no access. The agent reads their text; the page only writes it. @module */
import type { VNode } from "preact";
import type { WeekSpan } from "../../src/features/devices/reports.ts";
import { useAction } from "../agent/hooks.ts";
import { DAY_NAMES, type RouterClock } from "../text/router_clock.ts";
import { Button } from "../widgets/button.tsx";
import { type Draft, useDraft } from "../widgets/draft.ts";
import { Field, Form, Outcome } from "../widgets/form.tsx";
import { Fold, Hint } from "../widgets/layout.tsx";
import { Week } from "./week.tsx";

const DAYS = DAY_NAMES.map((name) => name.toLowerCase());
const EVERY_DAY = DAYS.join();

interface Props {
  readonly who: string;
  /** `set` takes a device out of the group `new`, unless it is given a group. */
  readonly group?: string;
  readonly schedule: readonly string[];
  readonly week: readonly WeekSpan[];
  readonly clock: RouterClock;
}

export function Schedule({ who, group, schedule, week, clock }: Props): VNode {
  const action = useAction();
  const days = useDraft(`${who} days`, EVERY_DAY);
  const from = useDraft(`${who} from`, "21:00");
  const to = useDraft(`${who} to`, "07:00");
  const drafts = [days, from, to];
  const save = (schedule: readonly string[]) => action.change("set", { who, group, schedule });
  const add = async () => {
    const entry = `${days.value === EVERY_DAY ? "" : days.value} ${from.value}-${to.value}`.trim();
    if (await save([...schedule, entry])) drafts.forEach((draft) => draft.settle());
  };
  return (
    <div class="ovs-schedule">
      {week.length > 0 ? <Week week={week} clock={clock} /> : <Hint>No times off.</Hint>}
      <ul class="ovs-list">
        {schedule.map((entry) => (
          <li key={entry}>
            <span class="ovs-key ovs-bad">
              Off <span class="ovs-period">{entry.replaceAll(",", ", ")}</span>
            </span>
            <Button
              label={`Remove ${entry}`}
              isBusy={action.isBusy}
              onClick={() => save(schedule.filter((other) => other !== entry))}
            >
              Remove
            </Button>
          </li>
        ))}
      </ul>
      <Fold summary="Add a time off" isOpenAtFirst={drafts.some(({ isEdited }) => isEdited)}>
        <Form label="Add a time off" onSubmit={add}>
          <Days draft={days} />
          <Field label="From" type="time" draft={from} isRequired width="narrow" />
          <Field label="Until" type="time" draft={to} isRequired width="narrow" />
          <Button kind="positive" isBusy={action.isBusy}>Add</Button>
        </Form>
        <Hint>A night belongs to the day on which it starts.</Hint>
      </Fold>
      <Outcome progress={action} />
    </div>
  );
}

function Days({ draft }: { readonly draft: Draft }): VNode {
  const chosen = draft.value.split(",");
  const toggle = (day: string) =>
    draft.set(DAYS.filter((other) => chosen.includes(other) !== (other === day)).join());
  return (
    <div class="ovs-days" role="group" aria-label="Days">
      {DAYS.map((day, index) => (
        <label key={day}>
          <input
            type="checkbox"
            checked={chosen.includes(day)}
            // With no day, the text would mean every day. So the browser asks for one.
            required={draft.value === "" && index === 0}
            onChange={() => toggle(day)}
          />
          {DAY_NAMES[index]}
        </label>
      ))}
    </div>
  );
}
