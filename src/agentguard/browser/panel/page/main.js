// Polls the panel, and hands what has changed to each part of the page.

import { api } from "./api.js";
import { setClock, setOnline, showRequests } from "./approvals.js";
import { showAudit } from "./audit.js";
import { $, say } from "./dom.js";
import { showHosts } from "./hosts.js";
import { showStops } from "./stop.js";

const RETRY_MS = 1500;
const BREATH_MS = 100;
const NO_TOKEN =
  "This tab does not have the panel's token. Open the whole address that the panel printed " +
  "when it last started, with the part after #.";
const STALLED = "The store does not answer. Another program may have locked it, so this page may be out of date.";

let state = null;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function show() {
  say($("who"), state.who);
  if (!state.stops) return; // The store has never been read.
  document.querySelector("main").hidden = false;
  $("observe").hidden = !state.policy?.observe;
  $("notify").hidden = state.notifies || window.Notification?.permission !== "default";
  const replaced = state.replaced && new Date(state.replaced * 1000).toLocaleString("sv");
  say($("replaced"), replaced && `The store's file was replaced at ${replaced}. This page shows the new one: check its stops and lists.`);
  showHosts(state);
  announce(showRequests(state));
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
  let seen = {};
  for (;;) {
    try {
      const update = await api(`poll?${new URLSearchParams(seen)}`);
      seen = update.seen;
      state = update.state ?? state;
      const problem = state.problem || (seen.stalled && STALLED);
      setClock(update.now);
      setOnline(!problem);
      setLink(problem ? "No store" : "Live", problem ? "lost" : "live");
      say($("problem"), problem);
      say($("unaudited"), seen.unaudited);
      showStops(state.stops ?? [], seen.failed_stop, !problem);
      if (update.state) show();
      showAudit(seen.log, state.audit);
      if (!document.hidden) await sleep(BREATH_MS);
    } catch (error) {
      const locked = error.status === 401;
      setLink(locked ? "Locked" : "Offline", "lost");
      say($("problem"), locked ? NO_TOKEN : error.message);
      if (locked) break;
      setOnline(false);
      seen = {};
      await sleep(RETRY_MS);
    }
  }
  document.querySelector("main").hidden = $("stops").hidden = $("stop").disabled = true;
}

$("notify").addEventListener("click", () => Notification.requestPermission().then(show));
follow();
