// A page of images, crops, captions, dropped images or suspects, with bulk actions on crops.
import { createCaption, createSwatch, createThumbnail, describeBox, formatLabel, getContextWindow, highlightThumbnail, parseBox, toXywh } from "../../report/assets/boxes.js";
import { createHtml, createNote, createSvg, formatNumber, getElement, getInput, setChildren } from "../../report/assets/dom.js";
import { ARROW_DIRECTIONS, clamp } from "../../report/assets/viewport.js";
import { corpus, fetchJson, getPixelsUrl } from "./api.js";
import { promptText, saveEdits } from "./edits.js";
import { SUSPECT_KINDS } from "./filters.js";
import { buildQuery, createLink, getItemRoute, getRoute, navigate } from "./routing.js";

/** @type {Record<string, string>} */
const EMPTY_TEXTS = {
  suspects: "No suspected errors. To find some, run: labelengine find-errors CORPUS --run RUN",
  images: "No image matches. Images without boxes are under Dropped, where you can label them.",
};
/** @type {Json[]} */
let items = [];
/** Indices into `items`. @type {Set<number>} */
const selection = new Set();
let lastSelectedIndex = 0;
let renderedKey = "";
export const listState = { isComplete: true };

export const getPageSize = () => (["crops", "suspects"].includes(getRoute().view) ? 120 : 36);

/** @param {number} offset */
export async function fetchItems(offset) {
  const page = await fetchJson(`items${buildQuery({ offset, limit: getPageSize() })}`);
  for (const item of page.items) item.boxes = (item.boxes ?? []).map(parseBox);
  return page;
}

export async function renderList() {
  const { search } = location;
  const { view, offset: offsetText } = getRoute();
  const offset = Number(offsetText ?? 0);
  const page = await fetchItems(offset);
  if (search !== location.search) return;
  listState.isComplete = page.isComplete;
  const range = page.items.length ? `${formatNumber(offset + 1)}–${formatNumber(offset + page.items.length)} of ` : "";
  setChildren("total", `${range}${formatNumber(page.total)}${page.isComplete ? "" : " so far"}`);
  getInput("previous-page").disabled = offset === 0;
  getInput("next-page").disabled = offset + page.items.length >= page.total;
  getElement("bulk-actions").hidden = view !== "crops";
  // An unchanged page keeps its selection, focus and scroll position.
  const key = JSON.stringify([search, page.items, !page.items.length && page.isComplete]);
  if (key === renderedKey) return;
  const focusedIndex = getCells().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  [renderedKey, items] = [key, page.items];
  getElement("items").className = view;
  const emptyText = page.isComplete ? EMPTY_TEXTS[view] ?? "Nothing matches." : "Reading the corpus…";
  setChildren("items", items.map(CELL_FACTORIES[view]), !items.length && createNote(emptyText));
  setSelection([]);
  if (focusedIndex >= 0) getCells().at(Math.min(focusedIndex, items.length - 1))?.focus();
}

/** @param {string} imageId */
export const focusItem = (imageId) => getCells()[items.findIndex((item) => item.id === imageId)]?.focus();
const getCells = () => /** @type {HTMLElement[]} */ ([...document.querySelectorAll("#items .cell")]);
/** @param {Json} item */
const createStatusBadge = ({ status }) => status && createHtml("span", { class: "badge" }, status);

/** @param {string} id @param {Child[]} caption */
export const createImageLink = (id, ...caption) => createLink({ image: id }, { class: "cell" },
  createHtml("img", { class: "thumbnail", loading: "lazy", src: getPixelsUrl(id, { size: 400 }), alt: "The source file is unavailable" }),
  createHtml("figcaption", {}, caption, id));

/** @param {Json} item @param {Rect} bbox */
function createCropThumbnail({ id, size: [width, height], boxes }, bbox) {
  const view = getContextWindow(bbox);
  const window = /** @type {Rect} */ (view.map((value, edge) => clamp(Math.round(value), 0, edge % 2 ? height : width)));
  return createThumbnail({ window, url: getPixelsUrl(id, { window, size: 192 }) }, boxes, view);
}

