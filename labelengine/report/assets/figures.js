// The sections with images: gallery, review, crops, duplicates and captions.
import { createCaption, createSwatch, createThumbnail, formatLabel, getContextWindow, highlightThumbnail, parseBox, toXywh } from "./boxes.js";
import { createHtml, createNote, formatCount, formatNumber, getBaseName, getElement, getInput, setChildren, setOptions } from "./dom.js";
import { countLabels, createPagedList, filters, getSelectedSources, isSelectedSource, showCrops, sumByKey, sumCounts } from "./state.js";
import { openViewer } from "./viewer.js";

/** @type {Record<string, Json[]>} */
const sections = JSON.parse(getElement("figure-data").textContent);

/** Many crops use one JPEG, so each is decoded from base64 once, on first use. @type {Map<number, string>} */
const jpegUrls = new Map();
/** @param {number} index */
function getJpegUrl(index) {
  if (!jpegUrls.has(index)) {
    const bytes = Uint8Array.from(atob(sections.jpegs[index]), (character) => character.charCodeAt(0));
    jpegUrls.set(index, URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" })));
  }
  return jpegUrls.get(index);
}

for (const figure of [sections.gallery, sections.crops, sections.captions, sections.duplicates].flat()) {
  figure.layers = figure.thumbnails.map((/** @type {Json} */ thumbnail) =>
    thumbnail && { window: thumbnail.window, get url() { return getJpegUrl(thumbnail.jpeg); } });
  for (const image of figure.images ?? [figure]) image.boxes = image.boxes.map(parseBox);
}

/** @param {string} name */
const getFigures = (name) => sections[name].filter((figure) => isSelectedSource(figure.source));
/** @param {Json} figure @returns {Box[]} */
const getCountedBoxes = (figure) => figure.boxes.filter((/** @type {Box} */ box) => !box.ignore);
/** @param {Box} box */
const getOrigins = (box) => (box.ignore ? ["ignored"] : [`label by ${box.labelBy}`, `box by ${box.boxBy}`]);

/** A thumbnail that opens the viewer on `figures`. @param {Json[]} figures @param {number} index @param {(box: Box) => boolean} [isMatch] */
function createOpenButton(figures, index, isMatch) {
  const { id, layers, boxes, isCrop } = figures[index];
  return createHtml("button", { class: "plain open", "aria-label": `Open ${id}`, onclick: () => openViewer(figures, index) },
    createThumbnail(layers.at(-1), boxes, isCrop ? getContextWindow(boxes[0].bbox) : undefined, isMatch));
}

export function renderGallery() {
  const sample = getFigures("gallery");
  /** @param {(figure: Json) => string[]} getValues */
  const getOptions = (getValues) => [...new Set(sample.flatMap(getValues))].sort().map((value) => [value, value]);
  setOptions("gallery-class", "All classes", getOptions((figure) => getCountedBoxes(figure).map(formatLabel)), filters.galleryClass);
  setOptions("gallery-origin", "Any origin", getOptions((figure) => figure.boxes.flatMap(getOrigins)), filters.galleryOrigin);
  const [label, origin] = [getInput("gallery-class").value, getInput("gallery-origin").value];
  /** @param {Box} box */
  const isMatch = (box) => (!label || box.label === label) && (!origin || getOrigins(box).includes(origin));
  const figures = sample.filter((figure) => !(label || origin) || figure.boxes.some(isMatch));
  setChildren("gallery-count", `${figures.length} of ${sample.length} shown here, out of ${formatNumber(sumCounts(getSelectedSources(), "rows"))} in the corpus`);
  setChildren("gallery-items", createPagedList(figures, 12, "grid views", (figure, index) => createHtml("figure", {},
    createOpenButton(figures, index, isMatch),
    createHtml("figcaption", { title: figure.id }, `${figure.source} · ${getBaseName(figure.id)}`),
    createHtml("div", { class: "legend" }, sumByKey(getCountedBoxes(figure).map((box) => [formatLabel(box), 1])).slice(0, 6)
      .map(([name, count]) => createHtml("span", {}, createSwatch(name), `${name} ${count}`))))));
}

/** The rendered crops, and the boxes that gallery images show clearly. Lowest score first. */
function collectCrops() {
  const galleryCrops = getFigures("gallery").flatMap((figure) => getCountedBoxes(figure)
    .filter(({ bbox }) => figure.scale === 1 || figure.scale * Math.max(toXywh(bbox).width, toXywh(bbox).height) >= 20)
    .map((box) => ({ ...figure, boxes: [box] })));
  /** @type {Map<string, Json>} */
  const crops = new Map();
  for (const crop of [...getFigures("crops"), ...galleryCrops]) {
    const key = `${crop.boxes[0].id} ${crop.parent}`; // overlapping tiles repeat an object
    if (!crops.has(key)) crops.set(key, { ...crop, isCrop: true });
  }
  return [...crops.values()].sort((a, b) => (a.boxes[0].score ?? 2) - (b.boxes[0].score ?? 2));
}

/** @param {Json[]} crops @param {number} pageSize @param {boolean} showsLabel */
function createCropList(crops, pageSize, showsLabel) {
  return createPagedList(crops, pageSize, "crop-row", ({ id, source, boxes: [box] }, index) =>
    createHtml("figure", {}, createOpenButton(crops, index), createHtml("figcaption", { title: id },
      showsLabel && `${box.label ?? "no class"} `, box.score?.toFixed(2) ?? (!showsLabel && source))));
}

export function renderCrops() {
  const [ignored, counted] = [true, false].map((ignore) => collectCrops().filter((crop) => crop.boxes[0].ignore === ignore));
  const weakest = counted.filter((crop) => crop.boxes[0].score !== null).slice(0, 24);
  setChildren("weakest", weakest.length ? createCropList(weakest, 24, true) : createNote("No label was made by a model."));
  setChildren("ignored", ignored.length ? createCropList(ignored, 24, true) : createNote("None to show."));

  const cropsByLabel = Map.groupBy(counted, (crop) => crop.boxes[0].label);
  const labels = countLabels();
  setOptions("crop-class", "All classes", labels.map(([label, count]) => [label, `${label} (${formatNumber(count)})`]), filters.cropClass);
  const selected = getInput("crop-class").value;
  const rows = labels.filter(([label]) => (selected ? label === selected : cropsByLabel.has(label)));
  setChildren("crop-items", !rows.length && createNote("No boxes."), createPagedList(rows, 6, "", ([label, count]) => {
    const crops = cropsByLabel.get(label) ?? [];
    return createHtml("div", { class: "card crop-class" },
      createHtml("h3", {},
        createHtml("button", { class: "plain", onclick: () => showCrops(label) }, createSwatch(label), label),
        createHtml("span", { class: "muted" }, formatCount(count, "box", "boxes"))),
      !crops.length && createNote("This page's sample has none. labelengine view shows them all."),
      createCropList(selected ? crops : crops.slice(0, 12), 48, false));
  }));
}

export function renderDuplicates() {
  const groups = getFigures("duplicates");
  setChildren("duplicate-items", !groups.length && createNote("None to show."), createPagedList(groups, 6, "grid pairs", (group) => {
    /** @type {Json[]} */
    const images = group.images.map((/** @type {Json} */ image, /** @type {number} */ index) => ({
      ...image,
      layers: [group.layers[index]],
      role: index ? "Dropped" : group.role,
      relation: index > 0 && `${group.reason}; ${group.role.toLowerCase()}: ${group.images[0].id}`,
    }));
    const available = images.filter((image) => image.layers[0]);
    return createHtml("div", { class: "card" },
      createHtml("h3", {}, `${group.source}: ${group.reason}`, createHtml("span", { class: "muted" }, `${formatNumber(group.count)} dropped`)),
      createHtml("div", { class: "duplicate-row" }, images.map((image, index) => createHtml("figure", {},
        image.layers[0] ? createOpenButton(available, available.indexOf(image)) : createHtml("div", { class: "missing" }, "The source file is missing"),
        createHtml("figcaption", { title: image.id }, createHtml("b", { class: index ? "" : "kept" }, `${image.role} `), getBaseName(image.id))))));
  }));
}

export function renderCaptions() {
  const figures = getFigures("captions");
  setChildren("caption-items", !figures.length && createNote("None to show."), createPagedList(figures, 6, "grid views", (figure, index) => {
    const button = createOpenButton(figures, index);
    return createHtml("div", { class: "card" }, button,
      createCaption(figure.spans, figure.boxes, (ids) => highlightThumbnail(button, ids)),
      createHtml("div", { class: "muted truncate", title: figure.id }, `${figure.source} · by ${figure.captionBy}`));
  }));
}
