// Shared with the web app: box colors, descriptions, thumbnails and linked captions.
import { createHtml, createSvg } from "./dom.js";

const PALETTE = ["#22d3ee", "#ff5ca8", "#ffd60a", "#7dff5a", "#ff8a2b", "#b98cff", "#ff4d4d", "#4d9bff", "#1fd6a0", "#f0b8a0"];
/** @type {Map<string, string>} */
const colors = new Map();

/**
 * Assigns colors in order of first use. Call it for the most frequent labels first.
 * @param {string | null | undefined} label
 */
export function getColor(label) {
  if (!label) return "#e8e8e8";
  const color = colors.get(label) ?? PALETTE[colors.size] ?? `hsl(${(colors.size * 137.5) % 360} 90% 64%)`;
  colors.set(label, color);
  return color;
}

/** @param {string | null | undefined} label */
export const getColorStyle = (label) => `--color: ${getColor(label)}`;
/** @param {string | null} label */
export const createSwatch = (label) => createHtml("span", { class: "swatch", style: getColorStyle(label) });

/** @param {Json} fields An encoded `Instance`. @returns {Box} */
export function parseBox([id, bbox, , , label, sourceLabel, rawLabel, boxBy, labelBy, , score, ignore]) {
  return { id, bbox, label, sourceLabel, rawLabel, boxBy, labelBy, score, ignore };
}

/** @param {Rect} rect */
export const toXywh = ([x0, y0, x1, y1]) => ({ x: x0, y: y0, width: x1 - x0, height: y1 - y0 });
/** @param {Box} box */
export const formatLabel = (box) => (box.ignore ? `ignored: ${box.label ?? "all classes"}` : String(box.label));

/** @param {Box} box */
export function describeBox(box) {
  const { width, height } = toXywh(box.bbox);
  return [
    formatLabel(box),
    box.score !== null && `score ${box.score.toFixed(2)}`,
    `${Math.round(width)}×${Math.round(height)} px`,
    box.labelBy && `label by ${box.labelBy}`,
    `box by ${box.boxBy}`,
    box.sourceLabel && box.sourceLabel !== box.label && `source label “${box.sourceLabel}”`,
    box.rawLabel && box.rawLabel !== box.label && `model output “${box.rawLabel}”`,
  ].filter(Boolean).join(" · ");
}

/**
 * The square around a box. `_get_context_window` in thumbnails.py crops the same one.
 * @param {Rect} rect @returns {Rect}
 */
export function getContextWindow([x0, y0, x1, y1], margin = 1) {
  const radius = margin * Math.max(24, x1 - x0, y1 - y0);
  const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
  return [x - radius, y - radius, x + radius, y + radius];
}

/**
 * A static rendering of the part `view` of `layer`, with `boxes` on top.
 * @param {Layer} layer @param {Box[]} boxes @param {Rect} view @param {(box: Box) => boolean} isMatch
 */
export function createThumbnail(layer, boxes, view = layer.window, isMatch = () => true) {
  const image = createSvg("image", { ...toXywh(layer.window), preserveAspectRatio: "none" });
  const rectangles = boxes.map((box) => createSvg("rect", {
    ...toXywh(box.bbox),
    class: `box${box.ignore ? " ignored" : ""}${isMatch(box) ? "" : " dimmed"}`,
    style: getColorStyle(box.label),
    "data-id": box.id,
  }));
  const viewBox = Object.values(toXywh(view)).join(" ");
  const node = createSvg("svg", { class: "thumbnail", viewBox }, image, rectangles);
  return renderLazily(node, () => image.setAttribute("href", layer.url));
}

/**
 * Calls `render` when `node` first comes near the viewport.
 * @template {Element} T @param {T} node @param {() => void} render
 */
export function renderLazily(node, render) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    render();
  }, { rootMargin: "400px" });
  observer.observe(node);
  return node;
}

/** @param {Span[]} spans @param {Box[]} boxes @param {(ids: number[]) => void} highlightBoxes */
export function createCaption(spans, boxes, highlightBoxes) {
  return createHtml("p", { class: "caption" }, spans.map(([text, ids]) => {
    if (!ids.length) return text;
    const [enter, leave] = [() => highlightBoxes(ids), () => highlightBoxes([])];
    const style = getColorStyle(boxes.find((box) => box.id === ids[0])?.label);
    return createHtml("mark", { tabindex: 0, style, onpointerenter: enter, onfocus: enter, onpointerleave: leave, onblur: leave }, text);
  }));
}

/** @param {Element} thumbnail @param {number[]} ids */
export function highlightThumbnail(thumbnail, ids) {
  for (const node of thumbnail.querySelectorAll(".box")) {
    const isLinked = ids.includes(Number(node.getAttribute("data-id")));
    node.classList.toggle("highlighted", isLinked);
    node.classList.toggle("dimmed", ids.length > 0 && !isLinked);
  }
}
