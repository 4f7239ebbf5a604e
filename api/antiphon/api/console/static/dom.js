/**
 * The element that `selector` finds, which must be a `kind`.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} root
 */
export function find(selector, kind, root = document) {
  const element = root.querySelector(selector);
  if (element instanceof kind) return element;
  throw new Error(`The page has no ${kind.name} at ${selector}`);
}

/**
 * @param {string} selector
 * @param {string} text
 */
export function show(selector, text) {
  find(selector, HTMLElement).textContent = text;
}

/** @param {number} durationMs */
export function milliseconds(durationMs) {
  return `${Math.round(durationMs)} ms`;
}
