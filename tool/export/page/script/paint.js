// Draws the visible part of the timeline.

import { moment, quantity } from "./format.js";
import { AXIS_HEIGHT, LANE_HEIGHT, seek } from "./rows.js";

/** The width of the tracks' titles. @param {number} width */
export const gutter = (width) => (width < 640 ? 92 : 190);

export class Painter {
  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {[string, string][]} names The text and the colour of each.
   * @param {View} view
   * @param {number} width
   */
  constructor(pen, names, view, width) {
    this.pen = pen;
    this.names = names;
    this.view = view;
    this.width = width;
    this.left = gutter(width);
    this.scale = (width - this.left) / (view.to - view.from);
    this.style = getComputedStyle(pen.canvas);
    /** @type {Record<string, string>} */
    this.colours = {};
  }

  /** Kept to the canvas, since huge coordinates are drawn inexactly. @param {number} ns */
  x(ns) {
    return Math.max(this.left, Math.min(this.width, this.left + (ns - this.view.from) * this.scale));
  }

  /** @type {(colour: string, alpha?: number) => CanvasRenderingContext2D} */
  using(colour, alpha = 1) {
    this.pen.fillStyle = this.colours[colour] ??= this.style.getPropertyValue(`--${colour}`);
    this.pen.globalAlpha = alpha;
    return this.pen;
  }

  /** Cuts `text` to its room. @type {(text: string, x: number, y: number, room: number) => void} */
  write(text, x, y, room) {
    let shown = text.slice(0, room / 4);
    while (shown && this.pen.measureText(shown === text ? text : `${shown}…`).width > room) {
      shown = shown.slice(0, Math.floor(shown.length * 0.92));
    }
    if (shown) this.pen.fillText(shown === text ? text : `${shown}…`, x, y);
  }

  /** @type {(rows: Row[], scroll: number, height: number) => void} */
  paint(rows, scroll, height) {
    const { pen, view, left, width } = this;
    pen.font = `11.5px ${this.style.fontFamily}`;
    pen.textBaseline = "middle";
    const rough = (width < 640 ? 95 : 125) / this.scale;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * ([1, 2, 5].find((it) => it * decade >= rough * 0.7) ?? 10);
    const ticks = [];
    for (let ns = Math.ceil(view.from / step) * step; ns < view.to; ns += step) ticks.push(ns);
    for (const ns of ticks) this.using("line", 0.7).fillRect(Math.round(this.x(ns)), 0, 1, height);

    for (const row of rows) {
      const top = row.top - scroll;
      if (top + row.height > 0 && top < height) this.row(row, top);
    }
    this.using("stripe").fillRect(0, 0, width, AXIS_HEIGHT);
    this.using("line").fillRect(0, AXIS_HEIGHT - 1, width, 1);
    for (const ns of ticks) {
      const [x, text] = [Math.round(this.x(ns)), moment(ns, step)];
      this.using("line").fillRect(x, 0, 1, AXIS_HEIGHT);
      if (x + 5 + pen.measureText(text).width < width) this.using("soft").fillText(text, x + 5, AXIS_HEIGHT / 2);
    }
    this.using("line").fillRect(left - 1, 0, 1, AXIS_HEIGHT);
  }

  /** @type {(row: Row, top: number) => void} */
  row({ track, title, height, lanes, peak }, top) {
    if (!track) {
      this.using("stripe").fillRect(0, top, this.width, height);
      this.using("text");
      this.write(title, 8, top + height / 2, this.width - 16);
      return;
    }
    this.using("line").fillRect(0, top + height - 1, this.width, 1);
    this.pen.fillRect(this.left - 1, top, 1, height);
    this.using("text");
    this.write(title, 8, top + 14, this.left - 14);
    if (track.kind === "slices") {
      lanes.forEach((lane, depth) => this.slices(lane, top + 4 + depth * LANE_HEIGHT));
      return;
    }
    this.using("soft");
    this.write(`≤ ${quantity(peak, track.unit)}`, 8, top + 31, this.left - 14);
    this.graph(lanes[0], track.kind === "level" ? "allocation" : "launch", top + height - 2, (height - 8) / peak);
  }

  /** @type {(lane: Item[], visit: (item: Item, from: number, to: number) => void) => void} */
  visible(lane, visit) {
    for (let at = seek(lane, this.view.from); at < lane.length && lane[at].start <= this.view.to; at++) {
      if (lane[at].end >= this.view.from) visit(lane[at], this.x(lane[at].start), this.x(lane[at].end));
    }
  }

  /**
   * Slices too thin to see share a pixel, which is stronger the more of it they fill.
   * @type {(lane: Item[], top: number) => void}
   */
  slices(lane, top) {
    const { highlight } = this.view;
    const tall = LANE_HEIGHT - 2;
    const emphasis = (/** @type {Item} */ it) => (highlight == null || this.names[it.name][0] === highlight ? 1 : 0.18);
    let [pixel, filled, longest] = [-1, 0, lane[0]];
    const flush = () => {
      const alpha = (0.5 + 0.5 * Math.min(1, filled * this.scale)) * emphasis(longest);
      if (pixel >= 0) this.using(this.names[longest.name][1], alpha).fillRect(pixel, top, 1, tall);
    };
    this.visible(lane, (item, from, to) => {
      const length = item.end - item.start;
      const busy = item.count > 1 ? Math.min(item.value, length) : length;
      if (to - from < 1.5) {
        if (Math.floor(from) !== pixel) {
          flush();
          [pixel, filled, longest] = [Math.floor(from), 0, item];
        }
        filled += busy;
        if ((emphasis(item) - emphasis(longest) || length - (longest.end - longest.start)) > 0) longest = item;
        return;
      }
      const [text, colour] = this.names[item.name];
      const alpha = (0.4 + (0.6 * busy) / length) * emphasis(item);
      this.using(colour, alpha).fillRect(from, top, to - from - (to - from > 4 ? 0.7 : 0), tall);
      if (to - from > 34) {
        this.using(item.count > 1 ? "text" : "on-colour", emphasis(item));
        this.write(item.count > 1 ? `${item.count} merged` : text, from + 4, top + tall / 2 + 0.5, to - from - 8);
      }
    });
    flush();
  }

  /** @type {(lane: Item[], colour: string, base: number, scale: number) => void} */
  graph(lane, colour, base, scale) {
    const heights = new Float32Array(Math.ceil(this.width) + 1);
    this.visible(lane, (item, from, to) => {
      const first = Math.floor(from);
      heights[first] = Math.max(heights[first], item.peak * scale);
      for (let x = first + 1; x < to; x++) heights[x] = Math.max(heights[x], item.value * scale);
    });
    heights.forEach((tall, x) => {
      if (!(tall > 0)) return;
      this.using(colour, 0.4).fillRect(x, base - tall, 1, tall);
      this.using(colour).fillRect(x, base - tall - 1, 1, 1.5);
    });
  }
}
