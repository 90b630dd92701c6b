/**
 * A command can end between the two halves of a double tap. The second would then land on whatever
 * has taken the button's place: Resume after Pause, or the next device's Approve.
 * @module
 */

const DOUBLE_TAP_MS = 500;

/** Handles a container's clicks. While it is marked, page.css lets no pointer reach its buttons. */
export function ignoreSecondTap(event: MouseEvent): void {
  const isByKeyboard = event.detail === 0;
  if (isByKeyboard || (event.target as Element).closest("button") === null) return;
  const { dataset } = event.currentTarget as HTMLElement;
  dataset.tapped = "";
  setTimeout(() => delete dataset.tapped, DOUBLE_TAP_MS);
}
