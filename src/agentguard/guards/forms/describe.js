(form, submitter) => {
  // A control or an image named `elements`, `attributes` or `URL` shadows that property of its
  // form or document, so those are read through the prototypes.
  const own = (type, name, node) => Reflect.get(type.prototype, name, node);
  const page = own(Node, "ownerDocument", form);
  const root = Node.prototype.getRootNode.call(form);
  const scope = root === page ? Document : root instanceof Element ? Element : DocumentFragment;
  const all = (type, node, selector) => [...type.prototype.querySelectorAll.call(node, selector)];
  const attributes = (element) =>
    Object.fromEntries([...own(Element, "attributes", element)].map((a) => [a.name, a.value]));

  const text = (node) => {
    if (node instanceof Text) return node.data;
    if (!(node instanceof Element)) return "";
    const tag = own(Element, "localName", node);
    if (["script", "style", "select", "textarea", "template", "noscript"].includes(tag)) return "";
    if (tag === "img") return node.alt;
    return [...own(Node, "childNodes", node)].map(text).join(" ");
  };
  const tidy = (nodes) => nodes.map(text).join(" ").replace(/\s+/g, " ").trim().slice(0, 600);

  const describe = (control) => {
    const tag = control.localName;
    const seen = attributes(control);
    if (tag === "input" && ["checkbox", "radio"].includes(control.type)) {
      if (control.checked) seen.checked = "";
      else delete seen.checked;
    }
    // Some frameworks copy what is typed into the attribute.
    if (!["hidden", "submit", "button", "image", "checkbox", "radio"].includes(control.type)) {
      delete seen.value;
    }
    const labels = [...(control.labels ?? []), ...(control.ariaLabelledByElements ?? [])];
    return {
      tag,
      attributes: seen,
      label: tidy(tag === "button" ? [control, ...labels] : labels),
      options: tag === "select" ? [...control.options].map((option) => option.value) : [],
    };
  };

  // `form.elements` leaves out image buttons.
  const controls = all(scope, root, "input, button, select, textarea").filter((c) => c.form === form);
  return {
    url: own(Document, "URL", page),
    base: own(Node, "baseURI", form),
    attributes: attributes(form),
    controls: controls.map(describe),
    submitter: submitter ? controls.indexOf(submitter) : null,
    text: tidy([form]),
    in_search: Element.prototype.closest.call(form, "search, [role=search]") !== null,
    embeds: all(Element, form, "iframe[src], script[src]").map((element) => element.src),
  };
}
