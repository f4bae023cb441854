// One image at full resolution, with its editing commands.
import { createSwatch, describeBox, getContextWindow, parseBox } from "../../report/assets/boxes.js";
import { createHtml, getElement, getInput, setChildren } from "../../report/assets/dom.js";
import { Viewport } from "../../report/assets/viewport.js";
import { corpus, fetchJson, getPixelsUrl } from "./api.js";
import { BoxTool } from "./box-tool.js";
import { isSaving, promptText, saveEdits } from "./edits.js";
import { SUSPECT_KINDS } from "./filters.js";
import { getItemRoute, getRoute, navigate } from "./routing.js";
import { findAdjacentItem } from "./sequence.js";
import { createImageDetails } from "./sidebar.js";

export const viewport = new Viewport(/** @type {HTMLCanvasElement} */ (getElement("canvas")));
const tool = new BoxTool(viewport, commitGeometry);
/** The open image as the server last sent it. Queued edits keep a reference to it. @type {Json} */
let image = { boxes: [] };
/** @type {Json} */
let suspect = null;
let drawLabel = "";
let reviewLabels = "";
let unsavedId = 0;

/** @param {string} id */
async function fetchImage(id) {
  const details = await fetchJson(`image?${new URLSearchParams({ id })}`);
  return { ...details, boxes: details.boxes.map(parseBox) };
}

/** @param {Json} details @returns {Layer[]} */
function getLayers({ id, size, tiles, usesSource }) {
  const layers = tiles.map((/** @type {Rect} */ window) =>
    ({ window, url: getPixelsUrl(id, { window }), previewUrl: getPixelsUrl(id, { window, size: 320 }) }));
  return usesSource ? [{ window: [0, 0, ...size], url: getPixelsUrl(id, { source: true }) }, ...layers] : layers;
}

export async function renderImage() {
  const { search } = location;
  const route = getRoute();
  const [details, item] = await Promise.all([fetchImage(route.image), findAdjacentItem(0)]);
  if (search !== location.search) return;
  [image, suspect] = [details, item?.suspect];
  viewport.setScene({ size: image.size, layers: getLayers(image), boxes: structuredClone(image.boxes) });
  viewport.select(viewport.scene.boxes.find((box) => String(box.id) === route.box) ?? null);
  const target = viewport.selected?.bbox ?? suspect?.parent_bbox;
  if (target) viewport.fit(getContextWindow(target, 4));
  renderDetails();
  viewport.canvas.focus({ preventScroll: true });
  prefetchNextImage().catch(() => {});
}

async function prefetchNextImage() {
  const item = await findAdjacentItem(1);
  if (!item || item.id === image.id) return;
  for (const { url } of getLayers(await fetchImage(item.id)).slice(0, 24)) new Image().src = url;
}

/** Updates the boxes, and keeps the view and the selection. */
export async function reloadImage() {
  const target = image;
  if (!target.id) return;
  Object.assign(target, await fetchImage(target.id));
  if (target !== image || isSaving()) return;
  const { selected } = viewport;
  const saved = selected && findSavedBox(image, selected);
  // The selected object is reused, because a drag in progress refers to it.
  viewport.scene.boxes = image.boxes.map((/** @type {Box} */ box) => (selected && box === saved ? Object.assign(selected, box) : { ...box }));
  viewport.select(saved ? selected : null);
  renderDetails();
}

/** A box that was drawn but not yet reloaded has a negative id. @param {Json} details @param {Box & { drawnAs?: Rect }} box */
function findSavedBox(details, box) {
  /** @type {Box[]} */
  const boxes = details.boxes;
  if (box.id < 0) box.id = boxes.findLast(({ bbox }) => String(bbox) === String(box.drawnAs))?.id ?? box.id;
  return boxes.find(({ id }) => id === box.id);
}

function renderDetails() {
  tool.isEnabled = image.isEditable && !corpus.isReadOnly;
  getElement("image-page").classList.toggle("locked", !tool.isEnabled);
  setChildren("image-title", image.id);
  setChildren("review", image.isReviewed ? "Reviewed ✓" : "Mark reviewed…");
  setChildren("image-details", createImageDetails(image, (ids) => viewport.highlight(ids)));
  setChildren("suspect", suspect && createHtml("p", { class: "notice" },
    `Suspected: ${SUSPECT_KINDS[suspect.kind]}, score ${suspect.score.toFixed(2)}.`,
    suspect.suggested_label && ` The model detects ${suspect.suggested_label} in the dotted box.`,
    createHtml("button", { class: "edits", title: "S", onclick: applySuggestion }, suspect.kind === "spurious" ? "Delete the box" : "Apply the suggestion")));
  renderTool();
}

function renderTool() {
  getElement("draw").setAttribute("aria-pressed", String(tool.isDrawing));
  viewport.canvas.classList.toggle("drawing", tool.isDrawing);
  setChildren("draw-label", drawLabel ? [createSwatch(drawLabel), drawLabel] : "Class…");
}

/** @param {Box} box @param {Json} action */
function editBox(box, action) {
  const target = image;
  saveEdits(() => [{ id: target.id, actions: [{ ...action, box: findSavedBox(target, box) }] }]);
}

/** Shows the change at once; the reload after saving confirms or reverts it. @param {Box | null} box @param {Rect} bbox */
async function commitGeometry(box, bbox, label = drawLabel) {
  if (box) return editBox(Object.assign(box, { bbox }), { kind: "update", bbox });
  if (!label) drawLabel = await promptText("Class of the new box");
  if (!(label || drawLabel)) return;
  const [{ id }, action] = [image, { kind: "draw", bbox, label: label || drawLabel }];
  const drawn = { ...parseBox([--unsavedId, bbox, null, 1, action.label, null, null, "correction", "correction", null, null, false]), drawnAs: bbox };
  viewport.scene.boxes.push(drawn);
  viewport.select(drawn);
  saveEdits(() => [{ id, actions: [action] }]);
}

