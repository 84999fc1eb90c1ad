// A click is meant for what was under the pointer a moment ago. So a button that matters works
// only once it has stood still, and in sight, for longer than a person takes to react.

const SETTLE_MS = 800;
const seen = new WeakMap();

/** Note where a button is now. Says whether it has been there long enough. */
function isSteady(button) {
  const { top, left } = button.getBoundingClientRect();
  const now = performance.now();
  const onScreen = `${Math.round(top)} ${Math.round(left)}`;
  const layout = `${Math.round(top + scrollY)} ${Math.round(left + scrollX)} ${document.body.scrollHeight}`;
  const last = seen.get(button);
  // A move with no change of layout is the person's own scrolling.
  const moved = !last || document.hidden || (onScreen !== last.onScreen && layout !== last.layout);
  const since = moved ? now : last.since;
  seen.set(button, { onScreen, layout, since });
  return now - since >= SETTLE_MS;
}

function survey() {
  const buttons = [...document.querySelectorAll("button.steady:enabled")];
  const waits = buttons.map((button) => String(!isSteady(button)));
  buttons.forEach((button, place) => {
    if (button.ariaDisabled !== waits[place]) button.ariaDisabled = waits[place];
  });
}

export function whenSteady(button, act) {
  let pressedEarly = false;
  button.classList.add("steady");
  button.ariaDisabled = "true";
  button.addEventListener("pointerdown", () => (pressedEarly = !isSteady(button)));
  button.addEventListener("click", (event) => {
    const byPointer = event.detail > 0;
    if (isSteady(button) && !(byPointer && pressedEarly)) act();
  });
  return button;
}

setInterval(survey, 100);
document.addEventListener("visibilitychange", () => {
  for (const button of document.querySelectorAll("button.steady")) seen.delete(button);
});
