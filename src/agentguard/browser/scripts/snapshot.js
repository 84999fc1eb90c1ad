// The visible part of the document as markup, with a reference on each control.

const SKIPPED = new Set("script style noscript template head link meta base title".split(" "));
const VOID = new Set("area br col embed hr img input source track wbr".split(" "));
const OPAQUE = new Set("canvas video audio object embed".split(" "));
const FIELDS = new Set(["input", "select", "textarea"]);
const CONTROLS = new Set([...FIELDS, "button", "summary"]);
const ROLES = /^(button|checkbox|combobox|link|menuitem\w*|option|radio|searchbox|slider|spinbutton|switch|tab|textbox|treeitem)$/;
const CELL_ROLES = /^(cell|gridcell|columnheader|rowheader)$/;
const KEPT = new Set(
  `action alt aria-checked aria-expanded aria-label aria-level aria-pressed aria-selected
  autocomplete colspan datetime disabled for form formaction formmethod height href id label max
  method min multiple name open placeholder readonly required reversed role rowspan src start title
  type width`.split(/\s+/),
);
// These would change how the text that follows is parsed.
const REWRITTEN = /^(html|body|frameset|slot|xmp|plaintext|listing|noembed|noframes|font)$|[^a-z0-9]/;
const MAX_DEPTH = 120;
const MAX_CHARACTERS = 30e6;

const escaped = (text) => text.replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
const isControl = (element, tag, view, outer) =>
  CONTROLS.has(tag) ||
  (tag === "a" && attribute(element, "href") !== null) ||
  ROLES.test(attribute(element, "role") ?? "") ||
  attribute(element, "onclick") !== null ||
  attribute(element, "draggable") === "true" ||
  /^(|true|plaintext-only)$/.test(attribute(element, "contenteditable") ?? "false") ||
  (/^(pointer|grab|move)$/.test(view.style.cursor) && view.style.cursor !== outer.style?.cursor);
const isMasked = (element) =>
  element.type === "password" || getComputedStyle(element).webkitTextSecurity !== "none";
const labelOf = (field) =>
  tidy([...(field.labels ?? []), ...(field.ariaLabelledByElements ?? [])].map(textOf).join(" "), 200);
// Pages hide a box behind a label that is drawn in its place.
const isRestyled = (element) =>
  /^(checkbox|radio)$/.test(element.type) && [...element.labels].some((l) => l.checkVisibility());
const draws = (element) =>
  /^(img|svg)$/.test(tagOf(element)) ||
  [null, "::before", "::after"].some((pseudo) => {
    const style = getComputedStyle(element, pseudo);
    if (pseudo) return style.content !== "none";
    return style.backgroundImage !== "none" || rgba(style.backgroundColor)[3] || parseFloat(style.borderBottomWidth);
  });
// Or they make the real control transparent, and lay it over a drawing of one.
const coversItsDrawing = (field, view, outer) => {
  if (!/^(checkbox|radio|range|select-one|select-multiple)$/.test(field.type) || view.style.pointerEvents === "none") return false;
  const box = boxOf(field);
  if (view.opacity >= 0.05 || !view.visible || outer.opacity < 0.05 || !shows(box, view.own, 4)) return false;
  const parent = above(field);
  const isSnug = (element) => boxOf(element).height <= box.height * 3;
  const holders = [parent, above(parent)].filter((each) => each instanceof Element && isSnug(each));
  const near = [...new Set([parent, ...holders])].flatMap((each) => [...childrenOf(each)]);
  return [...holders, ...near].some((other) => {
    if (other instanceof Text) return holders.includes(parentOf(other)) && other.data.trim();
    if (!(other instanceof Element) || other === field || !shows(boxOf(other), box)) return false;
    const seen = Element.prototype.checkVisibility.call(other, { opacityProperty: true, visibilityProperty: true });
    const around = within(field, other);
    return seen && (around ? isSnug(other) && draws(other) : draws(other) || textOf(other).trim() || other.querySelector("img, svg"));
  });
};

// KaTeX and MathJax place each glyph by hand, in no reading order, beside MathML that says the same.
const formulaIn = (element, tag) =>
  (tag === "mjx-container" || /(^| )katex( |$)/.test(attribute(element, "class") ?? "")) && element.querySelector("math");
