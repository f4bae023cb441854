// Shared with the web app. Text enters a page only as text nodes and attribute values.

/** @param {string} id */
export const getElement = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const getInput = (id) => /** @type {HTMLInputElement} */ (getElement(id));
export const formatNumber = new Intl.NumberFormat("en").format;
/** @param {number} count @param {string} singular */
export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${formatNumber(count)} ${count === 1 ? singular : plural}`;
/** @param {string} id */
export const getBaseName = (id) => id.slice(id.lastIndexOf("/") + 1);

/** @template {Element} T @param {T} node @param {Attributes} attributes @param {Child[]} children */
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== false) node.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) populateElement(node, {}, child);
    else if (child) node.append(child);
  }
  return node;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
/** @param {Child} text */
export const createNote = (text) => createHtml("p", { class: "muted" }, text);

/** @param {string} id @param {Child[]} children */
export function setChildren(id, ...children) {
  getElement(id).replaceChildren();
  populateElement(getElement(id), {}, children);
}

/**
 * Sets a menu's options, each [value, text], after one with an empty value.
 * @param {string} id @param {string} emptyText @param {string[][]} options @param {string} selected
 */
export function setOptions(id, emptyText, options, selected) {
  const all = [["", emptyText], ...options];
  setChildren(id, all.map(([value, text]) => createHtml("option", { value }, text)));
  getInput(id).value = all.some(([value]) => value === selected) ? selected : "";
}
