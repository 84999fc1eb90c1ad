// The first part of the one function that these scripts make up.
// References to elements, and the watch on forms.

// A control named `attributes` or `parentNode` shadows that property of its form.
const getter = (type, name) => {
  const read = Object.getOwnPropertyDescriptor(type.prototype, name).get;
  return (node) => read.call(node);
};
const tagOf = getter(Element, "localName");
const attributesOf = getter(Element, "attributes");
const shadowOf = getter(Element, "shadowRoot");
const childrenOf = getter(Node, "childNodes");
const parentOf = getter(Node, "parentNode");
const textOf = getter(Node, "textContent");
const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);
const boxOf = (element) => Element.prototype.getBoundingClientRect.call(element);
const above = (node) => node.assignedSlot ?? parentOf(node)?.host ?? parentOf(node);
const within = (node, ancestor) => {
  for (; node; node = node instanceof HTMLFormElement ? parentOf(node) : above(node)) {
    if (node === ancestor) return true;
  }
  return false;
};
const tidy = (text, most) => (text ?? "").replace(/\s+/g, " ").trim().slice(0, most);

const api = (globalThis.agentguard = {});
const refs = new WeakMap();
const elements = new Map();
let nextRef = 0;

// References live only here, so a page can neither read nor forge one.
const refOf = (element) => {
  if (!refs.has(element)) {
    refs.set(element, `e${nextRef++}`);
    elements.set(refs.get(element), new WeakRef(element));
  }
  return refs.get(element);
};
api.element = (ref) => {
  const element = elements.get(ref)?.deref();
  return element?.isConnected ? element : null;
};

let pressed = null;
const report = (form, submitter) => reportForm(JSON.stringify(describeForm(form, submitter)));
const onSubmit = (event) => {
  if (!event.isTrusted) return;
  const press = (pressed = { form: event.target, submitter: event.submitter });
  setTimeout(() => (pressed = pressed === press ? null : pressed));
  report(event.target, event.submitter);
};
// `form.submit()` skips the submit event, and this one comes after the page's handlers for it.
const onFormData = (event) => {
  if (event.isTrusted) report(event.target, pressed?.form === event.target ? pressed.submitter : null);
};
// Neither event leaves a shadow tree, and `document.open()` drops listeners, so this is repeated.
const watch = (root) => {
  root.addEventListener("submit", onSubmit, true);
  root.addEventListener("formdata", onFormData, true);
};
watch(window);
// A click or a key comes before most forms are sent, and shows the open shadow trees on its way.
for (const type of ["click", "keydown"]) {
  const enter = (event) => event.composedPath().filter((n) => n instanceof ShadowRoot).forEach(watch);
  window.addEventListener(type, enter, true);
}
