// The report's data, and its filters, which are kept in the browser history.
import { getColor } from "./boxes.js";
import { createHtml, formatNumber, getElement } from "./dom.js";

/** @type {Json} */
export const overview = JSON.parse(getElement("overview-data").textContent);
const DEFAULT_FILTERS = { source: "", galleryClass: "", galleryOrigin: "", cropClass: "" };
export const filters = { ...DEFAULT_FILTERS, ...history.state?.filters };

/** @param {Partial<typeof DEFAULT_FILTERS>} changes */
export function setFilters(changes) {
  history.pushState({ filters: Object.assign(filters, changes) }, "");
  dispatchEvent(new Event("filterchange"));
}

/** Selects a class, and moves the view and the focus to its crops. @param {string} label */
export function showCrops(label, source = filters.source) {
  setFilters({ cropClass: label, source });
  getElement("crops").scrollIntoView();
  getElement("crop-class").focus({ preventScroll: true });
}

/** @param {number[]} values */
export const sumValues = (values) => values.reduce((total, value) => total + value, 0);
/** @param {number} part @param {number} total */
export const formatPercent = (part, total) => `${((100 * part) / (total || 1)).toFixed(1)}%`;
/** @param {Json[]} sources @param {string} name */
export const sumCounts = (sources, name) => sumValues(sources.map((source) => source.counts[name]));

/** Returns the totals, largest first. @param {[string, number][]} pairs */
export function sumByKey(pairs) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const [key, count] of pairs) totals.set(key, (totals.get(key) ?? 0) + count);
  return [...totals].sort((a, b) => b[1] - a[1]);
}

/** @param {string} name */
export const isSelectedSource = (name) => ["", name].includes(filters.source);
/** @returns {Json[]} */
export const getSelectedSources = () => overview.sources.filter((/** @type {Json} */ source) => isSelectedSource(source.name));
/** @param {Json[]} sources */
export const countLabels = (sources = getSelectedSources()) => sumByKey(sources.flatMap((source) => source.labels));

/**
 * The first `pageSize` items, and a button that appends more and moves the focus to them.
 * @template T @param {T[]} items @param {number} pageSize @param {string} className
 * @param {(item: T, index: number) => Element} createItem
 */
export function createPagedList(items, pageSize, className, createItem) {
  const list = createHtml("div", { class: className });
  const button = createHtml("button", { class: "more", onclick: () => {
    const first = appendPage()[0];
    /** @type {HTMLElement} */ (first.querySelector("button") ?? first).focus();
  } });
  function appendPage() {
    const start = list.children.length;
    const nodes = items.slice(start, start + pageSize).map((item, index) => createItem(item, start + index));
    list.append(...nodes);
    button.textContent = `Show more (${formatNumber(items.length - list.children.length)} left)`;
    button.hidden = list.children.length >= items.length;
    return nodes;
  }
  appendPage();
  return [list, button];
}

for (const [label] of countLabels(overview.sources)) getColor(label);
