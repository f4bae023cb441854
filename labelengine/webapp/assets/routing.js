// The URL's query holds the view, its filters, the page, and the open image.
import { createHtml } from "../../report/assets/dom.js";
import { corpus } from "./api.js";

/** @typedef {Record<string, string | number | null>} Changes */

const IMAGE_PARAMETERS = { image: null, box: null, suspect: null };

/** @returns {Record<string, string>} */
export function getRoute() {
  // A corpus without rows has only dropped images, which can be labelled from nothing.
  return { view: corpus.rowCount ? "images" : "dropped", ...Object.fromEntries(new URLSearchParams(location.search)) };
}

/** The current route with `changes`; null or "" removes a parameter. @param {Changes} changes */
export function buildQuery(changes) {
  const entries = Object.entries({ ...getRoute(), ...IMAGE_PARAMETERS, ...changes });
  const kept = entries.filter(([, value]) => value !== null && value !== "");
  return `?${new URLSearchParams(kept.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {Changes} changes */
export function navigate(changes) {
  history.pushState(null, "", buildQuery(changes));
  dispatchEvent(new Event("routechange"));
}

/** @param {Changes} changes @param {Attributes} attributes @param {Child[]} children */
export function createLink(changes, attributes, ...children) {
  /** @param {MouseEvent} event */
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(changes);
  };
  return createHtml("a", { href: buildQuery(changes), onclick, ...attributes }, children);
}

/** The parameters that open a list item. @param {Json} item @returns {Changes} */
export function getItemRoute({ id, boxes, suspect }) {
  const isBox = ["crops", "suspects"].includes(getRoute().view);
  return { image: id, box: (isBox ? boxes[0]?.id : null) ?? null, suspect: suspect?.rank ?? null };
}
