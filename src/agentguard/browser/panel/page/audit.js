// The live audit, newest first.

import { $, make, reconcile, say } from "./dom.js";

const MAX_ROWS = 200;
const TONES = {
  good: ["allowed", "ok", "loaded"],
  asked: ["approved", "pending", "observed"],
  bad: ["blocked", "withheld", "rejected", "error", "torn", "stop"],
};

const selects = [...$("filters").querySelectorAll("select")];
let settings = { given: true, kept: 0, problem: null };
let events = new Map();
let frozen = null;

export function showEvents(arrived, audit) {
  settings = audit;
  for (const event of arrived) {
    event.text = event.fields.map(([, value]) => value).join("\n").toLowerCase();
    events.set(event.number, event);
  }
  if (events.size > settings.kept) events = new Map([...events].slice(-settings.kept));
  render();
}

function render() {
  const source = frozen ?? events;
  const all = [...source.values()].reverse();
  const words = $("search").value.toLowerCase().split(/\s+/);
  const matching = all.filter(
    (event) =>
      selects.every(({ name, value }) => !value || event[name] === value) &&
      words.every((word) => event.text.includes(word)),
  );
  const shown = matching.slice(0, MAX_ROWS).map((event) => event.number);
  reconcile($("events"), shown, (number) => row(source.get(number)));
  for (const select of selects) offer(select, all);
  say($("shown"), all.length && `${shown.length} of the last ${all.length}`);
  say($("audit-note"), settings.problem || (!shown.length && whyEmpty(all)));
  $("filters").hidden = !settings.given;
}

function whyEmpty(all) {
  if (!settings.given) return "No audit log was given. Start the panel with --audit LOG.";
  return all.length ? "No event matches." : "No events yet.";
}

function offer(select, all) {
  const values = new Set(["", select.value, ...all.map((event) => event[select.name])]);
  const chosen = select.value;
  reconcile(select, [...values].sort(), (value) => make("option", { value }, value || select.ariaLabel));
  select.value = chosen;
}

function row(event) {
  const label = event.outcome || event.kind;
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(label)) ?? "plain";
  const time = new Date(event.time);
  const summary = make(
    "summary",
    {},
    make("time", { title: event.time }, isNaN(time) ? "" : time.toTimeString().slice(0, 8)),
    make(`span.tag.${tone}`, {}, label),
    make("bdi.tool", {}, event.tool || event.kind),
    make("code.subject", {}, event.subject),
    event.why && make("bdi.reason", {}, event.why),
  );
  const details = make("details", {}, summary);
  const field = ([name, value]) => [make("dt", {}, name), make("dd", {}, make("code", {}, value))];
  const fill = () => details.append(make("dl", {}, ...event.fields.flatMap(field)));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

$("filters").addEventListener("input", render);
$("pause").addEventListener("click", () => {
  frozen = frozen ? null : new Map(events);
  $("pause").ariaPressed = String(Boolean(frozen));
  render();
});
