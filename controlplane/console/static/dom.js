// Builds and updates elements. A string is only ever a text node or an attribute's value.

const events = ["onclick", "onsubmit", "onchange", "oninput", "onkeydown"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (events.includes(name)) {
      element[name] = value;
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");
}

export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Makes parent hold children, and keeps the nodes that it can, so that a refresh
// disturbs no focus, selection or typing. data-key says which row is which.
export function patch(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const unused = Map.groupBy(parent.childNodes, identity);
  const placed = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...unused.values()].flat()) {
    // Or the keyboard would start again from the top of the page.
    if (node.contains(document.activeElement)) {
      parent.tabIndex = -1;
      parent.focus({ preventScroll: true });
    }
    node.remove();
  }
  let next = parent.firstChild;
  for (const node of placed) {
    if (node === next) {
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function update(old, fresh) {
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    // These are the user's doing.
    if (!fresh.hasAttribute(name) && !["open", "aria-busy", "tabindex"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of events) {
    old[name] = fresh[name];
  }
  patch(old, [...fresh.childNodes]);
  return old;
}