/** @type {Record<string, (item: Json, index: number) => Element>} */
const CELL_FACTORIES = {
  images(item) {
    const { label } = getRoute();
    const layer = { window: /** @type {Rect} */ ([0, 0, ...item.size]), url: getPixelsUrl(item.id, { size: 480 }) };
    return createLink(getItemRoute(item), { class: "cell" },
      createThumbnail(layer, item.boxes, undefined, (box) => !label || box.label === label),
      createHtml("figcaption", {}, `${item.id} · ${formatNumber(item.boxCount)}`, createStatusBadge(item)));
  },
  crops(item, index) {
    const [box] = item.boxes;
    /** @param {MouseEvent} event */
    const onclick = (event) => (corpus.isReadOnly ? navigate(getItemRoute(item)) : toggleSelection(index, event.shiftKey));
    return createHtml("figure", { class: "crop" },
      createHtml("button", { class: "cell", title: describeBox(box), onclick, ondblclick: () => navigate(getItemRoute(item)) },
        createCropThumbnail(item, box.bbox)),
      createLink(getItemRoute(item), { tabindex: -1, title: `Open ${item.id}` }, createHtml("figcaption", {},
        createSwatch(box.label), `${formatLabel(box)} ${box.score?.toFixed(2) ?? (box.labelBy === "correction" ? "✓" : "")}`)));
  },
  suspects(item) {
    const { kind, label, suggested_label, suggested_bbox, parent_bbox, score } = item.suspect;
    const thumbnail = createCropThumbnail(item, parent_bbox);
    if (suggested_bbox) thumbnail.append(createSvg("rect", { ...toXywh(suggested_bbox), class: "box suggested" }));
    const labels = [...new Set([label, suggested_label].filter(Boolean))].join(" → ");
    return createLink(getItemRoute(item), { class: "cell", title: item.id }, thumbnail,
      createHtml("figcaption", {}, createHtml("b", {}, SUSPECT_KINDS[kind]), ` ${labels} ${score.toFixed(2)}`));
  },
  captions(item) {
    const thumbnail = createThumbnail({ window: item.window, url: getPixelsUrl(item.id, { window: item.window, size: 640 }) }, item.boxes);
    return createHtml("div", { class: "card" }, createLink(getItemRoute(item), { class: "cell", "aria-label": item.id }, thumbnail),
      createCaption(item.spans, item.boxes, (ids) => highlightThumbnail(thumbnail, ids)), createNote(`${item.id} · by ${item.captionBy}`));
  },
  dropped: (item) => createHtml("div", { class: "card" },
    createHtml("div", {}, createHtml("b", {}, item.reason), createStatusBadge(item)),
    createHtml("div", { class: "pair" }, createImageLink(item.id, "Dropped "),
      item.role && createImageLink(item.detail, createHtml("b", { class: "kept" }, `${item.role} `))),
    !item.role && item.detail && createNote(item.detail)),
};

/** @param {Iterable<number>} indices */
function setSelection(indices) {
  const selected = [...indices];
  selection.clear();
  for (const index of selected) selection.add(index);
  for (const [index, button] of document.querySelectorAll("#items .crop button").entries()) {
    button.setAttribute("aria-pressed", String(selection.has(index)));
  }
  for (const name of ["accept", "delete", "rename", "ignore"]) getInput(`bulk-${name}`).disabled = !selection.size;
  setChildren("select-all", selection.size ? `Deselect ${selection.size}` : "Select all");
}

/** @param {number} index @param {boolean} isRange */
function toggleSelection(index, isRange) {
  const [first, last] = [Math.min(index, lastSelectedIndex), Math.max(index, lastSelectedIndex)];
  const range = [...items.keys()].slice(first, last + 1);
  setSelection(isRange ? [...selection, ...range] : selection.symmetricDifference(new Set([index])));
  lastSelectedIndex = index;
}

/** Applies to the selected crops, or else to the focused one. @param {"accept" | "delete" | "rename" | "ignore"} name */
async function applyBulkAction(name) {
  const focusedIndex = getCells().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const targets = (selection.size ? [...selection] : [focusedIndex]).map((index) => items[index]).filter(Boolean);
  const label = name === "rename" && targets.length ? await promptText("New class") : "";
  if (!targets.length || (name === "rename" && !label)) return;
  const action = { accept: { kind: "accept" }, delete: { kind: "delete" }, rename: { kind: "accept", label }, ignore: { kind: "update", ignore: true } }[name];
  setSelection([]);
  saveEdits(() => [...Map.groupBy(targets, (item) => item.id)].map(([id, crops]) =>
    ({ id, actions: crops.map((crop) => ({ ...action, box: crop.boxes[0] })) })));
}

/** Returns whether the key was handled. @param {KeyboardEvent} event */
export function handleListKey({ key, ctrlKey, metaKey, altKey }) {
  const cells = getCells();
  const index = cells.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const isCrops = getRoute().view === "crops";
  const action = /** @type {const} */ ({ a: "accept", delete: "delete", backspace: "delete", c: "rename", i: "ignore" })[key.toLowerCase()];
  if ((ctrlKey || metaKey) && key === "a" && isCrops) setSelection(items.keys());
  else if (ctrlKey || metaKey || altKey) return false;
  else if (key in ARROW_DIRECTIONS && cells.length) {
    const top = cells[0].getBoundingClientRect().top;
    const columnCount = cells.filter((cell) => Math.abs(cell.getBoundingClientRect().top - top) < 4).length;
    const [dx, dy] = ARROW_DIRECTIONS[key];
    cells[index < 0 ? 0 : clamp(index + dx + dy * columnCount, 0, cells.length - 1)].focus();
  } else if (key === "Enter" && isCrops && index >= 0) navigate(getItemRoute(items[index]));
  else if (key === "Escape") setSelection([]);
  else if (action && isCrops && !corpus.isReadOnly) applyBulkAction(action);
  else return false;
  return true;
}

for (const name of /** @type {const} */ (["accept", "delete", "rename", "ignore"])) {
  getElement(`bulk-${name}`).addEventListener("click", () => applyBulkAction(name));
}
getElement("select-all").addEventListener("click", () => setSelection(selection.size ? [] : items.keys()));
for (const [id, step] of Object.entries({ "previous-page": -1, "next-page": 1 })) {
  getElement(id).addEventListener("click", () => {
    navigate({ offset: Math.max(0, Number(getRoute().offset ?? 0) + step * getPageSize()) || null });
    getElement("filters").scrollIntoView();
  });
}