const mathMarkup = (node) => {
  if (node instanceof Text) return escaped(node.data);
  if (!(node instanceof MathMLElement) || !/^(m[a-z]+|semantics|none)$/.test(tagOf(node))) return "";
  return `<${tagOf(node)}>${[...childrenOf(node)].map(mathMarkup).join("")}</${tagOf(node)}>`;
};

const keptAttributes = (element, skip) => {
  let text = "";
  for (const { name, value } of attributesOf(element)) {
    if (!KEPT.has(name) || name === skip) continue;
    // A frame's content is read as part of the page, but its links start from its own address.
    const link = window !== top && /^(href|src|action|formaction)$/.test(name);
    text += ` ${name}="${escaped((link && URL.parse(value, document.baseURI)?.href) || value)}"`;
  }
  return text;
};
// What the sanitizer tells a block's language and its line numbers by.
const codeHints = (element, tag, view, inner) => {
  const classes = attribute(element, "class") ?? "";
  const isNumbers = (tag === "td" || isPreformatted(view)) && /^[\s\d.:|]+$/.test(inner);
  if (isNumbers && (view.style.userSelect === "none" || attribute(element, "aria-hidden") === "true")) return ' aria-hidden="true"';
  return classes && (isNumbers || /^(pre|code|td)$/.test(tag)) ? ` class="${escaped(classes)}"` : "";
};
const fieldMarkup = (field, tag, mark) => {
  const masked = isMasked(field);
  const start = `<${tag}${masked ? ' type="password"' : ""}${keptAttributes(field)}${mark}`;
  if (tag === "textarea") return `${start}>${masked ? "" : escaped(field.value)}</textarea>`;
  if (tag === "input") {
    return `${start} value="${masked ? "" : escaped(field.value)}"${field.checked ? " checked" : ""}>`;
  }
  const options = [...field.options]
    .filter((option) => getComputedStyle(option).display !== "none")
    .map((o) => {
      const flags = (o.selected ? " selected" : "") + (o.disabled ? " disabled" : "");
      return `<option value="${escaped(o.value)}"${flags}>${escaped(o.label)}</option>`;
    });
  return `${start}>${options.join("")}</select>`;
};
const contentOf = (element, tag) => {
  const shadow = shadowOf(element);
  if (shadow) watch(shadow);
  if (tag === "slot" && element.assignedNodes?.().length) return element.assignedNodes();
  if (tag === "details" && !element.open) return element.querySelectorAll(":scope > summary");
  return childrenOf(shadow ?? element);
};

