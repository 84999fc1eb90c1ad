// Building the page. Strings only ever become text nodes.

export const $ = (id) => document.getElementById(id);

export function make(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

/** Show a message in an element, or hide the element if there is none. */
export function say(element, message) {
  if (element.textContent !== (message || "")) element.textContent = message || "";
  element.hidden = !message;
}

/** Reasons mark names with backticks. */
export function prose(text) {
  const parts = text.split("`");
  // In a name that has backticks of its own, they matter.
  if (parts.length !== 3) return [text];
  return [parts[0], make("code", {}, parts[1]), parts[2]];
}

/** Make a list show `items`, keeping the elements, and so the focus, of those that stay. */
export function reconcile(list, items, build) {
  const old = new Map([...list.children].map((child) => [child.key, child]));
  const wanted = items.map((item) => {
    const key = JSON.stringify(item);
    const child = old.get(key) ?? Object.assign(build(item), { key });
    old.delete(key);
    return child;
  });
  for (const child of old.values()) child.remove();
  let next = list.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else list.insertBefore(child, next);
  }
}
