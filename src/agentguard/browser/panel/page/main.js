// Polls the panel, and holds the stop switch.

import { api } from "./api.js";
import { setClock, showRequests } from "./approvals.js";
import { showEvents } from "./audit.js";
import { $, make, reconcile, say } from "./dom.js";
import { showHosts } from "./hosts.js";
import { whenSteady } from "./steady.js";

const RETRY_MS = 1500;
const BREATH_MS = 100;
const NO_TOKEN =
  "This tab does not have the panel's token. Open the whole address that the panel printed " +
  "when it last started, with the part after #.";

let state = null;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const send = (name, body) => api(name, body).catch((error) => say($("problem"), error.message));

function show() {
  say($("problem"), state.problem);
  $("stop").disabled = false;
  if (!state.policy) return; // The store has never been read.
  document.querySelector("main").hidden = false;
  $("observe").hidden = !state.policy.observe;
  $("notify").hidden = state.notifies || window.Notification?.permission !== "default";
  $("stop").disabled = state.stops.some((stop) => stop.target === "all");
  reconcile($("stops"), state.stops, stopBanner);
  showHosts(state);
  announce(showRequests(state));
}

function stopBanner({ target, name, reason }) {
  const what = target === "all" ? "All agents are stopped." : `Stopped: ${name}.`;
  const resume = whenSteady(make("button", {}, "Resume"), () => send("resume", { target }));
  const why = reason && make("bdi", {}, `(${reason})`);
  return make("p.banner.bad", {}, make("strong", {}, what), why, resume);
}

function announce([request]) {
  if (!request) return;
  const body = `${request.agent || "An agent"} asks to use ${request.tool}.`.slice(0, 120);
  $("spoken").textContent = body;
  if (!state.notifies && window.Notification?.permission === "granted" && !document.hasFocus()) {
    new Notification("agentguard: approval needed", { body }).onclick = () => focus();
  }
}

function setLink(text, className) {
  say($("link"), text);
  $("link").className = className;
}

async function follow() {
  let version = 0;
  let event = 0;
  for (;;) {
    try {
      const update = await api(`poll?version=${version}&event=${event}`);
      version = update.version;
      event = update.events.at(-1)?.number ?? event;
      setClock(update.now);
      setLink("Live", "live");
      state = update.state ?? state;
      if (update.state) show();
      showEvents(update.events, state.audit);
      if (!document.hidden) await sleep(BREATH_MS);
    } catch (error) {
      const locked = error.status === 401;
      setLink(locked ? "Locked" : "Offline", "lost");
      say($("problem"), locked ? NO_TOKEN : error.message);
      if (locked) break;
      version = 0;
      await sleep(RETRY_MS);
    }
  }
  document.querySelector("main").hidden = $("stops").hidden = $("stop").disabled = true;
}

$("stop").addEventListener("click", () => send("stop", {}));
$("notify").addEventListener("click", () => Notification.requestPermission().then(show));
follow();
