// The sections without images: totals, sources, classes and build settings.
import { createClassBars, createHistogram, createTable, createWordCloud } from "./charts.js";
import { createHtml, createNote, formatCount, formatNumber, getElement, getInput, setChildren } from "./dom.js";
import { countLabels, filters, formatPercent, getSelectedSources, overview, sumByKey, sumCounts, sumValues } from "./state.js";

/** @type {Record<string, string>} */
const SOURCE_KINDS = { fod: "fully labelled", fop: "partly labelled", cod: "unlabelled" };

export function renderHeader() {
  const { name, missing, uncheckedHoldouts, bytes } = overview;
  /** @type {Json[]} */
  const sources = overview.sources;
  document.title = `${name} · corpus report`;
  setChildren("name", name);
  const totals = [
    [formatNumber(sumCounts(sources, "rows")), "images and tiles"],
    [formatNumber(sumCounts(sources, "objects")), "boxes"],
    [formatNumber(countLabels(sources).length), "classes"],
    [formatNumber(sumCounts(sources, "captions")), "captions"],
    [formatNumber(sources.length), sources.length === 1 ? "source" : "sources"],
    [bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`, "of shards"],
  ];
  setChildren("totals", totals.map(([value, text]) =>
    createHtml("div", { class: "card" }, createHtml("strong", {}, value), createHtml("span", { class: "muted" }, text))));
  const notices = [
    [missing, "Built without these sources, which were missing"],
    [uncheckedHoldouts, "These hold-outs were missing, so the corpus may contain their images"],
    [sources.filter((source) => source.commercial === false).map((source) => source.name), "Not for commercial use"],
  ];
  setChildren("notices", notices.filter(([names]) => names.length).map(([names, text]) =>
    createHtml("p", { class: "notice" }, `${text}: ${names.join(", ")}.`)));
}

/** Groups of columns. @returns {[string, [string, (sources: Json[]) => number | null][]][]} */
function getSourceColumns() {
  /** @typedef {(name: string) => (sources: Json[]) => number | null} Aggregator */
  /** @type {Aggregator} */
  const sumCount = (name) => (sources) => sumCounts(sources, name);
  /** @type {Aggregator} */
  const sumDrops = (name) => (sources) => sumValues(sources.flatMap((source) => Object.values(source.counts[name])));
  /** @type {Aggregator} */
  const sumPaper = (name) => (sources) => sumValues(sources.map((source) => source.paper[name] ?? 0)) || null;
  /** @type {ReturnType<typeof getSourceColumns>} */
  const groups = [
    ["Read", [["images", sumCount("images_read")], ["boxes", sumCount("objects_read")]]],
    ["Dropped", [["images", sumDrops("images_dropped")], ["boxes", sumDrops("objects_dropped")]]],
    ["Written", [["images, tiles", sumCount("rows")], ["boxes", sumCount("objects")], ["ignored", sumCount("ignored")],
      ["classes", (sources) => countLabels(sources).length], ["captions", sumCount("captions")]]],
  ];
  if (overview.sources.some((/** @type {Json} */ source) => Object.keys(source.paper).length)) {
    // Sources have classes in common, so their class counts have no sum.
    groups.push(["Paper", [["images", sumPaper("images")], ["boxes", sumPaper("instances")],
      ["classes", (sources) => (sources.length === 1 ? sumPaper("categories")(sources) : null)]]]);
  }
  return groups;
}

export function renderSources() {
  const groups = getSourceColumns();
  /** @param {Json[]} sources */
  const createCells = (sources) => groups.flatMap(([group, columns]) => columns.map(([heading, getValue]) => {
    const value = getValue(sources);
    const attributes = { class: group === "Paper" ? "number paper" : "number", "data-heading": `${group} ${heading}` };
    return createHtml("td", attributes, value === null ? "–" : formatNumber(value));
  }));
  const sources = getSelectedSources();
  const rows = sources.map((source) => {
    const cell = createHtml("td", { colspan: 1 + createCells([]).length }, createSourceDetails(source));
    const details = createHtml("tr", { class: "details" }, cell);
    const toggle = createHtml("button", { class: "plain toggle", onclick: () => setExpanded(Boolean(details.hidden)) }, source.name);
    /** @param {boolean} isExpanded */
    function setExpanded(isExpanded) {
      details.hidden = !isExpanded;
      toggle.setAttribute("aria-expanded", String(isExpanded));
    }
    setExpanded(sources.length === 1);
    const name = createHtml("td", {}, toggle,
      createHtml("span", { class: "badge", title: SOURCE_KINDS[source.kind] }, source.kind.toUpperCase()),
      source.warnings.length > 0 && createHtml("span", { class: "badge warn" }, formatCount(source.warnings.length, "warning")));
    return [createHtml("tr", {}, name, createCells([source])), details];
  });
  setChildren("source-table",
    createHtml("tr", { class: "headings" }, createHtml("th"),
      groups.map(([group, columns]) => createHtml("th", { class: "group", colspan: columns.length }, group))),
    createHtml("tr", { class: "headings" }, createHtml("th", {}, "Source"),
      groups.map(([, columns]) => columns.map(([heading]) => createHtml("th", { class: "number" }, heading)))),
    rows,
    sources.length > 1 && createHtml("tr", { class: "total" }, createHtml("td", {}, "All"), createCells(sources)));
}

/** @param {string} title @param {Record<string, number>} counts @param {Record<string, string[][]>} examples */
function createDropList(title, counts, examples) {
  return createHtml("div", {}, createHtml("h3", {}, title),
    !Object.keys(counts).length && createNote("None."),
    sumByKey(Object.entries(counts)).map(([reason, count]) => createHtml("details", {},
      createHtml("summary", {}, `${reason}: ${formatNumber(count)}`),
      createHtml("ul", {}, (examples[reason] ?? []).map(([imageId, detail]) =>
        createHtml("li", {}, imageId, detail && createHtml("span", { class: "muted" }, ` · ${detail}`)))))));
}

/** @param {Json} source */
function createSourceDetails(source) {
  const { counts, examples, captured } = source;
  /** @param {boolean | null} isAllowed */
  const formatTerms = (isAllowed) => (isAllowed === null ? "not stated" : isAllowed ? "allowed" : "not allowed");
  return [
    createHtml("div", { class: "grid three" },
      createDropList("Images dropped", counts.images_dropped, examples.images),
      createDropList("Boxes dropped", counts.objects_dropped, examples.objects),
      createHtml("div", {}, createHtml("h3", {}, "About"),
        createHtml("p", {}, `${formatNumber(counts.images_kept)} of ${formatCount(counts.images_read, "image")} kept; ${SOURCE_KINDS[source.kind]}.`),
        captured.length > 0 && createHtml("p", {}, `Captured ${[...new Set(captured)].join(" to ")}.`),
        createHtml("p", {}, `Licence: ${source.license ?? "not stated"}. Commercial use ${formatTerms(source.commercial)}, redistribution ${formatTerms(source.redistribution)}.`),
        source.citation && createNote(source.citation),
        /^https?:\/\//.test(source.homepage) && createHtml("a", { href: source.homepage, rel: "noreferrer" }, source.homepage))),
    source.label_quality.length > 0 && [createHtml("h3", {}, "Model label quality"), source.label_quality.map(createNote)],
    source.warnings.map((/** @type {string} */ warning) => createHtml("p", { class: "notice" }, warning)),
  ];
}

export function renderClassBars() {
  const labels = countLabels();
  const query = getInput("class-search").value.trim().toLowerCase();
  const matches = labels.filter(([label]) => label.toLowerCase().includes(query));
  setChildren("class-bars", matches.length ? createClassBars(matches, labels[0][1]) : createNote("No class."));
}

/** @param {string} name @returns {number[]} */
const sumHistograms = (name) => overview.binEdges[name].map((/** @type {number} */ _, /** @type {number} */ bin) =>
  sumValues(getSelectedSources().map((source) => source.histograms[name][bin])));

export function renderClasses() {
  const sources = getSelectedSources();
  renderClassBars();
  setChildren("cloud", createWordCloud(countLabels(), filters.source));
  setChildren("clouds", sources.length > 1 && sources.filter((source) => source.labels.length).map((source) =>
    createHtml("div", { class: "card" },
      createHtml("h3", {}, source.name, createHtml("span", { class: "muted" }, formatCount(source.labels.length, "class", "classes"))),
      createWordCloud(source.labels, source.name))));
  const origins = sumByKey(sources.flatMap((source) => source.origins)
    .map(([boxBy, labelBy, count]) => [JSON.stringify([boxBy, labelBy]), count]));
  const total = sumValues(origins.map(([, count]) => count));
  setChildren("origins", createTable(["Box by", "Label by", "Boxes", "Percent"],
    origins.map(([key, count]) => [...JSON.parse(key), formatNumber(count), formatPercent(count, total)]), 2));
  renderHistograms();
}

function renderHistograms() {
  const { binEdges } = overview;
  const [sizes, scores] = ["size", "score"].map(sumHistograms);
  const [medium, large] = [32, 96].map((edge) => binEdges.size.indexOf(edge));
  const percents = [sizes.slice(0, medium), sizes.slice(medium, large), sizes.slice(large)]
    .map((counts) => formatPercent(sumValues(counts), sumValues(sizes)));
  setChildren("sizes", createHistogram(sizes, binEdges.size),
    createNote(`Square root of the area, in pixels. Small (under 32) ${percents[0]}, medium ${percents[1]}, large (from 96) ${percents[2]}.`));
  setChildren("scores", sumValues(scores)
    ? [createHistogram(scores, binEdges.score, 4), createNote(`${formatCount(sumValues(scores), "label")}.`)]
    : createNote("No label was made by a model."));
  for (const name of ["altitude_m", "gimbal_pitch_deg"]) {
    const counts = sumHistograms(name);
    getElement(`${name}-card`).hidden = !sumValues(counts);
    setChildren(name, createHistogram(counts, binEdges[name]), createNote(`Known for ${formatCount(sumValues(counts), "row")}.`));
  }
}

/** @param {string[]} path @param {Json} value @returns {string[][]} */
const flattenSettings = (path, value) => (value?.constructor === Object
  ? Object.entries(value).flatMap(([key, child]) => flattenSettings([...path, key], child))
  : [[path.join("."), JSON.stringify(value)]]);

export function renderBuild() {
  const models = Object.entries(overview.models).map(([role, { id, revision }]) => [role, id, revision?.slice(0, 12) ?? ""]);
  setChildren("build-details",
    createHtml("div", { class: "card" }, createHtml("h3", {}, "Models"),
      models.length ? createTable(["Role", "Model", "Revision"], models) : createNote("No model was used."),
      overview.holdouts.length > 0 && createHtml("p", {}, `Held out: ${overview.holdouts.join(", ")}.`)),
    createHtml("div", { class: "card" }, createHtml("details", {}, createHtml("summary", {}, createHtml("b", {}, "Settings")),
      createTable(["Setting", "Value"], flattenSettings([], overview.settings)))));
}
