// Requests to the server, and the state of the corpus.
import { createHtml, getElement } from "../../report/assets/dom.js";

/** The latest response of `api/corpus`. @type {Json} */
export const corpus = {};

/** @param {string} path @param {unknown} [body] If given, the request is a POST. @returns {Promise<Json>} */
export async function fetchJson(path, body) {
  const options = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The server does not respond. Start labelengine view again, and open its new URL.");
  });
  if (response.ok) return response.json();
  const text = await response.text();
  throw new Error(text.startsWith('{"error"') ? JSON.parse(text).error : text);
}

/** @param {string} id @param {{ window?: number[], size?: number, source?: boolean }} options */
export function getPixelsUrl(id, options = {}) {
  const parameters = Object.entries({ id, ...options, version: corpus.fingerprint.slice(0, 8) });
  return `api/pixels?${new URLSearchParams(parameters.map(([name, value]) => [name, String(value)]))}`;
}

/** Shows `text` until it is dismissed. @param {string} text */
export function showMessage(text) {
  const messages = getElement("messages");
  if ([...messages.children].some((node) => node.firstChild?.textContent === text)) return;
  const notice = createHtml("p", { class: "notice" }, createHtml("span", {}, text),
    createHtml("button", { onclick: () => notice.remove() }, "Dismiss"));
  messages.append(notice);
}
