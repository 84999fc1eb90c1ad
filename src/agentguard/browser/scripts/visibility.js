// What a person sees of the document, going by computed styles and layout.

const SKIPPED = new Set("script style noscript template head link meta base title".split(" "));
const VOID = new Set("area br col embed hr img input source track wbr".split(" "));
const OPAQUE = new Set("canvas video audio object embed".split(" "));
const FIELDS = new Set(["input", "select", "textarea"]);
const CONTROLS = new Set([...FIELDS, "button", "summary"]);
const ROLES = /^(button|checkbox|combobox|link|menuitem\w*|option|radio|searchbox|slider|spinbutton|switch|tab|textbox|treeitem)$/;
const KEPT = new Set(
  `action alt aria-checked aria-expanded aria-label aria-level aria-pressed aria-selected
  autocomplete colspan datetime disabled for form formaction formmethod height href id label max
  method min multiple name open placeholder readonly required reversed role rowspan src start title
  type width`.split(/\s+/),
);
// These would change how the text that follows is parsed.
const REWRITTEN = /^(html|body|frameset|slot|xmp|plaintext|listing|noembed|noframes|math|font)$|[^a-z0-9]/;
const MAX_DEPTH = 120;
const MAX_CHARACTERS = 30e6;
const EVERYWHERE = { left: -Infinity, top: -Infinity, right: Infinity, bottom: Infinity };

const escaped = (text) => text.replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
const overlap = (a, b) => ({
  left: Math.max(a.left, b.left),
  top: Math.max(a.top, b.top),
  right: Math.min(a.right, b.right),
  bottom: Math.min(a.bottom, b.bottom),
});
const shows = (box, clip, least = 2) => {
  const part = overlap(box, clip);
  return part.right - part.left >= 1.5 && part.bottom - part.top >= least;
};

const colors = new Map();
let palette;
const rgba = (color) => {
  if (!colors.has(color)) {
    let parts = color.startsWith("rgb") && color.match(/[\d.]+/g).map(Number);
    if (!parts) {
      // Painting is the one way to read every colour space.
      palette ??= new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
      palette.clearRect(0, 0, 1, 1);
      palette.fillStyle = color;
      palette.fillRect(0, 0, 1, 1);
      parts = [...palette.getImageData(0, 0, 1, 1).data].map((v, i) => (i === 3 ? v / 255 : v));
    }
    colors.set(color, [...parts, 1].slice(0, 4));
  }
  return colors.get(color);
};
// The colour behind an element's content, or null where a picture makes that unknown.
const backdrop = (style, behind) => {
  if (style.backgroundImage !== "none") return null;
  const [r, g, b, a] = rgba(style.backgroundColor);
  if (a === 1) return [r, g, b];
  return a && behind ? [r, g, b].map((v, i) => v * a + behind[i] * (1 - a)) : behind;
};

const length = (text, whole) => parseFloat(text) * (text.endsWith("%") ? whole / 100 : 1);
const shapeClip = (style, box) => {
  if (style.clip !== "auto" && /absolute|fixed/.test(style.position)) {
    const [t, r, b, l] = style.clip.slice(5, -1).split(",").map(parseFloat);
    const edge = (start, offset, otherwise) => (isNaN(offset) ? otherwise : start + offset);
    return {
      top: edge(box.top, t, box.top),
      right: edge(box.left, r, box.right),
      bottom: edge(box.top, b, box.bottom),
      left: edge(box.left, l, box.left),
    };
  }
  const [, shape, inner] = style.clipPath.match(/^(\w+)\(([^()]*)\)/) ?? [];
  const nothing = { left: 0, top: 0, right: 0, bottom: 0 };
  if (shape === "inset") {
    const [t, r = t, b = t, l = r] = inner.split(" round")[0].split(" ");
    return {
      top: box.top + length(t, box.height),
      right: box.right - length(r, box.width),
      bottom: box.bottom - length(b, box.height),
      left: box.left + length(l, box.width),
    };
  }
  if (shape === "circle" || shape === "ellipse") return parseFloat(inner) < 1 ? nothing : EVERYWHERE;
  if (shape !== "polygon") return EVERYWHERE;
  const points = inner.replace(/^(evenodd|nonzero), /, "").split(", ").map((p) => p.split(" "));
  const xs = points.map(([x]) => box.left + length(x, box.width));
  const ys = points.map(([, y]) => box.top + length(y, box.height));
  const [left, right] = [Math.min(...xs), Math.max(...xs)];
  return { left, right, top: Math.min(...ys), bottom: Math.max(...ys) };
};
// What can be scrolled into view counts as seen.
const overflowClip = (element, style, box, clip) => {
  const inner = { ...clip };
  const open = shows(box, clip);
  const axes = [
    [style.overflowX, "left", "right", element.scrollLeft, element.scrollWidth],
    [style.overflowY, "top", "bottom", element.scrollTop, element.scrollHeight],
  ];
  for (const [overflow, start, end, scrolled, extent] of axes) {
    if (open && /auto|scroll/.test(overflow)) {
      const backwards = (start === "left" && style.direction === "rtl") || /reverse/.test(style.flexDirection);
      inner[start] = box[start] - (backwards ? extent : scrolled);
      inner[end] = box[start] + extent + Math.abs(scrolled);
    } else if (overflow !== "visible" || /paint|strict|content/.test(style.contain)) {
      inner[start] = Math.max(clip[start], box[start]);
      inner[end] = Math.min(clip[end], box[end]);
    }
  }
  return inner;
};

