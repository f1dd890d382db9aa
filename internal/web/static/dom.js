// Elements are made here alone, and a string is only ever text.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Makes an element. A function among the attributes listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} [attributes] @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(assign(document.createElement(tag), attributes), ...children);
}

/** @param {string} tag @param {Attributes} attributes @param {...(Child | Child[])} children */
export function svg(tag, attributes, ...children) {
  return fill(assign(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes), ...children);
}

/** @template {Element} E @param {E} element @param {Attributes} attributes */
function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * Replaces an element's children.
 * @template {Element} E @param {E} element @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * Calls back when an element's width changes, until the signal ends.
 * @param {HTMLElement} element @param {AbortSignal | undefined} signal @param {(width: number) => void} resized
 */
export function onResize(element, signal, resized) {
  let width = element.clientWidth;
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) observer.disconnect();
    else if (element.clientWidth !== width && element.clientWidth > 0) resized(width = element.clientWidth);
  });
  observer.observe(element);
  signal?.addEventListener("abort", () => observer.disconnect());
}
