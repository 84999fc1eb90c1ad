// The list of requests. New ones join at its end, and none leaves while the pointer is over it.

import { api } from "./api.js";
import { Card } from "./card.js";
import { $, say } from "./dom.js";

const LINGER_MS = { expected: 2500, other: 30000 };
const MAX_SETTLED = 50;
const MAX_ASKED = 50;

const cards = new Map();
let waiting = new Set();
let clockOffset = 0;
let pointerInside = false;
let online = true;
let asking = false;

const now = () => Date.now() / 1000 + clockOffset;

/** Countdowns follow the panel's clock, which a forwarded port may put on another machine. */
export function setClock(seconds) {
  clockOffset = seconds - Date.now() / 1000;
}

export function setOnline(value) {
  online = value;
}

/** Returns the requests that are new. */
export function showRequests(state) {
  waiting = new Set(state.waiting);
  // One that is over comes back if the store is restored, or if it has come to need another approver.
  const fresh = state.requests.filter((request) => !cards.get(request.key)?.stillAsks(request));
  for (const request of fresh) {
    cards.get(request.key)?.element.remove();
    cards.set(request.key, new Card(request, now()));
    $("requests").append(cards.get(request.key).element);
  }
  const unseen = state.waiting.filter((id) => !cards.has(id)).length;
  say($("more"), unseen && `${unseen} less urgent ones will follow.`);
  say($("count"), waiting.size && String(waiting.size));
  document.title = waiting.size ? `(${waiting.size}) agentguard` : "agentguard";
  tick();
  return fresh;
}

/** Only the store knows what became of a request, so it is asked until the outcome is certain. */
async function askOutcomes() {
  const unsure = [...cards].filter(([, card]) => card.isOver(now()) && !card.outcome?.expected);
  if (!online) for (const [, card] of unsure) card.showUnknown();
  if (!online || asking || !unsure.length) return;
  asking = true;
  while (unsure.length) {
    const some = unsure.splice(0, MAX_ASKED);
    const keys = some.map(([key]) => key).join("\n");
    const found = await api(`outcomes?${new URLSearchParams({ keys })}`).catch(() => null);
    for (const [key, card] of some) {
      if (found) card.show(found[key]);
      else card.showUnknown();
    }
  }
  asking = false;
}

function tick() {
  for (const [id, card] of cards) {
    card.left = !waiting.has(id);
    card.tick(now());
  }
  askOutcomes();
  const settled = [...cards].filter(([, card]) => card.left && card.outcome);
  if (!pointerInside || settled.length > MAX_SETTLED) {
    for (const [id, card] of settled) {
      if (performance.now() - card.settledAt < LINGER_MS[card.outcome.expected ? "expected" : "other"]) continue;
      if (card.element.contains(document.activeElement)) {
        $("approvals-title").focus({ preventScroll: true });
      }
      card.element.remove();
      cards.delete(id);
    }
  }
  $("idle").hidden = cards.size > 0 || !online;
}

$("requests").addEventListener("pointerenter", () => (pointerInside = true));
$("requests").addEventListener("pointerleave", () => (pointerInside = false));
setInterval(tick, 250);