// How an element's content is seen, from how its parent's is. Null if none of it can be.
const viewOf = (element, tag, outer) => {
  const style = getComputedStyle(element);
  const { display, position, filter } = style;
  if (display === "none" || style.contentVisibility === "hidden") return null;
  const view = { ...outer, style, display, depth: outer.depth + 1, legibility: undefined };
  if (display === "contents") return view;
  view.opacity *= style.opacity;
  if (filter !== "none") view.opacity *= filter.match(/opacity\(([\d.e-]+)\)/)?.[1] ?? 1;
  view.behind = backdrop(style, outer.behind);
  view.painted = outer.painted || style.backgroundClip === "text";
  if (position === "absolute") view.clip = outer.positionedClip;
  if (position === "fixed") view.clip = outer.fixedClip;
  view.own = view.clip;
  if (style.clip !== "auto" || style.clipPath !== "none") {
    const shape = shapeClip(style, boxOf(element));
    for (const key of ["own", "clip", "positionedClip", "fixedClip"]) view[key] = overlap(view[key], shape);
  }
  const clips = style.overflow !== "visible" || style.contain !== "none";
  if (clips && display !== "inline" && tag !== "html" && tag !== "body") {
    view.clip = overflowClip(element, style, boxOf(element), view.clip);
  }
  if (style.transform !== "none") view.fixedClip = view.positionedClip = view.clip;
  else if (position !== "static") view.positionedClip = view.clip;
  return view;
};

const rootView = () => {
  const root = document.documentElement;
  const { scrollWidth: width, scrollHeight: height } = document.scrollingElement ?? root;
  const style = getComputedStyle(document.body ?? root);
  const left = -scrollX - (style.direction === "rtl" ? width - innerWidth : 0);
  // Unbounded below: a page that is locked behind a dialog has no extent to scroll through.
  const clip = { left, top: -scrollY, right: left + Math.max(width, innerWidth), bottom: Infinity };
  const fixedClip = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  const behind = style.colorScheme === "dark" ? [18, 18, 18] : [255, 255, 255];
  return { clip, positionedClip: clip, fixedClip, behind, opacity: 1, depth: 0, height };
};

const blends = (color, behind, alpha) =>
  behind && behind.every((value, i) => Math.abs(value - color[i]) * alpha < 12);
// Light text often lies on a picture or a layer that is not its ancestor.
const liesOnSomething = (element, box, color) =>
  (layers ??= [...document.querySelectorAll("body *")].slice(0, 20000).flatMap((other) => {
    const style = getComputedStyle(other);
    const picture = /^(img|video|canvas|svg)$/.test(tagOf(other)) || style.backgroundImage !== "none";
    if (!picture && rgba(style.backgroundColor)[3] < 0.3) return [];
    if (!Element.prototype.checkVisibility.call(other, { opacityProperty: true, visibilityProperty: true })) return [];
    return [{ other, box: boxOf(other), color: picture ? null : rgba(style.backgroundColor).slice(0, 3) }];
  })).some((layer) => {
    const part = overlap(layer.box, box);
    const covers = part.right - part.left > box.width / 2 && part.bottom - part.top > box.height / 2;
    return covers && !blends(color, layer.color, 1) && !within(element, layer.other);
  });
let layers;

