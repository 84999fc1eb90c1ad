// One request, with its answers.

import { api } from "./api.js";
import { make, prose, say } from "./dom.js";
import { whenSteady } from "./steady.js";

// The button's label, its look, and what the card says afterwards.
const ANSWERS = {
  once: ["Allow once", "primary", "Allowed once"],
  session: ["This session", "", "Allowed for this session"],
  always: ["Always", "", "Always allowed"],
  deny: ["Deny", "refuse", "Denied"],
  never: ["Never", "refuse", "Never allowed"],
};
const PLAN_ANSWERS = {
  once: ["Approve plan", "primary", "Plan approved"],
  deny: ["Cancel plan", "refuse", "Plan cancelled"],
};
const MAX_COLOURED_LINES = 2000;
const URGENT_SECONDS = 10;

export class Card {
  settledAt = null;
  #busy = false;

  constructor(request, now) {
    this.request = request;
    this.span = Math.max(request.deadline - now, 1);
    this.answers = request.steps.length ? PLAN_ANSWERS : ANSWERS;
    this.clock = make("span.clock", { role: "timer" });
    this.meter = make("div.meter");
    this.error = make("p.error", { role: "alert", hidden: true });
    this.note = make("input.note", {
      placeholder: "Note to the agent, sent with a refusal",
      ariaLabel: "Note to the agent, sent with a refusal",
      maxLength: 2000,
    });
    this.boxes = request.steps.map(() => make("input", { type: "checkbox", checked: true }));
    this.buttons = new Map(Object.keys(this.answers).map((each) => [each, this.#button(each)]));
    const title = request.steps.length ? "Proposed plan" : request.tool;
    this.element = make(
      "article.box.card",
      { tabIndex: -1, ariaLabel: title, oninput: () => this.#enable() },
      this.meter,
      make("header", {}, make("h3", {}, title), this.clock),
      make("p.who", {}, ...["agent", "user", "session"].map((key) => labelled(key, request[key]))),
      ...request.reasons.map((reason) => make("p.why", {}, ...prose(reason))),
      request.steps.length ? this.#steps() : preview(request.preview),
      memory(request),
      make("div.answers", {}, ...this.buttons.values()),
      this.note,
      this.error,
    );
    this.#enable();
    this.tick(now);
  }

  tick(now) {
    if (this.settledAt !== null) return;
    const left = Math.max(0, this.request.deadline - now);
    say(this.clock, `${duration(Math.ceil(left))} left`);
    this.meter.style.transform = `scaleX(${left / this.span})`;
    this.element.classList.toggle("urgent", left < URGENT_SECONDS);
    if (!left) this.gone(now);
  }

  /** The store no longer has it. If an answer is on its way, that will say why. */
  gone(now) {
    if (this.#busy || this.settledAt !== null) return;
    this.#settle(now >= this.request.deadline - 0.5 ? "Out of time: not run" : "No longer waiting");
  }

  #settle(outcome) {
    // The card keeps its size, so that nothing below it moves.
    this.settledAt = performance.now();
    this.element.classList.add("settled");
    this.clock.textContent = outcome;
    this.#enable();
  }

  #button(choice) {
    const [label, className] = this.answers[choice];
    const title = this.request.options.includes(choice) ? "" : "Not offered for this request";
    return whenSteady(make("button", { className, title }, label), () => this.#answer(choice));
  }

  #steps() {
    const step = (text, place) => {
      const [heading, ...lines] = text.split("\n");
      const details = lines.length && make("pre", {}, lines.map((line) => line.slice(3)).join("\n"));
      return make("label", {}, this.boxes[place], make("div", {}, make("b", {}, heading), details));
    };
    const hint = make("p.muted", {}, "Untick a step to drop it. Only ticked steps can run.");
    return make("div.steps", {}, ...this.request.steps.map(step), hint);
  }

  #kept() {
    return this.boxes.flatMap((box, place) => (box.checked ? [place] : []));
  }

  #enable() {
    const closed = this.#busy || this.settledAt !== null;
    if (closed && this.element.contains(document.activeElement)) {
      this.element.focus({ preventScroll: true }); // Never the next request's button.
    }
    for (const input of [this.note, ...this.boxes]) input.disabled = closed;
    for (const [choice, button] of this.buttons) {
      button.disabled = closed || !this.request.options.includes(choice);
    }
    if (this.boxes.length && !this.#kept().length) this.buttons.get("once").disabled = true;
  }

  async #answer(choice) {
    const keep = this.boxes.length && choice === "once" ? this.#kept() : null;
    this.#busy = true;
    this.#enable();
    try {
      await api("answer", { id: this.request.id, choice, note: this.note.value, keep });
      say(this.error, null);
      this.#settle(this.answers[choice][2]);
    } catch (error) {
      say(this.error, error.message);
    }
    this.#busy = false;
    this.#enable();
  }
}

function labelled(name, value) {
  return value && make("span", {}, `${name} `, make("bdi", {}, value));
}

function memory({ would_allow, would_deny }) {
  const entry = (term, rules) =>
    rules.length
      ? [make("dt", {}, term), make("dd", {}, ...rules.map((rule) => make("code", {}, rule)))]
      : [];
  const entries = [
    ...entry("“This session” or “Always” would allow", would_allow),
    ...entry("“Never” would deny", would_deny),
  ];
  return entries.length && make("dl.memory", {}, ...entries);
}

function preview(text) {
  const lines = text.split("\n");
  const line = (each) => make("span", { className: lineKind(each) }, `${each}\n`);
  const box = make("pre", {}, ...(lines.length > MAX_COLOURED_LINES ? [text] : lines.map(line)));
  // What matters may come last, so a preview that is cut short must say so.
  const unfold = make("button.unfold", { hidden: true }, "There is more. Show all of it");
  unfold.onclick = () => box.classList.add("whole");
  new ResizeObserver(() => (unfold.hidden = box.scrollHeight <= box.clientHeight + 1)).observe(box);
  return make("div.preview", {}, box, unfold);
}

function lineKind(line) {
  if (/^(-> |--- |\+\+\+ |@@ )/.test(line)) return "aside";
  return { "+": "added", "-": "removed" }[line[0]] ?? "";
}

function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}
