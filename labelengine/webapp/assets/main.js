import { getColor } from "../../report/assets/boxes.js";
import { createHtml, formatCount, getElement, getInput, setChildren } from "../../report/assets/dom.js";
import { corpus, fetchJson, showMessage } from "./api.js";
import { hooks, isSaving, redoEdit, undoEdit } from "./edits.js";
import { renderFilters, renderTabs } from "./filters.js";
import { handleImageKey, reloadImage, renderImage } from "./image-page.js";
import { focusItem, handleListKey, listState, renderList } from "./list-page.js";
import { getRoute } from "./routing.js";
import { resetSequence } from "./sequence.js";

const help = /** @type {HTMLDialogElement} */ (getElement("help"));
let lastImageId = "";

async function loadCorpus() {
  const previousState = corpus.build?.state;
  Object.assign(corpus, await fetchJson("corpus"));
  const { name, labels, build, pendingImageCount, isReadOnly } = corpus;
  labels.forEach(getColor);
  corpus.errors.forEach(showMessage);
  document.title = `${name} · labelengine view`;
  document.body.classList.toggle("read-only", isReadOnly);
  setChildren("name", name);
  if (isReadOnly) setChildren("save-status", "Read-only");
  if (getElement("labels").children.length !== labels.length) {
    setChildren("labels", labels.map((/** @type {string} */ value) => createHtml("option", { value })));
  }
  const isBuilding = build.state === "running";
  Object.assign(getInput("build"), { hidden: !pendingImageCount && !isBuilding, disabled: isBuilding });
  setChildren("build", isBuilding ? "Building…" : `Apply edits of ${formatCount(pendingImageCount, "image")}`);
  if (previousState !== "running" || isBuilding) return;
  if (build.state === "failed") showMessage(`The build failed. Your edits are still saved.\n${build.output}`);
  else setChildren("save-status", "Build finished");
}

async function renderRoute() {
  const { image } = getRoute();
  getElement("list-page").hidden = Boolean(image);
  getElement("image-page").hidden = !image;
  renderTabs();
  if (image) {
    lastImageId = image;
    return renderImage();
  }
  resetSequence();
  renderFilters();
  await renderList();
  if (lastImageId) focusItem(lastImageId);
  lastImageId = "";
}

/** Follows indexing, builds and other tabs. */
async function pollCorpus() {
  const { fingerprint, isIndexed } = corpus;
  await loadCorpus();
  const isRebuilt = fingerprint !== corpus.fingerprint;
  if (isSaving()) return;
  if (getRoute().image) return isRebuilt || !isIndexed ? reloadImage() : undefined;
  if (isIndexed !== corpus.isIndexed && !getElement("filters").contains(document.activeElement)) renderFilters();
  if (isRebuilt || !listState.isComplete) await renderList();
}

function schedulePoll() {
  const isBusy = !corpus.isIndexed || !listState.isComplete || corpus.build.state === "running";
  setTimeout(() => (document.hidden ? Promise.resolve() : pollCorpus()).finally(schedulePoll), isBusy ? 700 : 3000);
}

hooks.reload = async () => {
  await Promise.all([loadCorpus(), reloadImage(), getRoute().image ? null : renderList()]);
};
addEventListener("keydown", (event) => {
  const { key, ctrlKey, metaKey, shiftKey, target } = event;
  if (target instanceof Element && target.closest("input, select, dialog[open]")) return;
  const shortcut = (ctrlKey || metaKey) && !corpus.isReadOnly ? key.toLowerCase() : "";
  if (shortcut === "y" || (shortcut === "z" && shiftKey)) redoEdit();
  else if (shortcut === "z") undoEdit();
  else if (key === "?") help.showModal();
  else if (!(getRoute().image ? handleImageKey(event) : handleListKey(event))) return;
  event.preventDefault();
});
getElement("show-help").addEventListener("click", () => help.showModal());
getElement("build").addEventListener("click", async () => {
  corpus.build = await fetchJson("build", {});
  await loadCorpus();
});
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showMessage(event.reason.message);
});
addEventListener("popstate", renderRoute);
addEventListener("routechange", renderRoute);
await loadCorpus();
renderRoute().finally(schedulePoll);
