// Describing elements, and getting them ready for the real mouse and keyboard.

const GONE = { problem: "That element is no longer on the page. Read the page again." };
const on = (action) => (ref, ...rest) => {
  const element = api.element(ref);
  return element ? action(element, ...rest) : GONE;
};
const isTyped = (element) =>
  element instanceof HTMLTextAreaElement ||
  element instanceof HTMLSelectElement ||
  (element instanceof HTMLInputElement && !/^(submit|image|button|reset|hidden)$/.test(element.type));
const submits = (element) => element.form && /^(submit|image)$/.test(element.type);

const selectorOf = (element) => {
  const steps = [];
  for (let node = element; node instanceof Element; node = parentOf(node)) {
    const id = attribute(node, "id");
    if (id && id.length <= 60 && element.getRootNode().querySelectorAll(`#${CSS.escape(id)}`).length === 1) {
      return [`#${CSS.escape(id)}`, ...steps].join(" > ");
    }
    const alike = [...childrenOf(parentOf(node))].filter((n) => n instanceof Element && tagOf(n) === tagOf(node));
    steps.unshift(tagOf(node) + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(node) + 1})` : ""));
  }
  return steps.join(" > ");
};
// The fields into which one of the policy's secrets was typed, whatever they are meant for.
const secretFields = new WeakSet();
const fieldOf = (element) => {
  const names = ["name", "id", "placeholder", "aria-label", "title", "autocomplete", "role"];
  const attributes = Object.fromEntries(names.map((name) => [name, attribute(element, name) ?? ""]));
  const masked = isMasked(element);
  attributes.type = masked ? "password" : (element.type ?? "text");
  const value = masked ? "" : (element.value ?? textOf(element)).slice(0, 2000).toWellFormed();
  const tag = isTyped(element) ? tagOf(element) : "textarea";
  return { tag, attributes, label: labelOf(element), value, checked: element.checked, secret: secretFields.has(element) };
};
const nameOf = (element) => {
  const words = isTyped(element) ? labelOf(element) || element.placeholder || element.name : element.innerText || element.value;
  return tidy(String(attribute(element, "aria-label") || words || attribute(element, "title") || ""), 80).toWellFormed();
};

api.find = (selector, firstRef) => {
  nextRef = Math.max(nextRef, firstRef);
  let found;
  try {
    found = [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility() || (e.labels && isRestyled(e)));
  } catch {
    return { problem: "The target is neither a reference, such as e12, nor a CSS selector." };
  }
  if (found.length === 1) return { ref: refOf(found[0]), nextRef };
  return { problem: `The selector matches ${found.length} visible elements. Use a reference from the content.` };
};

api.describe = on((element) => {
  // A click on a label, or inside a button, works that control.
  const control = element.closest("button, input, label") ?? element;
  const worked = (control instanceof HTMLLabelElement && control.control) || control;
  const form = worked.form instanceof HTMLFormElement ? worked.form : null;
  const root = element.getRootNode();
  if (root instanceof ShadowRoot) watch(root);
  const buttons = form ? [...root.querySelectorAll("button, input")] : [];
  const first = buttons.find((button) => button.form === form && submits(button));
  return {
    tag: tagOf(element),
    name: nameOf(element),
    url: getter(Document, "URL")(document),
    field: isTyped(worked) || element.isContentEditable ? fieldOf(worked) : null,
    submits: Boolean(submits(worked)),
    form: form && describeForm(form, submits(worked) ? worked : (first ?? null)),
    disabled: worked.matches(":disabled"),
  };
});

const topmost = (x, y) => {
  let found = document.elementFromPoint(x, y);
  for (let inner; found && (inner = shadowOf(found)?.elementFromPoint(x, y)) && inner !== found; ) found = inner;
  return found;
};
const labelsOf = (element) => [...(element.labels ?? [])];
const covered = (by) => ({
  problem: by
    ? `The element is covered by a <${tagOf(by)}>. Close or dismiss that first.`
    : "The element is not visible. Read the page again.",
});
api.point = on((element, scroll) => {
  let cover = null;
  for (const target of [element, ...labelsOf(element)]) {
    for (const centred of scroll ? [false, true] : [false]) {
      if (centred) target.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      for (const box of target.getClientRects()) {
        const part = overlap(box, { left: 0, top: 0, right: innerWidth, bottom: innerHeight });
        if (!shows(part, part, 1)) continue;
        const [x, y] = [(part.left + part.right) / 2, (part.top + part.bottom) / 2];
        cover = topmost(x, y);
        if ([element, ...labelsOf(element)].some((each) => within(cover, each))) return { x, y };
      }
    }
  }
  return covered(cover);
});
// From a point in a frame to the same point in this document.
api.outside = on((frame, point) => {
  const [box, style] = [boxOf(frame), getComputedStyle(frame)];
  const x = point.x + box.left + frame.clientLeft + parseFloat(style.paddingLeft);
  const y = point.y + box.top + frame.clientTop + parseFloat(style.paddingTop);
  return topmost(x, y) === frame ? { x, y } : covered(topmost(x, y));
});
api.reveal = on((element) => element.scrollIntoView({ block: "nearest", behavior: "instant" }));

const announce = (element) => {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
};
// In one step with the check, so that a page cannot move the focus to another field in between.
api.fill = on((element, text, type, secret) => {
  const field = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
  if (!(field || element.isContentEditable) || element.readOnly || /^(checkbox|radio|file|submit|button|image|reset|hidden)$/.test(element.type)) {
    return { problem: "That element takes no text. Click it, or use browser_select for a menu." };
  }
  element.focus();
  if (!element.matches(":focus") && !(element.isContentEditable && element.getRootNode().activeElement?.contains(element))) {
    return { problem: "The field would not take the focus, so nothing was typed." };
  }
  if (fieldOf(element).attributes.type !== type) return { problem: "The field changed, so nothing was typed." };
  if (element.type === "number" && !Number.isFinite(Number(text))) return { problem: "That field takes a number, so nothing was typed." };
  if (element.maxLength >= 0 && element.type !== "number" && text.length > element.maxLength) {
    return { problem: `That field takes ${element.maxLength} characters at most, so nothing was typed.` };
  }
  if (secret) secretFields.add(element);
  if (/^(date|time|datetime-local|month|week|color|range)$/.test(element.type)) {
    element.value = text;
    if (element.value !== text.toLowerCase() && element.value !== text) {
      return { problem: `That is not a value for a field of type ${element.type}. Dates are as 2031-05-17.` };
    }
    return announce(element);
  }
  if (field) element.select();
  else getSelection().selectAllChildren(element);
  Document.prototype.execCommand.call(document, text ? "insertText" : "delete", false, text);
});
api.choose = on((menu, wanted) => {
  if (!(menu instanceof HTMLSelectElement)) return { problem: "That element is not a <select>. Click it instead." };
  const options = [...menu.options].filter((o) => !o.disabled && getComputedStyle(o).display !== "none");
  const chosen = wanted.map((w) => options.find((o) => o.value === w) ?? options.find((o) => o.label.trim() === w));
  if (chosen.includes(undefined) || (chosen.length !== 1 && !menu.multiple)) {
    const labels = tidy(options.map((option) => option.label).join(", "), 500);
    return { problem: `Choose ${menu.multiple ? "from" : "one of"}: ${labels}` };
  }
  for (const option of menu.options) option.selected = chosen.includes(option);
  announce(menu);
});
api.scroll = (ref, x, y) => {
  let node = ref ? api.element(ref) : topmost(innerWidth / 2, innerHeight / 2);
  if (ref && !node) return GONE;
  if (ref && !x && !y) node.scrollIntoView({ block: "center", behavior: "instant" });
  const scrolls = (e) =>
    (x ? e.scrollWidth > e.clientWidth : e.scrollHeight > e.clientHeight) && /auto|scroll/.test(getComputedStyle(e).overflow);
  while (node instanceof Element && (!scrolls(node) || node === document.body)) node = above(node);
  const box = node instanceof Element ? node : document.scrollingElement;
  box.scrollBy({ left: x * box.clientWidth, top: y * box.clientHeight, behavior: "instant" });
  const [left, top] = [Math.round(box.scrollLeft), Math.round(box.scrollTop)];
  return { x: left, y: top, at_bottom: top + box.clientHeight >= box.scrollHeight - 1 };
};
// Gives the page's handlers, and what they put off to the next turn, the time to run.
api.idle = () => new Promise((done) => setTimeout(done, 40));

api.controls = (firstRef) => {
  const { controls, frames } = walkVisible(firstRef);
  const described = controls.map((element) => ({
    ref: refOf(element),
    tag: tagOf(element),
    name: nameOf(element),
    selector: element.getRootNode() === document && window === top ? selectorOf(element) : null,
    field: isTyped(element) || element.isContentEditable ? fieldOf(element) : null,
  }));
  return { controls: described, frames, nextRef };
};

// Every field and frame, seen or not: a mask must not depend on our idea of what shows.
api.maskable = (firstRef) => {
  nextRef = Math.max(nextRef, firstRef);
  const [roots, fields, frames] = [[document], [], []];
  for (const root of roots) {
    for (const element of root.querySelectorAll("*")) {
      if (shadowOf(element)) roots.push(shadowOf(element));
      if (/^i?frame$/.test(tagOf(element))) frames.push(refOf(element));
      else if (isTyped(element) || attribute(element, "contenteditable") !== null) {
        fields.push({ ref: refOf(element), ...fieldOf(element) });
      }
    }
  }
  return { fields, frames, nextRef };
};
const MASK = { transition: "none", background: "#000", filter: "brightness(0)" };
const masks = new Map();
api.mask = (list) => {
  for (const element of list.map(api.element).filter((e) => e && !masks.has(e))) {
    masks.set(element, attribute(element, "style") === null ? null : element.style.cssText);
    for (const [name, value] of Object.entries(MASK)) element.style.setProperty(name, value, "important");
  }
};
api.unmask = () => {
  for (const [element, style] of masks) {
    element.style.cssText = style ?? "";
    if (style === null && attribute(element, "style") === "") element.removeAttribute("style");
  }
  masks.clear();
};
api.drawn = () =>
  new Promise((done) => {
    requestAnimationFrame(() => requestAnimationFrame(() => done()));
    setTimeout(done, 300);
  });
