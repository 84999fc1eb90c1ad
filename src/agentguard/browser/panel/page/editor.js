// Changing a call's arguments before approving it.

import { make } from "./dom.js";

const MAX_ROWS = 8;
const NOT_SHOWN = "Unchanged. Type here to replace all of it";

export class Editor {
  #inputs = new Map();

  constructor(editors, onchange) {
    const fields = make("div.fields", { hidden: true }, ...editors.map((each) => this.#field(each)));
    this.toggle = make("button.quiet", { ariaExpanded: "false" }, "Change arguments");
    this.toggle.onclick = () => {
      fields.hidden = !fields.hidden;
      this.toggle.ariaExpanded = String(!fields.hidden);
      this.toggle.textContent = fields.hidden ? "Change arguments" : "Discard changes";
      // What is out of sight is never sent.
      for (const input of this.#inputs.values()) input.value = input.defaultValue;
      onchange();
    };
    this.element = make("div.editor", { hidden: !editors.length }, this.toggle, fields);
  }

  get controls() {
    return [this.toggle, ...this.#inputs.values()];
  }

  /** What was typed, for each argument that it differs from. */
  get edits() {
    const changed = [...this.#inputs].filter(([, input]) => input.value !== input.defaultValue);
    return changed.map(([name, input]) => [name, input.value]);
  }

  #field({ name, label, is_text, text }) {
    const rows = Math.min((text ?? "").split("\n").length, MAX_ROWS);
    const placeholder = text === null ? NOT_SHOWN : "";
    const input = make("textarea", { defaultValue: text ?? "", rows, placeholder, spellcheck: false, ariaLabel: label });
    this.#inputs.set(name, input);
    return make("label", {}, make("span", {}, make("code", {}, label), !is_text && make("span.muted", {}, " as JSON")), input);
  }
}
