// What the layout says about text that the markup does not: gaps, raised figures and strikes.

const SIGN = /^"([.,:\/+\-−–%‰°×\p{Sc}]{1,2})"$/u;
const DESCENT = 0.21; // The share of a line's box that lies below the baseline, in usual fonts.

// Stands for a gap in code until `mergeRuns` has placed it.
const CODE_GAP = "<!--gap-->";

const isPreformatted = (view) => /^(pre|pre-wrap|break-spaces)$/.test(view.style.whiteSpace);
const baselineOf = (box) => box.bottom - box.height * DESCENT;

// A decimal point, a minus or a currency sign that a style sheet draws against a number.
const drawnSign = (element, pseudo) => {
  const style = getComputedStyle(element, pseudo);
  const sign = style.content.match(SIGN)?.[1];
  if (!sign || style.display !== "inline" || style.visibility !== "visible" || style.opacity < 0.05) return "";
  const side = pseudo === "::before" ? "Right" : "Left";
  if (parseFloat(style[`margin${side}`]) + parseFloat(style[`padding${side}`]) < 2) return sign;
  return side === "Right" ? `${sign} ` : ` ${sign}`;
};
const withDrawnSigns = (node) => {
  const parent = parentOf(node);
  if (!(parent instanceof Element)) return node.data;
  const before = !node.previousSibling && /^\p{Sc}?\d/u.test(node.data) ? drawnSign(parent, "::before") : "";
  const after = !node.nextSibling && /\d$/.test(node.data) ? drawnSign(parent, "::after") : "";
  return before + node.data + after;
};

// Shops often strike a price out with a thin, positioned box in place of `line-through`.
const isCrossedOut = (line, holder) =>
  ["::before", "::after"].some((pseudo) => {
    const style = getComputedStyle(holder, pseudo);
    if (style.content === "none" || style.display === "none" || style.position !== "absolute") return false;
    const border = parseFloat(style.borderTopWidth) + parseFloat(style.borderBottomWidth);
    const [box, height, width] = [boxOf(holder), parseFloat(style.height), parseFloat(style.width)];
    const drawn = (border || (height && rgba(style.backgroundColor)[3])) && style.opacity >= 0.05;
    const [left, top] = [box.left + parseFloat(style.left), box.top + parseFloat(style.top)];
    const across = Math.min(left + width, line.right) - Math.max(left, line.left) > line.width * 0.7;
    return drawn && height <= 4 && across && Math.abs(top + height / 2 - (line.top + line.bottom) / 2) < line.height / 4;
  });

// How a run of text stands to the run before it: "apart", "sup", "sub", or "" where it just goes on.
const relation = (last, next) => {
  const [a, b] = [last.lines.at(-1), next.lines[0]];
  const digits = /\d$/.test(last.text) && /^\d/.test(next.text);
  const shift = (baselineOf(b) - baselineOf(a)) / last.size;
  // A word may wrap anywhere, as Chinese does, but a number does not.
  if (Math.abs(shift) > 0.9) return digits || last.block !== next.block ? "apart" : "";
  const gap = Math.max(b.left - a.right, a.left - b.right) / Math.min(last.size, next.size);
  const smaller = next.size < last.size * 0.9;
  // Boxes side by side are often lined up by their tops, which raises nothing.
  const mayRise = last.block === next.block ? next.size <= last.size : smaller;
  if (gap < 0.5 && shift < -0.17 && mayRise) return "sup";
  if (gap < 0.5 && shift > 0.12 && smaller) return "sub";
  const resized = smaller || last.size < next.size * 0.9;
  return gap > 0.15 || (digits && (resized || Math.abs(shift) > 0.17)) ? "apart" : "";
};

// Gives a function that turns each visible text node, in document order, into markup.
const textWriter = () => {
  let last = null;
  let base = null; // The last run that was neither raised nor lowered.
  const write = (node, view, lines) => {
    const text = view.style.webkitTextSecurity === "none" ? withDrawnSigns(node) : "•••";
    let markup = escaped(text);
    if (view.inMath) return markup;
    const run = { text, lines, size: parseFloat(view.style.fontSize), block: view.block };
    const touches = last && !/\s$/.test(last.text) && !/^\s/.test(text);
    const how = touches ? relation(last, run) : "";
    // The second half of an exponent goes on from the first, and what follows it from the base.
    const goesOn = touches && last.script && !how && run.size === last.size;
    const returns = touches && last.script && base && Math.abs(baselineOf(lines[0]) - baselineOf(base.lines.at(-1))) < 2;
    run.script = view.script ?? (returns ? null : goesOn ? last.script : /^su/.test(how) ? how : null);
    // A drawn sign fills the gap that it makes.
    const signed = touches && (!text.startsWith(node.data) || last.signed) && !/\s/.test(text[1] ?? "");
    const joined = signed || (last?.script && returns && !/^\d/.test(text) && lines[0].left - last.lines.at(-1).right < 2);
    run.signed = !text.endsWith(node.data);
    if (run.script && !view.marked.includes(run.script)) markup = `<${run.script}>${markup}</${run.script}>`;
    const struck = view.struck || (view.holder && /\d/.test(text) && isCrossedOut(lines[0], view.holder));
    if (struck && !view.marked.includes("del")) markup = `<del>${markup}</del>`;
    const space = how === "apart" && !joined;
    last = run;
    if (!run.script) base = run;
    return space ? (isPreformatted(view) ? CODE_GAP : " ") + markup : markup;
  };
  return Object.assign(write, { space: () => (last = null) });
};

// The part of an element's view that `textWriter` reads.
const typographyOf = (element, tag, style, outer) => {
  const inline = /^(inline|contents)$/.test(style.display);
  const outOfFlow = /absolute|fixed/.test(style.position) || style.float !== "none" || /^inline-/.test(style.display);
  const own = { s: "del", strike: "del", del: "del", sup: "sup", sub: "sub" }[tag];
  const aligned = /^inline/.test(style.display) && { super: "sup", sub: "sub" }[style.verticalAlign];
  return {
    block: inline ? outer.block : element,
    holder: style.position === "static" ? outer.holder : element,
    struck: style.textDecorationLine.includes("line-through") || (outer.struck && !outOfFlow),
    script: aligned || (/^su[pb]$/.test(tag) ? tag : inline ? outer.script : undefined),
    marked: typeof own === "string" ? [...outer.marked, own] : outer.marked,
    inMath: outer.inMath || tag === "math",
  };
};
const mergeRuns = (html) =>
  html
    // The gap after a line number goes with the number, or it would indent the line.
    .replace(new RegExp(`</(span|a|div)>((?:<(?:span|div|code)[^>]*>)*)${CODE_GAP}`, "g"), " </$1>$2")
    .replaceAll(CODE_GAP, " ")
    .replace(/<\/del>(\s*)<del>/g, "$1")
    .replace(/<\/(su[pb])><\1>/g, "");
