// Shared with the web app: an image and its boxes on a canvas, with zoom and pan.
import { formatLabel, getColor, getContextWindow, toXywh } from "./boxes.js";

const MAX_SCALE = 40;
const MAX_CACHED_IMAGES = 48;
const MAX_TEXT_LABELS = 60;
const PREVIEW_SIZE = 320;
const CLICK_DISTANCE = 4;
/** @type {Record<string, [number, number]>} */
export const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** @typedef {{ move(point: Point): void, finish(): void, cancel(): void }} Drag */

/** @param {number} value @param {number} min @param {number} max */
export const clamp = (value, min, max) => Math.min(max, Math.max(min, value));

export class Viewport {
  /** @type {Scene} */
  scene = { size: [1, 1], layers: [], boxes: [] };
  /** CSS pixels per image pixel. */
  scale = 1;
  /** The image point at the center of the canvas. */
  center = { x: 0, y: 0 };
  /** @type {Box | null} */
  selected = null;
  /** @type {Box | null} */
  hovered = null;
  /** @type {number[]} */
  highlightedIds = [];
  showsBoxes = true;
  /** Called when `selected` or `hovered` changes. */
  onChange = () => {};
  /** Lets an editor take a drag that would otherwise pan. @type {(point: Point) => Drag | null} */
  startDrag = () => null;
  /** @type {(context: CanvasRenderingContext2D) => void} */
  drawOverlay = () => {};

