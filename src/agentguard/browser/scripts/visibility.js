// What a person sees of the document, going by computed styles and layout.

const EVERYWHERE = { left: -Infinity, top: -Infinity, right: Infinity, bottom: Infinity };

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

// The opacity and visibility that elements had while they were scrolled into view.
const whenInView = new WeakMap();

// How an element's content is seen, from how its parent's is. Null if none of it can be.
const viewOf = (element, tag, outer) => {
  const style = getComputedStyle(element);
  const { display, position, filter } = style;
  if (display === "none" || style.contentVisibility === "hidden") return null;
  const view = { ...outer, style, display, depth: outer.depth + 1, legibility: undefined };
  const earlier = whenInView.get(element)?.until > performance.now() ? whenInView.get(element) : style;
  view.visible = style.visibility === "visible" || earlier.visibility === "visible";
  Object.assign(view, typographyOf(element, tag, style, outer));
  if (display === "contents") return view;
  view.opacity *= Math.max(style.opacity, earlier.opacity);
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
  const { scrollWidth: width } = document.scrollingElement ?? root;
  const style = getComputedStyle(document.body ?? root);
  const left = -scrollX - (style.direction === "rtl" ? width - innerWidth : 0);
  // Unbounded below: a page that is locked behind a dialog has no extent to scroll through.
  const clip = { left, top: -scrollY, right: left + Math.max(width, innerWidth), bottom: Infinity };
  const fixedClip = { left: 0, top: 0, right: innerWidth, bottom: innerHeight };
  const behind = style.colorScheme === "dark" ? [18, 18, 18] : [255, 255, 255];
  return { clip, positionedClip: clip, fixedClip, behind, opacity: 1, depth: 0, marked: [] };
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

const legibilityOf = ({ style, visible, opacity, behind, painted }) => {
  if (!visible || opacity < 0.05 || parseFloat(style.fontSize) < 4) return "none";
  if (painted) return "clear";
  const color = rgba(style.webkitTextFillColor);
  const faint = color[3] * opacity < 0.05;
  if (!faint && !blends(color, behind, color[3] * opacity)) return "clear";
  if (style.textShadow !== "none" || parseFloat(style.webkitTextStrokeWidth)) return "clear";
  return faint ? "none" : "blended";
};
const range = new Range();
// The boxes of a text's lines, or null if it cannot be seen.
const visibleLines = (node, view) => {
  if ((view.legibility ??= legibilityOf(view)) === "none") return null;
  range.selectNodeContents(node);
  const lines = [...range.getClientRects()];
  const box = lines.find((line) => shows(line, view.clip, 4));
  return box && (view.legibility === "clear" || liesOnSomething(node, box, rgba(view.style.webkitTextFillColor))) ? lines : null;
};
const boxShows = (element, view) =>
  view.visible && view.opacity >= 0.05 && shows(boxOf(element), view.own ?? view.clip, 1);
