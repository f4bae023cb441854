import { createSwatch, getColorStyle, renderLazily } from "./boxes.js";
import { createHtml, createSvg, formatCount, formatNumber } from "./dom.js";
import { createPagedList, formatPercent, showCrops, sumValues } from "./state.js";

const CLOUD = { width: 600, height: 360, maxWords: 120 };
const textMeasurer = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @param {[string, number][]} labels @param {number} maxCount */
export function createClassBars(labels, maxCount) {
  return createPagedList(labels, 100, "", ([label, count]) =>
    createHtml("button", { class: "plain class-bar", title: label, onclick: () => showCrops(label) },
      createHtml("span", { class: "truncate" }, createSwatch(label), label),
      createHtml("span", { class: "fill", style: `width: ${(100 * count) / maxCount}%` }),
      createHtml("span", { class: "number" }, formatNumber(count))));
}

/** @param {number[]} counts @param {(number | string)[]} ticks The lower edge of each bin. */
export function createHistogram(counts, ticks, tickInterval = 1) {
  const [total, maxCount] = [sumValues(counts), Math.max(1, ...counts)];
  return createHtml("div", { class: "histogram" }, counts.map((count, bin) =>
    createHtml("div", { class: "column", title: `From ${ticks[bin]}: ${formatNumber(count)} (${formatPercent(count, total)})` },
      createHtml("div", { style: `height: ${count && Math.max(1, (138 * count) / maxCount)}px` }),
      createHtml("span", {}, bin % tickInterval === 0 && String(ticks[bin])))));
}

/**
 * Each word, most frequent first, takes the first free position on a spiral from the center.
 * @param {[string, number][]} labels @param {string} source
 */
export function createWordCloud(labels, source) {
  const { width, height, maxWords } = CLOUD;
  const cloud = createSvg("svg", { class: "cloud", viewBox: `${-width / 2} ${-height / 2} ${width} ${height}` });
  return renderLazily(cloud, () => {
    /** @type {DOMRect[]} */
    const occupied = [];
    const [minSize, maxSize] = labels.length > 30 ? [9, 62] : [15, 76];
    textMeasurer.font = "bold 100px sans-serif";
    for (const [label, count] of labels.slice(0, maxWords)) {
      const length = textMeasurer.measureText(label).width / 100;
      let size = Math.min(minSize + (maxSize - minSize) * Math.sqrt(count / labels[0][1]), (0.9 * width) / length);
      let position = findFreePosition(occupied, length * size + 6, 1.1 * size);
      while (!position && size > minSize) {
        size *= 0.85;
        position = findFreePosition(occupied, length * size + 6, 1.1 * size);
      }
      if (!position) continue;
      occupied.push(position);
      const layout = { x: position.x, y: position.y + 0.33 * size, "text-anchor": "middle", "font-size": size };
      cloud.append(createSvg("text", { ...layout, style: getColorStyle(label), onclick: () => showCrops(label, source) },
        label, createSvg("title", {}, formatCount(count, "box", "boxes"))));
    }
  });
}

/** `x` and `y` are centers. @param {DOMRect[]} occupied @param {number} width @param {number} height */
function findFreePosition(occupied, width, height) {
  for (let angle = 0; angle < 110; angle += 0.07) {
    const [x, y] = [3.2 * angle * Math.cos(angle), 1.92 * angle * Math.sin(angle)];
    const isInside = 2 * Math.abs(x) + width <= CLOUD.width && 2 * Math.abs(y) + height <= CLOUD.height;
    const isFree = () => occupied.every((other) =>
      2 * Math.abs(x - other.x) >= width + other.width || 2 * Math.abs(y - other.y) >= height + other.height);
    if (isInside && isFree()) return new DOMRect(x, y, width, height);
  }
  return null;
}

/** @param {string[]} headings @param {string[][]} rows */
export function createTable(headings, rows, numericColumnCount = 0) {
  /** @param {string} tag @param {string[]} values */
  const createRow = (tag, values) => createHtml("tr", {}, values.map((value, index) =>
    createHtml(tag, { class: index >= values.length - numericColumnCount ? "number" : "" }, value)));
  return createHtml("table", { class: "properties" }, createRow("th", headings), rows.map((row) => createRow("td", row)));
}
