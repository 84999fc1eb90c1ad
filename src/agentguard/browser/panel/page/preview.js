// A call as the gate has written it out, with its diff coloured.

import { make } from "./dom.js";

const MAX_COLOURED_LINES = 2000;
const HUNK = /^@@ -[\d?]+(?:,(\d+))? \+[\d?]+(?:,(\d+))? @@(?: place unknown)?$/;

export function preview(text) {
  const lines = text.split("\n");
  const kinds = kindsOf(lines);
  const line = (each, place) => make("span", { className: kinds[place] }, `${each}\n`);
  const box = make("pre", {}, ...(lines.length > MAX_COLOURED_LINES ? [text] : lines.map(line)));
  // What matters may come last, so a preview that is cut short must say so.
  const unfold = make("button.unfold", { hidden: true }, "There is more. Show all of it");
  unfold.onclick = () => box.classList.add("whole");
  new ResizeObserver(() => (unfold.hidden = box.scrollHeight <= box.clientHeight + 1)).observe(box);
  return make("div.preview", {}, box, unfold);
}

/** A line means what its place says: inside a hunk, `--- a` is the removal of `-- a`. */
function kindsOf(lines) {
  const header = lines.findIndex((line) => HUNK.test(line)) - 2;
  let [before, after] = [0, 0];
  return lines.map((line, place) => {
    if (before > 0 || after > 0) {
      if (line[0] !== "+") before--;
      if (line[0] !== "-") after--;
      return { "+": "added", "-": "removed" }[line[0]] ?? "";
    }
    const hunk = line.match(HUNK);
    if (hunk) [before, after] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
    return hunk || place === header || place === header + 1 ? "aside" : "";
  });
}
