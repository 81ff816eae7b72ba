// Builds elements, and brings the page into line with them. Strings only ever become text.

const SVG_TAGS = new Set(["svg", "path", "text"]);

/** `name` is a tag and classes, as "a.row". `style` is an object, since the page's policy forbids the attribute. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { style = {}, class: more, ...rest } = attributes ?? {};
  for (const [key, value] of Object.entries({
    class: [...classes, more].filter(Boolean).join(" ") || null,
    ...rest,
  })) {
    if (value != null && value !== false) element.setAttribute(key, value);
  }
  for (const [key, value] of Object.entries(style)) element.style.setProperty(key, value);
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") element.append(child);
  }
  return element;
}

/** Changes only what differs, so that focus, scrolling and selected text outlast an update. */
export function render(parent, ...children) {
  patchChildren(parent, h("div", null, children));
}

function patchChildren(parent, wanted) {
  const old = byKey(parent);
  const nodes = [...byKey(wanted)].map(([key, fresh]) => {
    const kept = old.get(key);
    old.delete(key);
    return kept ? patch(kept, fresh) : fresh;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving an element takes its focus away, so the others move round that one.
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement)))
      next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** A child is known by its tag, by its `data-key` or first class, and by how many such come before it. */
function byKey(parent) {
  const found = new Map();
  const counts = new Map();
  for (const node of parent.childNodes) {
    const key = `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    found.set(`${key} ${counts.get(key)}`, node);
  }
  return found;
}

function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return node;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return node;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name === "style") node.style.cssText = fresh.style.cssText;
    else if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, fresh);
  return node;
}
