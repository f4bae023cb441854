// The dialog that enlarges a figure. Opening it adds a history entry, so that Back closes it.
import { createCaption, describeBox } from "./boxes.js";
import { createHtml, formatCount, getElement, getInput, setChildren } from "./dom.js";
import { filters } from "./state.js";
import { Viewport } from "./viewport.js";

const dialog = /** @type {HTMLDialogElement} */ (getElement("viewer"));
const viewport = new Viewport(/** @type {HTMLCanvasElement} */ (getElement("viewer-canvas")));
/** @type {{ figures: Json[], index: number }} */
const sequence = { figures: [], index: 0 };

/** @param {Json[]} figures @param {number} index */
export function openViewer(figures, index) {
  history.pushState({ filters, isViewerOpen: true }, "");
  sequence.figures = figures;
  dialog.showModal();
  viewport.showsBoxes = getInput("show-boxes").checked;
  showFigure(index);
}

/** @param {number} index */
function showFigure(index) {
  const { figures } = sequence;
  sequence.index = (index + figures.length) % figures.length;
  const figure = figures[sequence.index];
  setChildren("viewer-title", `${sequence.index + 1} / ${figures.length} · `, figure.role && createHtml("b", {}, `${figure.role} `), figure.id);
  setChildren("viewer-caption", figure.spans && createCaption(figure.spans, figure.boxes, (ids) => viewport.highlight(ids)));
  setChildren("viewer-summary", describeFigure(figure));
  viewport.setScene(figure);
  if (figure.isCrop) {
    viewport.select(figure.boxes[0]);
    viewport.zoomToBox(figure.boxes[0]);
  }
}

/** @param {Json} figure */
function describeFigure(figure) {
  const isDownscaled = figure.scale < 1;
  return [
    `${figure.size.join("×")} px${isDownscaled ? `, shown at ${Math.round(100 * figure.scale)}% resolution` : ""}`,
    figure.split,
    !figure.isCrop && formatCount(figure.boxes.length, "box", "boxes"),
    figure.completeFor?.length && `complete for ${figure.completeFor.join(", ")}`,
    figure.relation,
    isDownscaled && "for full resolution, search for this name in labelengine view",
  ].filter(Boolean).join(" · ");
}

viewport.onChange = () => {
  const box = viewport.hovered ?? viewport.selected;
  setChildren("viewer-box", box ? describeBox(box) : "Point at a box, or press ] for its details.");
};
getElement("viewer-previous").addEventListener("click", () => showFigure(sequence.index - 1));
getElement("viewer-next").addEventListener("click", () => showFigure(sequence.index + 1));
getElement("viewer-fit").addEventListener("click", () => viewport.fit());
getElement("viewer-close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.addEventListener("close", () => history.state?.isViewerOpen && history.back());
dialog.addEventListener("keydown", (event) => {
  if (viewport.handleKey(event)) event.preventDefault();
  else if (!event.altKey && event.key === "ArrowLeft") showFigure(sequence.index - 1);
  else if (!event.altKey && event.key === "ArrowRight") showFigure(sequence.index + 1);
});
addEventListener("popstate", () => dialog.close());
