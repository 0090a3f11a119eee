// Brings elements into line with a fresh copy of them, and touches only what differs. What is
// typed, opened or focused stays as it is.

/**
 * What an update must leave in place for now.
 * @typedef {object} Holds
 * @property {(element: Element) => boolean} stays whether an element stays although the fresh copy lacks it
 * @property {Element | null} row an element whose buttons must keep their places
 */

/**
 * Returns what a node is recognised by among its siblings. Nodes with the same key are paired in order.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const value = node instanceof HTMLButtonElement ? node.value : "";
  return [node.nodeName, node.id, node.getAttribute("data-key"), node.getAttribute("name"), value].join(" ");
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  if (old.matches("input[name=token]")) return; // a form keeps its token until it has been sent
  const isOurs = (/** @type {string} */ name) => ["open", "checked", "aria-busy"].includes(name) || (name === "tabindex" && old.matches(":focus"));
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isOurs(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !isOurs(name)) old.setAttribute(name, value);
  }
}

/**
 * Leaves an element to be read, but not to be sent.
 * @param {Element} element
 */
function retire(element) {
  element.setAttribute("data-gone", "");
  for (const button of [element, ...element.querySelectorAll("button")]) {
    if (button instanceof HTMLButtonElement && button.popoverTargetAction !== "hide") button.disabled = true;
  }
}

/**
 * @param {Element} old
 * @param {Element} fresh is used up
 * @param {Holds} holds
 */
export function morphChildren(old, fresh, holds) {
  const unpaired = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => ({ child, same: unpaired.get(keyOf(child))?.shift() }));
  const frozen = old === holds.row;
  for (const node of [...unpaired.values()].flat()) {
    if (node instanceof Element && (frozen || holds.stays(node))) retire(node);
    else if (!frozen) node.remove();
  }
  let next = old.firstChild;
  for (const { child, same } of pairs) {
    // Moving an element would take its focus away, so what lies before it is moved instead, when its turn comes.
    if (same instanceof Element && next && (same === next || next.compareDocumentPosition(same) & Node.DOCUMENT_POSITION_FOLLOWING)) {
      next = same.nextSibling;
    } else if (same === next) {
      next = same?.nextSibling ?? null;
    } else if (!frozen) {
      old.insertBefore(same ?? child, next);
    }
    if (same instanceof Element && child instanceof Element) {
      copyAttributes(same, child);
      morphChildren(same, child, holds);
    } else if (same && same.nodeValue !== child.nodeValue) {
      same.nodeValue = child.nodeValue;
    }
  }
}
