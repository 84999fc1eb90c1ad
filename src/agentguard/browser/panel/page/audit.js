// The audit, newest first. The panel's program does the searching, so it covers the whole log.

import { api } from "./api.js";
import { $, make, reconcile, say } from "./dom.js";

const PAGE = 100;
const MAX_LIVE_ROWS = 500;
const TYPING_MS = 200;
const TONES = {
  good: ["allowed", "ok", "loaded"],
  asked: ["approved", "accepted", "pending", "observed"],
  bad: ["blocked", "withheld", "rejected", "error", "torn", "stop"],
};

const selects = [...$("filters").querySelectorAll("select")];
// Each menu also offers whatever has been seen.
const offered = {
  outcome: new Set(["allowed", "approved", "blocked", "error", "observed", "pending", "withheld"]),
  kind: new Set(["action", "answer", "decision", "grant", "plan", "policy", "result", "resume", "stop"]),
  tool: new Set(),
  agent: new Set(),
};
let settings = null;
let logVersion = null;
let paused = false;
let typing;
// One search. `top` and `next` are the positions in the log between which it has been read.
let view = newView();

function newView() {
  return { events: [], wanted: PAGE, started: false, top: null, next: null, version: null, busy: false, problem: null };
}

export function showAudit(version, audit) {
  [logVersion, settings] = [version, audit];
  render();
  load(view);
}

function parameters() {
  const given = Object.fromEntries([...new FormData($("filters"))].filter(([, value]) => value));
  if (given.since) given.since = new Date(given.since).toISOString();
  // The field names a minute, and the whole of that minute counts.
  if (given.until) given.until = new Date(new Date(given.until).getTime() + 59999).toISOString();
  return given;
}

/** Bring a search up to date, then fill its page, until another search takes its place. */
async function load(own) {
  if (own.busy || !settings?.given) return;
  own.busy = true;
  try {
    while (own === view) {
      const older = own.next && own.events.length < own.wanted;
      if (!older && own.started && (paused || own.version === logVersion)) break;
      const [version, from] = [logVersion, older ? { before: own.next } : own.top ? { after: own.top } : {}];
      const found = await api(`audit?${new URLSearchParams({ ...parameters(), ...from })}`);
      own.problem = found.problem;
      if (older) {
        own.events.push(...found.events);
        own.next = found.next;
      } else {
        addNewest(own, found);
        own.version = version;
      }
      render();
    }
  } catch (error) {
    own.problem = error.message;
  }
  own.busy = false;
  render();
}

function addNewest(own, { events, top, next, joins }) {
  Object.assign(own, { top, started: true }, joins ? { events: [...events, ...own.events] } : { events, next });
  const most = Math.max(MAX_LIVE_ROWS, own.wanted);
  if (own.events.length > most) {
    own.events.length = most;
    own.next = own.events.at(-1).position;
  }
}

function render() {
  if (!settings) return;
  const { events, next, started, wanted, problem } = view;
  const searching = settings.given && (!started || (next && events.length < wanted));
  const byPosition = new Map(events.map((event) => [event.position, event]));
  reconcile($("events"), [...byPosition.keys()], (position) => row(byPosition.get(position)));
  for (const select of selects) offer(select, events);
  const scope = settings.kept ? ` of the last ${settings.kept.toLocaleString("en")}` : "";
  say($("shown"), events.length && `${next ? "the newest " : ""}${events.length}${scope}`);
  say($("audit-note"), problem || (searching ? "Searching…" : !events.length && whyEmpty()));
  $("older").hidden = !next || searching;
  $("filters").hidden = !settings.given;
}

function whyEmpty() {
  if (!settings.given) return "No audit log was given. Start the panel with --audit LOG.";
  if (!Object.keys(parameters()).length) return "No events yet.";
  return settings.kept ? `None of the last ${settings.kept.toLocaleString("en")} events matches. Older ones need a log file.` : "No event matches.";
}

function offer(select, events) {
  const [values, chosen] = [offered[select.name], select.value];
  for (const event of events) values.add(event[select.name]);
  reconcile(select, [...values.add("")].sort(), (value) => make("option", { value }, value || select.ariaLabel));
  select.value = chosen;
}

function row(event) {
  const label = event.outcome || event.kind;
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(label)) ?? "plain";
  const time = new Date(event.time);
  const summary = make(
    "summary",
    {},
    // Swedish writes dates as ISO 8601 does.
    make("time", { title: event.time }, isNaN(time) ? "" : time.toLocaleString("sv")),
    make(`span.tag.${tone}`, {}, label),
    make("bdi.tool", {}, event.tool || event.kind),
    make("bdi.agent", {}, [event.agent, event.tenant].filter(Boolean).join(", ")),
    (event.subject || event.file) &&
      make("code.subject", {}, make("span", {}, event.subject), event.file && make("span.file", {}, event.file)),
    event.why && make("bdi.reason", {}, event.why),
  );
  const details = make("details", {}, summary);
  const field = ([name, value]) => [make("dt", {}, name), make("dd", {}, make("code", {}, value))];
  const fill = () => details.append(make("dl", {}, ...event.fields.flatMap(field)));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

$("filters").addEventListener("submit", (event) => event.preventDefault());
$("filters").addEventListener("input", () => {
  view = Object.assign(newView(), { busy: true });
  render();
  clearTimeout(typing);
  typing = setTimeout(() => load((view = newView())), TYPING_MS);
});
$("older").addEventListener("click", () => {
  view.wanted = view.events.length + PAGE;
  load(view);
});
$("pause").addEventListener("click", () => {
  paused = !paused;
  $("pause").ariaPressed = String(paused);
  load(view);
});
