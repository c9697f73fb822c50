// What all canvases share: their size, their colours, and when they are drawn.

import { UNKNOWN } from "./dom.js";

/** Calls `act` before the next frame, once however often it is asked for. @param {() => void} act */
export function eachFrame(act) {
  let isWaiting = false;
  return () => {
    if (!isWaiting) requestAnimationFrame(() => { isWaiting = false; act(); });
    isWaiting = true;
  };
}

/** Gives a canvas its size on this screen. @type {(canvas: HTMLCanvasElement, width: number, height: number) => Pen} */
export function penFor(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  canvas.style.height = `${height}px`;
  const pen = /** @type {Pen} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11.5px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return pen;
}

/** A canvas must be drawn anew for another size or theme. @type {(node: Element, draw: () => void) => void} */
export function keepDrawn(node, draw) {
  new ResizeObserver(draw).observe(node);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}

/** Time that is not known is hatched, so that it never looks idle or busy. @param {Pen} pen @param {string} colour */
function fillOf(pen, colour) {
  const plain = getComputedStyle(pen.canvas).getPropertyValue(`--${colour}`);
  const tile = UNKNOWN.includes(colour) && new OffscreenCanvas(6, 6).getContext("2d");
  if (!tile) return plain;
  tile.fillStyle = plain;
  for (let x = 0; x < 6; x++) [0, 1].forEach((thick) => tile.fillRect((x + thick) % 6, 5 - x, 1, 1));
  return pen.createPattern(tile.canvas, "repeat") ?? plain;
}

/** Dips a pen into one of the style's colours. @type {(pen: Pen) => (colour: string, alpha?: number) => Pen} */
export function palette(pen) {
  /** @type {Record<string, string | CanvasPattern>} */
  const fills = {};
  return (colour, alpha = 1) => {
    pen.fillStyle = pen.strokeStyle = fills[colour] ??= fillOf(pen, colour);
    pen.globalAlpha = alpha;
    return pen;
  };
}
