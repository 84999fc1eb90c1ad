// The stop switch. It is in the page's header, with all that it has to say, so always in view.

import { api } from "./api.js";
import { $, make, reconcile, say } from "./dom.js";
import { whenSteady } from "./steady.js";

const SLOW_MS = 2000;

let stopped = false;
let stopping = false;
let slow = false;
// The panel's program keeps a failure for every tab. This tab keeps one that never got there.
let reported = "";
let undelivered = "";

export function showStops(stops, failure, known) {
  stopped = known && stops.some(({ target, tenant }) => target === "all" && !tenant);
  reported = failure;
  if (stopped) undelivered = "";
  reconcile($("stops"), stops, banner);
  render();
}

function render() {
  $("stop").textContent = stopping && !stopped ? "Stopping…" : "Stop all agents";
  $("stop").disabled = stopping || stopped;
  const failure = reported || undelivered;
  let text = failure && `NOT stopped. ${failure} Try again, or end the agents yourself.`;
  if (stopping && (slow || failure)) text = "NOT stopped yet. Still waiting for the store to answer.";
  say($("why-not-stopped"), text);
  $("not-stopped").hidden = !text || stopped;
  $("give-up").hidden = stopping;
}

async function stopAll() {
  [stopping, slow] = [true, false];
  render();
  const timer = setTimeout(() => {
    slow = true;
    render();
  }, SLOW_MS);
  undelivered = "";
  try {
    await api("stop", {});
    reported = "";
  } catch (error) {
    if (error.status === 503) reported ||= error.message;
    else undelivered = error.message;
  }
  clearTimeout(timer);
  stopping = false;
  render();
}

function banner({ tenant, target, name, reason }) {
  const of = tenant && ` of the tenant ${tenant}`;
  const what = target === "all" ? `All agents${of} are stopped.` : `Stopped: ${name}${of}.`;
  const error = make("span.error", { role: "alert", hidden: true });
  const lift = () => api("resume", { tenant, target }).catch(({ message }) => say(error, `Not resumed. ${message}`));
  const resume = whenSteady(make("button", {}, "Resume"), lift);
  const why = reason && make("bdi", {}, `(${reason})`);
  return make("p.banner.bad", {}, make("strong", {}, what), why, error, resume);
}

$("stop").addEventListener("click", stopAll);
whenSteady($("give-up"), () => {
  undelivered = "";
  render();
  api("give-up", {}).catch(() => null); // If it fails, the banner stays.
});
