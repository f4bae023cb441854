import { getElement, getInput, setOptions } from "./dom.js";
import { renderCaptions, renderCrops, renderDuplicates, renderGallery } from "./figures.js";
import { renderBuild, renderClassBars, renderClasses, renderHeader, renderSources } from "./overview.js";
import { filters, overview, setFilters } from "./state.js";

const FILTER_MENUS = { source: "source", "gallery-class": "galleryClass", "gallery-origin": "galleryOrigin", "crop-class": "cropClass" };
/** @type {Partial<typeof filters>} */
let renderedFilters = {};

/** Renders only the sections whose filters changed, so that the others keep their state. */
function renderSections() {
  /** @param {string[]} names */
  const hasChanged = (...names) => ["source", ...names].some((name) => filters[name] !== renderedFilters[name]);
  if (hasChanged()) {
    // Earlier sections change their height, so the one in view is scrolled back into view.
    const current = [...document.querySelectorAll("section")].find((section) => section.getBoundingClientRect().bottom > 160);
    const isScrolled = scrollY > 0;
    setOptions("source", "All sources", overview.sources.map((/** @type {Json} */ { name }) => [name, name]), filters.source);
    for (const render of [renderSources, renderClasses, renderDuplicates, renderCaptions, renderGallery, renderCrops]) render();
    if (isScrolled) current?.scrollIntoView();
  } else {
    if (hasChanged("galleryClass", "galleryOrigin")) renderGallery();
    if (hasChanged("cropClass")) renderCrops();
  }
  renderedFilters = { ...filters };
}

for (const [id, name] of Object.entries(FILTER_MENUS)) {
  getElement(id).addEventListener("change", () => setFilters({ [name]: getInput(id).value }));
}
getElement("class-search").addEventListener("input", renderClassBars);
getElement("show-boxes").addEventListener("change", () => document.body.classList.toggle("no-boxes", !getInput("show-boxes").checked));
addEventListener("filterchange", renderSections);
addEventListener("popstate", () => {
  // A link to a section adds an entry without state, which inherits the current filters.
  history.replaceState({ filters: Object.assign(filters, history.state?.filters) }, "");
  renderSections();
});
history.replaceState({ filters }, "");
renderHeader();
renderSections();
renderBuild();
