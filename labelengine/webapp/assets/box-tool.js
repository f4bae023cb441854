// Draws, moves and resizes boxes on a viewport, by pointer and keyboard.
import { ARROW_DIRECTIONS, clamp } from "../../report/assets/viewport.js";

/** @typedef {import("../../report/assets/viewport.js").Viewport} Viewport */

const HANDLE_RADIUS = 7; // CSS pixels
/** The x and y edge that each handle moves, as indices into a Rect; -1 for none. */
const HANDLES = [[0, 1], [2, 1], [0, 3], [2, 3], [0, -1], [2, -1], [-1, 1], [-1, 3]];

/** @param {number[]} rect @param {number[]} handle */
const getHandlePoint = (rect, [xEdge, yEdge]) =>
  ({ x: rect[xEdge] ?? (rect[0] + rect[2]) / 2, y: rect[yEdge] ?? (rect[1] + rect[3]) / 2 });

export class BoxTool {
  isEnabled = true;
  isDrawing = false;
  /** The geometry being dragged or nudged. @type {Rect | null} */
  #draft = null;

  /** @param {Viewport} viewport @param {(box: Box | null, bbox: Rect) => void} onCommit `box` is null for a new one. */
  constructor(viewport, onCommit) {
    this.viewport = viewport;
    this.onCommit = onCommit;
    viewport.startDrag = (point) => this.#startDrag(point);
    viewport.drawOverlay = (context) => this.#drawHandles(context);
    addEventListener("keyup", ({ key }) => key in ARROW_DIRECTIONS && this.#commit(viewport.selected));
  }

  /** Returns whether the key was handled. @param {KeyboardEvent} event */
  handleKey({ key, ctrlKey, metaKey, shiftKey, altKey, target }) {
    const { selected, center, scale, canvas } = this.viewport;
    if (!this.isEnabled || shiftKey || altKey) return false;
    if (key === "Enter" && this.isDrawing && target === canvas) {
      const radius = 30 / scale;
      this.onCommit(null, this.#normalize([center.x - radius, center.y - radius, center.x + radius, center.y + radius]));
      return true;
    }
    if (!selected || !(key in ARROW_DIRECTIONS)) return false;
    const [dx, dy] = ARROW_DIRECTIONS[key].map((sign) => sign * Math.max(1, Math.round(1 / scale)));
    const [x0, y0, x1, y1] = this.#draft ?? selected.bbox;
    const resized = [x0, y0, Math.max(x0 + 1, x1 + dx), Math.max(y0 + 1, y1 + dy)];
    this.#draft = ctrlKey || metaKey ? this.#normalize(resized) : this.#translate([x0, y0, x1, y1], dx, dy);
    this.viewport.redraw();
    return true;
  }

  /** @param {Box | null} box */
  #commit(box) {
    const draft = this.#draft;
    this.#draft = null;
    if (draft && Math.min(draft[2] - draft[0], draft[3] - draft[1]) >= 1) this.onCommit(box, draft);
    this.viewport.redraw();
  }

  /** Orders the corners and clips them to the image. @param {number[]} rect @returns {Rect} */
  #normalize(rect) {
    const { size } = this.viewport.scene;
    const [x0, y0, x1, y1] = rect.map((value, edge) => clamp(Math.round(value * 100) / 100, 0, size[edge % 2]));
    return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
  }

  /** @param {Rect} rect @param {number} dx @param {number} dy */
  #translate(rect, dx, dy) {
    const [width, height] = this.viewport.scene.size;
    const shift = [clamp(dx, -rect[0], width - rect[2]), clamp(dy, -rect[1], height - rect[3])];
    return this.#normalize(rect.map((value, edge) => value + shift[edge % 2]));
  }

  /** Only the selected box can be dragged, so that panning never moves one. @param {Point} start */
  #startDrag(start) {
    const { selected, scale } = this.viewport;
    /** @param {Box | null} box @param {(dx: number, dy: number) => Rect} getRect */
    const createDrag = (box, getRect) => ({
      move: (/** @type {Point} */ { x, y }) => { this.#draft = getRect(x - start.x, y - start.y); },
      finish: () => this.#commit(box),
      cancel: () => { this.#draft = null; },
    });
    if (!this.isEnabled) return null;
    if (selected) {
      const { bbox } = selected;
      const isInside = start.x > bbox[0] && start.x < bbox[2] && start.y > bbox[1] && start.y < bbox[3];
      // Inside a small box the handles shrink, so that it can still be moved.
      const radius = Math.min(HANDLE_RADIUS / scale, isInside ? Math.min(bbox[2] - bbox[0], bbox[3] - bbox[1]) / 4 : Infinity);
      const handle = HANDLES.find((edges) => {
        const { x, y } = getHandlePoint(bbox, edges);
        return Math.max(Math.abs(x - start.x), Math.abs(y - start.y)) <= radius;
      });
      if (handle) {
        return createDrag(selected, (dx, dy) =>
          this.#normalize(bbox.map((value, edge) => value + (edge === handle[0] ? dx : edge === handle[1] ? dy : 0))));
      }
      if (isInside && !this.isDrawing) return createDrag(selected, (dx, dy) => this.#translate(bbox, dx, dy));
    }
    return this.isDrawing ? createDrag(null, (dx, dy) => this.#normalize([start.x, start.y, start.x + dx, start.y + dy])) : null;
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawHandles(context) {
    const rect = this.#draft ?? this.viewport.selected?.bbox;
    if (!rect || !this.isEnabled) return;
    const [x, y, width, height] = this.viewport.toScreen(rect);
    [context.strokeStyle, context.fillStyle, context.lineWidth] = ["#fff", "#fff", 1.5];
    if (this.#draft) context.strokeRect(x, y, width, height);
    for (const handle of HANDLES.slice(0, Math.min(width, height) > 24 ? 8 : 4)) {
      const point = getHandlePoint([x, y, x + width, y + height], handle);
      context.fillRect(point.x - 3, point.y - 3, 6, 6);
    }
  }
}
