// The list items that Previous and Next step through. They are remembered, because an edit can
// remove an item from its list and shift all later ones.
import { fetchItems, getPageSize } from "./list-page.js";
import { buildQuery, getItemRoute, getRoute } from "./routing.js";

/** @type {Json[]} */
let items = [];
let listQuery = "";
let firstOffset = 0;
let endOffset = 0;

/** @param {Record<string, unknown>} route */
const getKey = ({ image, box, suspect }) => JSON.stringify([image, String(suspect ?? box ?? "")]);
/** @param {Json} item */
const getItemKey = (item) => getKey(getItemRoute(item));
const findCurrentIndex = () => items.findIndex((item) => getItemKey(item) === getKey(getRoute()));

/** The unseen items of the page at `offset`. @param {number} offset */
async function fetchNewItems(offset) {
  /** @type {Json[]} */
  const page = (await fetchItems(offset)).items;
  const seen = new Set(items.map(getItemKey));
  const unseen = page.filter((item) => !seen.has(getItemKey(item)) && seen.add(getItemKey(item)));
  return { unseen, isLast: page.length < getPageSize() };
}

export function resetSequence() {
  listQuery = "";
}

/** The item `step` (-1, 0 or 1) positions from the open one. @param {number} step */
export async function findAdjacentItem(step) {
  if (listQuery !== buildQuery({})) {
    [items, listQuery] = [[], buildQuery({})];
    firstOffset = endOffset = Number(getRoute().offset ?? 0);
    items = (await fetchNewItems(firstOffset)).unseen;
  }
  while (step > 0 && findCurrentIndex() === items.length - 1) {
    const { unseen, isLast } = await fetchNewItems(endOffset);
    items.push(...unseen);
    if (isLast) break;
    if (!unseen.length) endOffset += getPageSize();
  }
  if (step < 0 && findCurrentIndex() === 0 && firstOffset > 0) {
    firstOffset = Math.max(0, firstOffset - getPageSize());
    items.unshift(...(await fetchNewItems(firstOffset)).unseen);
  }
  return items[findCurrentIndex() + step];
}