  /** @type {Map<string, HTMLImageElement>} */
  #images = new Map();
  /** @type {Map<number, Point>} */
  #pointers = new Map();
  /** @type {Drag | null} */
  #drag = null;
  #dragDistance = 0;
  #isScheduled = false;
  #isFitted = true;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.#setView(this.scale, this.center))).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY / 300, -0.3, 0.3)), this.toImage(event));
    }, { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    canvas.addEventListener("pointerup", (event) => this.#handlePointerUp(event));
    canvas.addEventListener("pointercancel", (event) => this.#handlePointerUp(event));
    canvas.addEventListener("pointerleave", () => this.#setHovered(null));
  }

  /** @param {Scene} scene */
  setScene(scene) {
    this.cancelDrag();
    this.scene = scene;
    this.#images.clear();
    this.highlight([]);
    this.select(null);
    this.fit();
  }

  /** @param {Box | null} box */
  select(box) {
    [this.selected, this.hovered] = [box, null];
    this.onChange();
    this.redraw();
  }

  /** @param {number[]} ids */
  highlight(ids) {
    this.highlightedIds = ids;
    this.redraw();
  }

  /** Shows all of `rect`. @param {Rect} [rect] */
  fit(rect) {
    const { x, y, width, height } = toXywh(rect ?? [0, 0, ...this.scene.size]);
    const scale = Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height);
    this.#setView(scale, { x: x + width / 2, y: y + height / 2 });
    this.#isFitted = !rect;
  }

  /** @param {Box} box */
  zoomToBox(box) {
    this.fit(getContextWindow(box.bbox, 3));
  }

  /** @param {number} factor @param {Point} anchor The image point that stays where it is. */
  zoom(factor, anchor = this.center) {
    const ratio = this.scale / this.#clampScale(this.scale * factor);
    const x = anchor.x + (this.center.x - anchor.x) * ratio;
    this.#setView(this.scale / ratio, { x, y: anchor.y + (this.center.y - anchor.y) * ratio });
  }

  /** @param {number} dx @param {number} dy In CSS pixels. */
  pan(dx, dy) {
    this.#setView(this.scale, { x: this.center.x + dx / this.scale, y: this.center.y + dy / this.scale });
  }

  /** @param {{ clientX: number, clientY: number }} event @returns {Point} */
  toImage({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const x = this.center.x + (clientX - left - width / 2) / this.scale;
    return { x, y: this.center.y + (clientY - top - height / 2) / this.scale };
  }

  /** @param {Rect} rect @returns {[number, number, number, number]} x, y, width and height */
  toScreen([x0, y0, x1, y1]) {
    const [left, top] = this.#origin;
    return [left + x0 * this.scale, top + y0 * this.scale, (x1 - x0) * this.scale, (y1 - y0) * this.scale];
  }

  /** Returns whether the key was handled. @param {KeyboardEvent} event */
  handleKey({ key, shiftKey, ctrlKey, metaKey, altKey }) {
    const direction = ARROW_DIRECTIONS[key];
    const isAltGraph = ctrlKey && altKey; // types brackets on many layouts
    if ((ctrlKey || metaKey) && !isAltGraph) return false;
    if (direction && shiftKey) this.pan(80 * direction[0], 80 * direction[1]);
    else if (key === "+" || key === "=") this.zoom(1.5);
    else if (key === "-") this.zoom(1 / 1.5);
    else if (key === "0") this.fit();
    else if (key === "]" || key === "[") this.#selectAdjacent(key === "]" ? 1 : -1);
    else if (key.toLowerCase() === "z" && this.selected) this.zoomToBox(this.selected);
    else if (key.toLowerCase() === "b") this.showsBoxes = !this.showsBoxes;
    else return false;
    this.redraw();
    return true;
  }

  cancelDrag() {
    this.#drag?.cancel();
    this.#drag = null;
  }

  redraw() {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    requestAnimationFrame(() => {
      this.#isScheduled = false;
      this.draw();
    });
  }

  draw() {
    const { clientWidth, clientHeight } = this.canvas;
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    const [width, height] = [clientWidth, clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (width !== this.canvas.width || height !== this.canvas.height) Object.assign(this.canvas, { width, height });
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const [x, y] = this.#origin;
    const [x0, y0, x1, y1] = [-x, -y, clientWidth - x, clientHeight - y].map((value) => value / this.scale);
    /** @param {Rect} rect */
    const isVisible = (rect) => rect[0] < x1 && rect[2] > x0 && rect[1] < y1 && rect[3] > y0;
    context.fillStyle = "#2a303a"; // shows where no tile is stored
    context.fillRect(...this.toScreen([0, 0, ...this.scene.size]));
    for (const layer of this.scene.layers) if (isVisible(layer.window)) this.#drawLayer(context, layer);
    if (this.showsBoxes) this.#drawBoxes(context, this.scene.boxes.filter((box) => isVisible(box.bbox)));
    this.drawOverlay(context);
  }

  /** The screen position of the image's top left corner. */
  #origin = [0, 0];

  /** @param {number} scale */
  #clampScale(scale) {
    const [width, height] = this.scene.size;
    const fitted = Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height) || 1;
    return clamp(scale, fitted, Math.max(fitted, MAX_SCALE));
  }

  /** Clamps the view, so that the image cannot leave the canvas. @param {number} scale @param {Point} center */
  #setView(scale, center) {
    const { clientWidth, clientHeight } = this.canvas;
    this.scale = this.#clampScale(scale);
    /** @param {number} value @param {number} imageSize @param {number} canvasSize */
    const clampAxis = (value, imageSize, canvasSize) => {
      const margin = Math.min(imageSize, canvasSize / this.scale) / 2;
      return clamp(value, margin, imageSize - margin);
    };
    const [width, height] = this.scene.size;
    this.center = { x: clampAxis(center.x, width, clientWidth), y: clampAxis(center.y, height, clientHeight) };
    this.#origin = [clientWidth / 2 - this.center.x * this.scale, clientHeight / 2 - this.center.y * this.scale];
    this.#isFitted = false;
    this.redraw();
  }

  /** @param {number} step */
  #selectAdjacent(step) {
    const { boxes } = this.scene;
    const index = this.selected ? boxes.indexOf(this.selected) : Math.min(0, -step);
    const box = boxes.at((index + step) % boxes.length);
    if (!box) return;
    this.select(box);
    const { x, y, width, height } = toXywh(box.bbox);
    this.#setView(this.scale, { x: x + width / 2, y: y + height / 2 });
  }

  /** @param {CanvasRenderingContext2D} context @param {Layer} layer */
  #drawLayer(context, layer) {
    const target = this.toScreen(layer.window);
    const isSmall = Math.max(target[2], target[3]) * devicePixelRatio <= PREVIEW_SIZE;
    const url = (isSmall && layer.previewUrl) || layer.url;
    const image = this.#images.get(url) ?? Object.assign(new Image(), { src: url, onload: () => this.redraw() });
    this.#images.delete(url); // reinserted as the most recently used
    this.#images.set(url, image);
    const capacity = MAX_CACHED_IMAGES + this.scene.layers.length;
    if (this.#images.size > capacity) this.#images.delete(this.#images.keys().next().value ?? "");
    const loaded = image.complete ? image : this.#images.get(layer.previewUrl ?? "");
    if (loaded?.naturalWidth) context.drawImage(loaded, ...target);
  }

  /** @param {CanvasRenderingContext2D} context @param {Box[]} boxes */
  #drawBoxes(context, boxes) {
    const highlighted = new Set(this.highlightedIds);
    /** @param {Box} box */
    const isActive = (box) => box === this.selected || box === this.hovered || highlighted.has(box.id);
    // Boxes are grouped by style, because changing it costs more than drawing a box.
    /** @param {Box} box */
    const getStyleKey = (box) => `${isActive(box)} ${box.ignore ? "" : getColor(box.label)}`;
    const groups = [...Map.groupBy(boxes, getStyleKey)].sort(([a], [b]) => a.localeCompare(b));
    for (const [, group] of groups) {
      const [first] = group;
      context.globalAlpha = highlighted.size && !isActive(first) ? 0.2 : 1;
      context.strokeStyle = getColor(first.ignore ? null : first.label);
      context.lineWidth = isActive(first) ? 3 : 1.5;
      context.setLineDash(first.ignore ? [5, 4] : []);
      for (const box of group) context.strokeRect(...this.toScreen(box.bbox));
    }
    context.globalAlpha = 1;
    context.font = "12px system-ui, sans-serif";
    const hasText = boxes.length <= MAX_TEXT_LABELS && !highlighted.size;
    const large = hasText ? boxes.filter(({ bbox }) => (bbox[2] - bbox[0]) * this.scale >= 40) : [];
    for (const box of [...large, this.selected, this.hovered].filter((box) => box !== null)) {
      const [x, y] = this.toScreen(box.bbox);
      const color = getColor(box.ignore ? null : box.label);
      const text = formatLabel(box).slice(0, 40);
      context.fillStyle = color;
      context.fillRect(x - 1, y - 19, context.measureText(text).width + 8, 15);
      context.fillStyle = "#000";
      context.fillText(text, x + 3, y - 7);
    }
    context.setLineDash([]);
  }

  /** The smallest box under `point`. @param {Point} point */
  #findBox({ x, y }) {
    const margin = 2 / this.scale;
    /** @param {Box} box */
    const getArea = ({ bbox }) => (bbox[2] - bbox[0]) * (bbox[3] - bbox[1]);
    const hits = this.scene.boxes.filter(({ bbox: [x0, y0, x1, y1] }) =>
      x >= x0 - margin && x <= x1 + margin && y >= y0 - margin && y <= y1 + margin);
    return (this.showsBoxes && hits.sort((a, b) => getArea(a) - getArea(b))[0]) || null;
  }

  /** @param {Box | null} box */
  #setHovered(box) {
    if (box === this.hovered) return;
    this.hovered = box;
    this.onChange();
    this.redraw();
  }

  /** @param {PointerEvent} event */
  #handlePointerDown(event) {
    if (event.button > 1) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
    this.cancelDrag();
    this.#dragDistance = this.#pointers.size > 1 ? Infinity : 0;
    if (this.#pointers.size === 1 && event.button === 0) this.#drag = this.startDrag(this.toImage(event));
  }

  /** @param {PointerEvent} event */
  #handlePointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return this.#setHovered(this.#findBox(this.toImage(event)));
    const current = { x: event.clientX, y: event.clientY };
    /** @param {Point} a @param {Point} b */
    const getDistance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    this.#pointers.set(event.pointerId, current);
    this.#dragDistance += getDistance(previous, current);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== current);
    if (other) {
      const anchor = this.toImage({ clientX: other.x, clientY: other.y });
      this.zoom(getDistance(current, other) / (getDistance(previous, other) || 1), anchor);
    } else if (!this.#drag) this.pan(previous.x - current.x, previous.y - current.y);
    else if (this.#dragDistance > CLICK_DISTANCE) this.#drag.move(this.toImage(event));
    this.redraw();
  }

  /** @param {PointerEvent} event */
  #handlePointerUp(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    const isClick = this.#dragDistance <= CLICK_DISTANCE;
    if (isClick || event.type === "pointercancel") this.#drag?.cancel();
    else this.#drag?.finish();
    this.#drag = null;
    if (isClick) this.select(this.#findBox(this.toImage(event)));
  }
}