// Walks the document as it is drawn. Gives its markup, and the controls and frames that show.
const walkVisible = (firstRef) => {
  nextRef = Math.max(nextRef, firstRef);
  layers = undefined;
  watch(window);
  const seen = { controls: [], frames: [], hidden: 0, size: 0, things: 0, blank: [] };
  const write = textWriter();

  const text = (node, view) => {
    if (!node.data.trim()) return node.data && write.space(), node.data;
    const lines = visibleLines(node, view);
    if (!lines) return seen.hidden++, " ";
    if ((seen.size += node.data.length) > MAX_CHARACTERS) throw Error("it holds too much text");
    seen.things++;
    return write(node, view, lines);
  };
  const element = (node, outer) => {
    let tag = tagOf(node);
    if (SKIPPED.has(tag)) return "";
    // The sanitizer drops these, and takes their tokens out of links too.
    if (tag === "input" && node.type === "hidden") return fieldMarkup(node, tag, "");
    const view = viewOf(node, tag, outer);
    const restyled = FIELDS.has(tag) && ((isRestyled(node) && outer.opacity >= 0.05) || (view && coversItsDrawing(node, view, outer)));
    if (!view && !restyled) return (seen.hidden += textOf(node).trim() !== ""), "";
    const framed = tag === "iframe" || tag === "frame";
    const leaf = FIELDS.has(tag) || OPAQUE.has(tag) || framed || tag === "img" || tag === "svg";
    if (leaf && !restyled && !boxShows(node, view)) return "";
    const formula = view && formulaIn(node, tag);
    // No more of it counts than could be drawn in its box.
    if (formula && boxShows(node, view) && legibilityOf(view) === "clear") {
      const [markup, box] = [mathMarkup(formula), boxOf(node)];
      if (markup.replace(/<[^>]*>|\s/g, "").length * 30 <= box.width * box.height) return seen.things++, write.space(), markup;
    }
    const [before, blankBefore] = [seen.things, seen.blank.length];
    seen.things += leaf;
    if (framed) {
      if (!shows(boxOf(node), view.own, 8)) return "";
      seen.frames.push(refOf(node));
      return `<section><!--${refOf(node)}--></section>`;
    }
    const isCell = /^t[dh]$/.test(tag) || CELL_ROLES.test(attribute(node, "role"));
    if (isCell) write.space();
    let inner = "";
    if (tag === "svg") inner = `<title>${escaped(tidy(node.querySelector("title")?.textContent, 100))}</title>`;
    for (const child of leaf ? [] : contentOf(node, tag)) {
      if (child instanceof Text) inner += text(child, view);
      else if (child instanceof Element) inner += element(child, view);
    }
    const isHidden = (each) => each.opacity < 0.05 || !each.visible;
    if (seen.things === before && !isHidden(outer) && (isHidden(view) || seen.blank.length === blankBefore) && mayAppear(node, view)) {
      // Of a hidden section only the outermost element, and of empty ones the innermost.
      seen.blank.splice(blankBefore, Infinity, node);
    }
    if (view?.inMath && node instanceof MathMLElement) return `<${tag}>${inner}</${tag}>`;
    const acts = restyled || isControl(node, tag, view, outer);
    let mark = "";
    if (seen.things === before && acts && !boxShows(node, view)) return "";
    if (acts) {
      seen.things++;
      seen.controls.push(node);
      mark = ` data-ref="${refOf(node)}"`;
      if (node.isContentEditable && attribute(node, "contenteditable") !== null && !attribute(node, "role")) mark += ' role="textbox"';
      const name = seen.things === before + 1 && !attribute(node, "aria-label") && tidy(textOf(node), 61);
      // An icon's few words for screen readers name it. More than that is hidden text.
      if (name && name.length <= 60 && !leaf) mark += ` aria-label="${escaped(name)}"`;
    }
    if (FIELDS.has(tag)) return fieldMarkup(node, tag, mark);
    if (view.depth > MAX_DEPTH && !mark) return ` ${inner} `;
    // What is folded away has been left out already.
    if (tag === "details") tag = "div";
    if (tag === "summary") return `<div><button${mark}>${inner}${parentOf(node).open ? "" : " (folded)"}</button></div>`;
    const inRow = tag === "span" && /flex/.test(outer.display) && outer.style.flexDirection === "row";
    const inline = inRow || /^(inline|contents|ruby)/.test(view.display);
    if (REWRITTEN.test(tag) || tag === "span" || tag === "div") tag = inline ? "span" : "div";
    if (tag === "div" && view.style.whiteSpace === "pre" && outer.style?.whiteSpace !== "pre") tag = "pre";
    // An empty cell keeps the cells after it in their columns.
    const empty = seen.things === before && !isCell && tag !== "tr";
    const start = `<${tag}${keptAttributes(node, empty ? "role" : "")}${codeHints(node, tag, view, inner)}${mark}>`;
    if (empty && !VOID.has(tag)) return inline ? inner : `<div>${inner}</div>`;
    if (start === "<span>") return inner;
    return VOID.has(tag) ? start : `${start}${inner}</${tag}>`;
  };

  seen.html = document.documentElement ? mergeRuns(element(document.documentElement, rootView())) : "";
  return seen;
};

api.snapshot = (firstRef) => {
  const { html, frames, hidden, blank } = walkVisible(firstRef);
  unvisited = blank;
  const sections = { blank: blank.length, withText: blank.filter((each) => textOf(each).trim()).length };
  const tokens = [...document.querySelectorAll("meta[name*=csrf i], meta[name*=token i]")].map(
    (meta) => `<meta name="${escaped(meta.name)}" content="${escaped(meta.content)}">`,
  );
  const base = getter(Node, "baseURI")(document);
  return { html: (tokens.join("") + html).toWellFormed(), frames, hidden, sections, base, nextRef };
};
api.about = () => ({
  url: getter(Document, "URL")(document),
  type: getter(Document, "contentType")(document),
  title: tidy(getter(Document, "title")(document), 200).toWellFormed(),
  status: performance.getEntriesByType("navigation")[0]?.responseStatus || null,
});
