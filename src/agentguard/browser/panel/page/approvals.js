// The list of requests. New ones join at its end, and none leaves while the pointer is over it.

import { Card } from "./card.js";
import { $, say } from "./dom.js";

const LINGER_MS = 2500;
const MAX_SETTLED = 50;

const cards = new Map();
let waiting = new Set();
let clockOffset = 0;
let pointerInside = false;

const now = () => Date.now() / 1000 + clockOffset;

/** Countdowns follow the panel's clock, which a forwarded port may put on another machine. */
export function setClock(seconds) {
  clockOffset = seconds - Date.now() / 1000;
}

/** Returns the requests that are new. */
export function showRequests(state) {
  waiting = new Set(state.requests.map((request) => request.id));
  const fresh = state.requests.filter((request) => {
    const card = cards.get(request.id);
    return !card || card.left; // One that was crowded out by more urgent ones can come back.
  });
  for (const request of fresh) {
    cards.get(request.id)?.element.remove();
    cards.set(request.id, new Card(request, now()));
    $("requests").append(cards.get(request.id).element);
  }
  const unseen = state.waiting - state.requests.length;
  say($("more"), unseen && `${unseen} less urgent ones will follow.`);
  say($("count"), state.waiting && String(state.waiting));
  document.title = state.waiting ? `(${state.waiting}) agentguard` : "agentguard";
  tick();
  return fresh;
}

function tick() {
  for (const [id, card] of cards) {
    card.left = !waiting.has(id);
    if (card.left) card.gone(now());
    card.tick(now());
  }
  const settled = [...cards].filter(([, card]) => card.left && card.settledAt !== null);
  if (!pointerInside || settled.length > MAX_SETTLED) {
    for (const [id, card] of settled) {
      if (performance.now() - card.settledAt < LINGER_MS) continue;
      if (card.element.contains(document.activeElement)) {
        $("approvals-title").focus({ preventScroll: true });
      }
      card.element.remove();
      cards.delete(id);
    }
  }
  $("idle").hidden = cards.size > 0;
}

$("requests").addEventListener("pointerenter", () => (pointerInside = true));
$("requests").addEventListener("pointerleave", () => (pointerInside = false));
setInterval(tick, 250);