const legibilityOf = ({ style, opacity, behind, painted }) => {
  if (style.visibility !== "visible" || opacity < 0.05 || parseFloat(style.fontSize) < 4) return "none";
  if (painted) return "clear";
  const color = rgba(style.webkitTextFillColor);
  const faint = color[3] * opacity < 0.05;
  if (!faint && !blends(color, behind, color[3] * opacity)) return "clear";
  if (style.textShadow !== "none" || parseFloat(style.webkitTextStrokeWidth)) return "clear";
  return faint ? "none" : "blended";
};
const range = new Range();
const textShows = (node, view) => {
  if ((view.legibility ??= legibilityOf(view)) === "none") return false;
  range.selectNodeContents(node);
  const box = [...range.getClientRects()].find((line) => shows(line, view.clip, 4));
  if (!box || view.legibility === "clear") return Boolean(box);
  return liesOnSomething(node, box, rgba(view.style.webkitTextFillColor));
};
const boxShows = (element, view) =>
  view.style.visibility === "visible" && view.opacity >= 0.05 && shows(boxOf(element), view.own ?? view.clip, 1);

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
  const seen = { controls: [], frames: [], hidden: 0, size: 0, things: 0 };

  const text = (node, view) => {
    if (!node.data.trim()) return node.data;
    if (!textShows(node, view)) return seen.hidden++, " ";
    if ((seen.size += node.data.length) > MAX_CHARACTERS) throw Error("it holds too much text");
    seen.things++;
    return escaped(view.style.webkitTextSecurity === "none" ? node.data : "•••");
  };
  const element = (node, outer) => {
    let tag = tagOf(node);
    if (SKIPPED.has(tag)) return "";
    // The sanitizer drops these, and takes their tokens out of links too.
    if (tag === "input" && node.type === "hidden") return fieldMarkup(node, tag, "");
    const view = viewOf(node, tag, outer);
    const restyled = tag === "input" && isRestyled(node) && outer.opacity >= 0.05;
    if (!view && !restyled) return (seen.hidden += textOf(node).trim() !== ""), "";
    const framed = tag === "iframe" || tag === "frame";
    const leaf = FIELDS.has(tag) || OPAQUE.has(tag) || framed || tag === "img" || tag === "svg";
    if (leaf && !restyled && !boxShows(node, view)) return "";
    const before = seen.things;
    seen.things += leaf;
    if (framed) {
      if (!shows(boxOf(node), view.own, 8)) return "";
      seen.frames.push(refOf(node));
      return `<section><!--${refOf(node)}--></section>`;
    }
    let inner = "";
    if (tag === "svg") inner = `<title>${escaped(tidy(node.querySelector("title")?.textContent, 100))}</title>`;
    for (const child of leaf ? [] : contentOf(node, tag)) {
      if (child instanceof Text) inner += text(child, view);
      else if (child instanceof Element) inner += element(child, view);
    }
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
    const inline = /^(inline|contents|ruby)/.test(view.display);
    if (REWRITTEN.test(tag) || tag === "span" || tag === "div") tag = inline ? "span" : "div";
    if (tag === "div" && view.style.whiteSpace === "pre" && outer.style?.whiteSpace !== "pre") tag = "pre";
    const start = `<${tag}${keptAttributes(node, seen.things === before ? "role" : "")}${mark}>`;
    if (seen.things === before && !VOID.has(tag) && !/^t[dhr]$/.test(tag)) return inline ? inner : `<div>${inner}</div>`;
    return VOID.has(tag) ? start : `${start}${inner}</${tag}>`;
  };

  seen.html = document.documentElement ? element(document.documentElement, rootView()) : "";
  return seen;
};

api.snapshot = (firstRef) => {
  const { html, frames, hidden } = walkVisible(firstRef);
  const tokens = [...document.querySelectorAll("meta[name*=csrf i], meta[name*=token i]")].map(
    (meta) => `<meta name="${escaped(meta.name)}" content="${escaped(meta.content)}">`,
  );
  const base = getter(Node, "baseURI")(document);
  return { html: (tokens.join("") + html).toWellFormed(), frames, hidden, base, nextRef };
};
api.about = () => ({
  url: getter(Document, "URL")(document),
  type: getter(Document, "contentType")(document),
  title: tidy(getter(Document, "title")(document), 200).toWellFormed(),
  status: performance.getEntriesByType("navigation")[0]?.responseStatus || null,
});
