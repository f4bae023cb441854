// The view tabs and the filter form.
import { getElement, getInput, setChildren, setOptions } from "../../report/assets/dom.js";
import { corpus } from "./api.js";
import { createLink, getRoute, navigate } from "./routing.js";

const form = /** @type {HTMLFormElement} */ (getElement("filters"));
const FIELDS = [...form.elements].map((element) => element.id);
const BOX_FIELDS = FIELDS.filter((name) => name !== "reason");
/** @type {Record<string, string[]>} */
const FIELDS_BY_VIEW = {
  images: BOX_FIELDS,
  crops: BOX_FIELDS,
  captions: BOX_FIELDS.filter((name) => name !== "sort"),
  dropped: ["search", "source", "reason"],
  suspects: ["search", "source", "split", "label", "reason"],
};
/** @type {[string, Record<string, string>][]} The more specific tabs of a view come later. */
const TABS = [
  ["Images", { view: "images" }],
  ["Crops", { view: "crops" }],
  ["Least confident", { view: "crops", origin: "model", ignored: "no", sort: "score" }],
  ["Ignored", { view: "crops", origin: "model", ignored: "yes" }],
  ["Suspected errors", { view: "suspects" }],
  ["Captions", { view: "captions" }],
  ["Dropped", { view: "dropped" }],
];
/** @type {Record<string, string>} */
export const SUSPECT_KINDS = { missing: "missing", wrong_class: "wrong class", bad_box: "bad box", spurious: "spurious" };

export function renderTabs() {
  const route = getRoute();
  const current = TABS.findLast(([, preset]) => Object.entries(preset).every(([name, value]) => route[name] === value));
  const reset = Object.fromEntries(["offset", "origin", "ignored", "sort", "reason"].map((name) => [name, null]));
  setChildren("views", TABS.map((tab) => createLink({ ...reset, ...tab[1] }, { "aria-current": tab === current && "page" }, tab[0])));
}

export function renderFilters() {
  const route = getRoute();
  /** @param {string[]} values */
  const toOptions = (values) => values.map((value) => [value, value]);
  /** @type {Record<string, [string, string[][]]>} */
  const menus = {
    source: ["All", toOptions(Object.keys(corpus.sources))],
    split: ["All", toOptions(corpus.splits)],
    label: ["All", toOptions(corpus.labels)],
    reason: ["All", route.view === "suspects" ? Object.entries(SUSPECT_KINDS) : toOptions(corpus.reasons)],
    origin: ["Any", [["human", "Human"], ["model", "Any model"], ...toOptions(corpus.origins)]],
    ignored: ["Either", [["yes", "Yes"], ["no", "No"]]],
    status: ["Any", [["unreviewed", "Not reviewed"], ["reviewed", "Reviewed"], ["edited", "Edited"]]],
    sort: ["As stored", [["score", "Lowest score"], ["size", "Smallest box"]]],
  };
  for (const name of FIELDS) {
    const value = route[name] ?? "";
    if (name in menus) {
      const [emptyText, options] = menus[name];
      const isListed = !value || options.some(([option]) => option === value);
      setOptions(name, emptyText, isListed ? options : [...options, [value, value]], value);
    } else getInput(name).value = value;
    getElement(name).closest("label")?.toggleAttribute("hidden", !FIELDS_BY_VIEW[route.view]?.includes(name));
  }
}

form.addEventListener("change", () => navigate({ ...Object.fromEntries(FIELDS.map((name) => [name, getInput(name).value])), offset: null }));
form.addEventListener("submit", (event) => event.preventDefault());
