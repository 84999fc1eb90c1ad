// One request, with its answers.

import { api } from "./api.js";
import { make, prose, say } from "./dom.js";
import { Editor } from "./editor.js";
import { preview } from "./preview.js";
import { whenSteady } from "./steady.js";

// The button's label, and its look.
const ANSWERS = {
  once: ["Allow once", "primary"],
  session: ["This session", ""],
  always: ["Always", ""],
  deny: ["Deny", "refuse"],
  never: ["Never", "refuse"],
};
const PLAN_ANSWERS = {
  once: ["Approve plan", "primary"],
  deny: ["Cancel plan", "refuse"],
};
const REFUSALS = ["deny", "never"];
const URGENT_SECONDS = 10;
const UNKNOWN = { title: "Outcome unknown", detail: "The store cannot be reached. Someone else may have answered." };

export class Card {
  left = false; // The store no longer lists it as waiting.
  outcome = null;
  settledAt = null;
  #busy = false;
  #answered = false;

  constructor(request, now) {
    this.request = request;
    this.span = Math.max(request.deadline - now, 1);
    this.answers = request.steps.length ? PLAN_ANSWERS : ANSWERS;
    this.clock = make("span.clock", { role: "timer" });
    this.meter = make("div.meter");
    this.error = make("p.error", { role: "alert", hidden: true });
    this.detail = make("p.outcome", { role: "status", hidden: true });
    this.note = make("input.note", {
      placeholder: "Note to the agent, sent with a refusal",
      ariaLabel: "Note to the agent, sent with a refusal",
      maxLength: 2000,
    });
    this.editor = new Editor(request.why_not ? [] : request.editors, () => this.#enable());
    this.boxes = request.steps.map(() => make("input", { type: "checkbox", checked: true }));
    this.buttons = new Map(Object.keys(this.answers).map((each) => [each, this.#button(each)]));
    const title = request.steps.length ? "Proposed plan" : request.tool;
    this.element = make(
      "article.box.card",
      { tabIndex: -1, ariaLabel: title, oninput: () => this.#enable() },
      this.meter,
      make("header", {}, make("h3", {}, title), this.clock),
      make("p.who", {}, ...["tenant", "agent", "user", "session"].map((key) => labelled(key, request[key]))),
      ...request.reasons.map((reason) => make("p.why", {}, ...prose(reason))),
      request.steps.length ? this.#steps() : preview(request.preview),
      this.editor.element,
      memory(request),
      approvers(request),
      make("div.answers", {}, ...this.buttons.values()),
      this.note,
      this.error,
      this.detail,
    );
    this.#enable();
    this.tick(now);
  }

  stillAsks(request) {
    return !this.left && JSON.stringify(request) === JSON.stringify(this.request);
  }

  isOver(now) {
    return this.left || this.#answered || now >= this.request.deadline;
  }

  tick(now) {
    if (this.settledAt !== null) return;
    const left = Math.max(0, this.request.deadline - now);
    say(this.clock, this.isOver(now) ? "Checking…" : `${duration(Math.ceil(left))} left`);
    this.meter.style.transform = `scaleX(${left / this.span})`;
    this.element.classList.toggle("urgent", left < URGENT_SECONDS);
    this.#enable();
  }

  /** What the store says became of it, or null if it still waits there. */
  show(outcome) {
    if (outcome && JSON.stringify(outcome) === JSON.stringify(this.outcome)) return;
    this.outcome = outcome;
    if (!outcome) this.#answered = false;
    this.#settle(outcome);
  }

  showUnknown() {
    if (!this.outcome) this.#settle(UNKNOWN);
  }

  #settle(outcome) {
    // The card keeps its size, so that nothing below it moves.
    this.settledAt = outcome && performance.now();
    this.element.classList.toggle("settled", Boolean(outcome));
    this.element.classList.toggle("unexpected", !outcome?.expected);
    if (outcome) say(this.clock, outcome.title);
    say(this.detail, outcome?.detail);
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
    const closed = this.#busy || this.#answered || this.left || this.settledAt !== null;
    if (closed && this.element.contains(document.activeElement)) {
      this.element.focus({ preventScroll: true }); // Never the next request's button.
    }
    for (const input of [this.note, ...this.boxes, ...this.editor.controls]) input.disabled = closed;
    const edited = this.editor.edits.length > 0;
    for (const [choice, button] of this.buttons) {
      const barred = !REFUSALS.includes(choice) && (this.request.why_not || (edited && choice !== "once"));
      button.disabled = Boolean(closed || barred || !this.request.options.includes(choice));
    }
    say(this.buttons.get("once"), edited ? "Allow as changed" : this.answers.once[0]);
    if (this.boxes.length && !this.#kept().length) this.buttons.get("once").disabled = true;
  }

  async #answer(choice) {
    const keep = this.boxes.length && choice === "once" ? this.#kept() : null;
    const edits = Object.fromEntries(choice === "once" ? this.editor.edits : []);
    const { id, tenant } = this.request;
    this.#busy = true;
    this.#enable();
    try {
      await api("answer", { id, tenant, choice, note: this.note.value, keep, edits });
      say(this.error, null);
      this.#answered = true;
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

function approvers({ needs, why_not }) {
  if (why_not) return make("p.why.needs", {}, `You can only refuse. ${why_not}`);
  return needs && make("p.why.muted", {}, ...prose(`This must be approved by ${needs}.`));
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

function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}
