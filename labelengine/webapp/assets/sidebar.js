// The details beside an open image.
import { createCaption, createSwatch, formatLabel } from "../../report/assets/boxes.js";
import { createHtml, createNote, formatNumber } from "../../report/assets/dom.js";
import { createImageLink } from "./list-page.js";

/** @param {string} title @param {Child[]} children */
const createSection = (title, ...children) => [createHtml("h2", {}, title), children];

/** @param {Json} image @param {(ids: number[]) => void} highlightBoxes */
export function createImageDetails(image, highlightBoxes) {
  /** @type {{ boxes: Box[], captions: Json[], duplicates: Json[] }} */
  const { boxes, captions, duplicates } = image;
  const { drop } = image;
  const groups = [...Map.groupBy(boxes, formatLabel)].sort((a, b) => b[1].length - a[1].length);
  const properties = Object.entries({
    file: image.file,
    size: `${image.size.join("×")} px`,
    tiles: image.tiles.length > 1 ? image.tiles.length : null,
    ...image.properties,
    complete_for: image.completeFor.join(", ") || "no class",
  }).filter(([, value]) => value !== null);
  return [
    drop && createSection(`Dropped: ${drop.reason}`,
      drop.role ? createImageLink(drop.detail, createHtml("b", { class: "kept" }, `${drop.role} `)) : drop.detail,
      image.isEditable && createNote("With a box, or marked as reviewed, it returns to the corpus in the next build.")),
    image.hasHiddenParts && createNote("The grey parts are not stored, and cannot be read from the source. Marking the image as reviewed ignores them."),
    createSection(`Boxes: ${formatNumber(boxes.length)}`, groups.map(([text, members]) => {
      const [enter, leave] = [() => highlightBoxes(members.map((box) => box.id)), () => highlightBoxes([])];
      return createHtml("button", { class: "class-count", onpointerenter: enter, onfocus: enter, onpointerleave: leave, onblur: leave },
        createSwatch(members[0].ignore ? null : members[0].label), `${text} ${formatNumber(members.length)}`);
    })),
    captions.length > 0 && createSection("Captions", captions.map(({ spans, captionBy }) =>
      [createCaption(spans, boxes, highlightBoxes), createNote(`by ${captionBy}`)])),
    createSection("Image", createHtml("dl", {}, properties.map(([name, value]) =>
      [createHtml("dt", {}, name), createHtml("dd", {}, String(value))]))),
    duplicates.length > 0 && createSection(`Dropped duplicates: ${formatNumber(image.duplicateCount)}`,
      createHtml("div", { class: "duplicates" }, duplicates.map(({ image_id, reason }) => createImageLink(image_id, `${reason}: `)))),
  ];
}
