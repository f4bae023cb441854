/** x0, y0, x1, y1 in pixels, far edge exclusive. */
type Rect = [number, number, number, number];
type Point = { x: number; y: number };

/** An element of the `objects` column. */
interface Box {
  id: number;
  bbox: Rect;
  label: string | null;
  sourceLabel: string | null;
  rawLabel: string | null;
  boxBy: string;
  labelBy: string | null;
  score: number | null;
  ignore: boolean;
}

/** Pixels that cover `window`. `previewUrl` is used while the layer is small on screen. */
interface Layer {
  window: Rect;
  url: string;
  previewUrl?: string;
}

interface Scene {
  size: [number, number];
  layers: Layer[];
  boxes: Box[];
}

/** Part of a caption, with the ids of its linked boxes. */
type Span = [string, number[]];
type Child = Node | string | null | undefined | false | Child[];
/** Data from Python, whose shape is defined there. */
// biome-ignore lint/suspicious/noExplicitAny: decoded JSON
type Json = any;
type Attributes = Record<string, string | number | boolean | null | ((event: Json) => unknown)>;
