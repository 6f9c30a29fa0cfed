// Building and updating elements. A string only ever becomes a text node, so markup in it stays text.

export const byId = (id) => document.getElementById(id);

const isShown = (child) => child !== null && child !== undefined && child !== false;

function nodesOf(children) {
  const shown = children.flat(Infinity).filter(isShown);
  return shown.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/** h("td.number", {title}, ...children). The attributes may be left out; `key` tells siblings apart. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const { onclick = null, key, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  Object.assign(element, { onclick, key });
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodesOf(children));
  return element;
}

function update(node, model) {
  if (node instanceof Text) {
    if (node.textContent !== model.textContent) node.textContent = model.textContent;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  node.onclick = model.onclick;
  arrange(node, [...model.childNodes]);
  return node;
}

function arrange(parent, models) {
  const spare = [...parent.childNodes];
  const nodes = models.map((model) => {
    const at = spare.findIndex((node) => node.nodeName === model.nodeName && node.key === model.key);
    return at < 0 ? model : update(spare.splice(at, 1)[0], model);
  });
  for (const node of spare) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would blur it, so the others move around the one with the focus.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Give `parent` these children, reusing its elements so that focus, selection and scrolling survive. */
export function patch(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement);
  arrange(parent, nodesOf(children));
  if (hadFocus && !parent.contains(document.activeElement)) {
    // The focused control is gone. Tab goes on from here, not from the top of the page.
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
  }
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}