/** Renames the selected box, or else sets the class of new boxes. @param {string} [label] */
async function chooseLabel(label, box = viewport.selected) {
  const text = label ?? await promptText(box ? "New class" : "Class of new boxes", box?.label ?? drawLabel);
  if (!text) return;
  // While drawing, a number key selects the class of the next box and not of the last one.
  if (box && !(label && tool.isDrawing)) editBox(box, { kind: "update", label: text });
  drawLabel = text;
  renderTool();
}

function applySuggestion() {
  if (!suspect) return;
  const { kind, suggested_label: label, suggested_bbox: bbox } = suspect;
  const box = viewport.scene.boxes.find(({ id }) => String(id) === getRoute().box);
  if (kind === "missing") commitGeometry(null, bbox, label);
  else if (box) editBox(box, kind === "spurious" ? { kind: "delete" } : { kind: "update", ...(kind === "bad_box" ? { bbox } : { label }) });
  suspect = null;
}

async function markReviewed() {
  const target = image;
  const labels = viewport.scene.boxes.filter((box) => !box.ignore).map((box) => box.label);
  const known = new Set([...reviewLabels.split(", "), ...target.completeFor, ...labels].filter(Boolean));
  const text = await promptText("Classes of which every instance now has a box", [...known].join(", "),
    "Separate them with commas. All boxes of this image become human labels, and models add none.");
  if (!text) return;
  reviewLabels = text;
  // A known class may itself contain a comma.
  const withComma = corpus.labels.filter((/** @type {string} */ label) => label.includes(",") && text.includes(label));
  const rest = withComma.reduce((/** @type {string} */ all, /** @type {string} */ label) => all.replace(label, ""), text);
  const classes = [...withComma, ...rest.split(",").filter((/** @type {string} */ label) => label.trim())];
  saveEdits(() => [{ id: target.id, revision: target.revision, complete_for: classes }]);
}

/** @param {number} step */
async function showAdjacent(step) {
  const item = await findAdjacentItem(step);
  if (item) navigate(getItemRoute(item));
}

function toggleDrawing() {
  tool.isDrawing = !tool.isDrawing;
  viewport.select(null);
  viewport.canvas.focus({ preventScroll: true });
  renderTool();
}

function stepBack() {
  viewport.cancelDrag();
  if (tool.isDrawing) toggleDrawing();
  else if (viewport.selected) viewport.select(null);
  else navigate({});
}

/** @param {(box: Box) => Json} createAction */
const editSelected = (createAction) => () => viewport.selected && editBox(viewport.selected, createAction(viewport.selected));
/** Each is a button's id, its keys, and its handler. @type {[string, string[], () => unknown][]} */
const VIEW_COMMANDS = [
  ["previous-image", ["arrowleft", "d"], () => showAdjacent(-1)],
  ["next-image", ["arrowright", "f"], () => showAdjacent(1)],
  ["close-image", [], () => navigate({})],
  ["fit", [], () => viewport.fit()],
  ["", ["escape"], stepBack],
];
/** @type {typeof VIEW_COMMANDS} */
const EDIT_COMMANDS = [
  ["draw", ["n"], toggleDrawing],
  ["draw-label", [], () => chooseLabel(undefined, null)],
  ["review", ["r"], markReviewed],
  ["box-accept", ["a"], editSelected(() => ({ kind: "accept" }))],
  ["box-rename", ["c"], () => chooseLabel()],
  ["box-ignore", ["i"], editSelected((box) => ({ kind: "update", ignore: !box.ignore }))],
  ["box-delete", ["delete", "backspace"], editSelected(() => ({ kind: "delete" }))],
  ["", ["s"], applySuggestion],
];

/** Returns whether the key was handled. @param {KeyboardEvent} event */
export function handleImageKey(event) {
  if (tool.handleKey(event) || viewport.handleKey(event)) return true;
  if (event.ctrlKey || event.metaKey || event.altKey) return false;
  const commands = tool.isEnabled ? [...VIEW_COMMANDS, ...EDIT_COMMANDS] : VIEW_COMMANDS;
  const handler = commands.find(([, keys]) => keys.includes(event.key.toLowerCase()))?.[2];
  const label = tool.isEnabled && getNumberedLabels()[Number(event.key) - 1];
  if (label) chooseLabel(label);
  else handler?.();
  return Boolean(label || handler);
}

/** @returns {string[]} */
const getNumberedLabels = () => [...new Set([...(corpus.sources[image.source] ?? []), ...corpus.labels])].slice(0, 9);

for (const [id, , handler] of [...VIEW_COMMANDS, ...EDIT_COMMANDS]) if (id) getElement(id).addEventListener("click", handler);
viewport.onChange = () => {
  const box = viewport.hovered ?? viewport.selected;
  const keys = tool.isEnabled ? getNumberedLabels().map((label, index) => `${index + 1} ${label}`).join(" · ") : "";
  setChildren("box-details", box ? describeBox(box) : createHtml("span", { class: "muted" }, `Click a box, or press ]. ${keys}`));
  for (const name of ["accept", "rename", "ignore", "delete"]) getInput(`box-${name}`).disabled = !viewport.selected;
  setChildren("box-ignore", viewport.selected?.ignore ? "Count" : "Ignore");
};
const drawHandles = viewport.drawOverlay;
viewport.drawOverlay = (context) => {
  drawHandles(context);
  if (!suspect?.suggested_bbox) return;
  [context.strokeStyle, context.lineWidth] = ["#fff", 2];
  context.setLineDash([2, 3]);
  context.strokeRect(...viewport.toScreen(suspect.suggested_bbox));
};
