// Draws the visible part of the timeline.

import { palette } from "./canvas.js";
import { UNKNOWN } from "./dom.js";
import { moment, quantity } from "./format.js";
import { AXIS_HEIGHT, LANE_HEIGHT, PERIODS, bisect, gutter, hasSlices, inset, pinnedHeight } from "./rows.js";

const FAINT = 0.18;
/** A device's idle time is paler than the calls that caused it, and than its busy time. */
const IDLE_ALPHA = 0.45;

export class Painter {
  /** @param {Pen} pen @param {Scene} scene @param {number} width @param {number} height */
  constructor(pen, scene, width, height) {
    this.pen = pen;
    this.scene = scene;
    this.width = width;
    this.height = height;
    this.left = gutter(width);
    this.scale = (width - this.left) / (scene.to - scene.from);
    this.using = palette(pen);
  }

  /** Kept to the canvas, since huge coordinates are drawn inexactly. @param {number} ns */
  x(ns) {
    return Math.max(this.left, Math.min(this.width, this.left + (ns - this.scene.from) * this.scale));
  }

  /** Cuts `text` to its room. @type {(text: string, x: number, y: number, room: number) => void} */
  write(text, x, y, room) {
    let shown = text.slice(0, room / 4);
    while (shown && this.pen.measureText(shown === text ? text : `${shown}…`).width > room) {
      shown = shown.slice(0, Math.floor(shown.length * 0.92));
    }
    if (shown) this.pen.fillText(shown === text ? text : `${shown}…`, x, y);
  }

  /** A slice's text. @type {(label: Label, isPale: boolean, between: number[], y: number) => void} */
  caption({ text, colour }, isPale, [from, to], y) {
    const isHatched = UNKNOWN.includes(colour);
    const wide = Math.min(this.pen.measureText(text).width + 4, to - from - 4);
    if (isHatched) this.using("card", 0.9).fillRect(from + 2, y - 7, wide, 14);
    this.using(isPale || isHatched ? "text" : "on-colour");
    this.write(text, from + 4, y, to - from - 8);
  }

  /** @param {Row} row */
  topOf(row) {
    return row.top - (row.pinned ? 0 : this.scene.scroll);
  }

  paint() {
    const { pen, scene, left, width, height } = this;
    const rough = (left ? 125 : 95) / this.scale;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * ([1, 2, 5].find((it) => it * decade >= rough * 0.7) ?? 10);
    const ticks = [];
    for (let ns = Math.ceil(scene.from / step) * step; ns < scene.to; ns += step) ticks.push(ns);
    for (const ns of ticks) this.using("line", 0.7).fillRect(Math.round(this.x(ns)), 0, 1, height);

    const isVisible = (/** @type {Row} */ row) => this.topOf(row) + row.height > 0 && this.topOf(row) < height;
    scene.rows.filter((row) => !row.pinned && isVisible(row)).forEach((row) => this.row(row));
    this.using("card").fillRect(0, 0, width, pinnedHeight(scene.rows));
    scene.rows.filter((row) => row.pinned).forEach((row) => this.row(row));
    this.overlay();
    this.using("stripe").fillRect(0, 0, width, AXIS_HEIGHT);
    this.using("line").fillRect(0, AXIS_HEIGHT - 1, width, 1);
    for (const ns of ticks) {
      const [x, text] = [Math.round(this.x(ns)), moment(ns, step)];
      this.using("line").fillRect(x, 0, 1, AXIS_HEIGHT);
      if (x + 5 + pen.measureText(text).width < width) this.using("soft").fillText(text, x + 5, AXIS_HEIGHT / 2);
    }
  }

  /** @param {Row} row */
  row(row) {
    const { kind, title, height, lanes, peak } = row;
    const { left, width } = this;
    const top = this.topOf(row);
    if (kind === "heading") {
      this.using("stripe").fillRect(0, top, width, height);
      this.using("text");
      this.write(title, 8, top + height / 2, width - 16);
      return;
    }
    const isGraph = kind === "level" || kind === "counter";
    const [name, detail] = isGraph ? [title, `≤ ${quantity(peak, row.track?.unit ?? "")}`]
      : kind === "device" ? title.split(/: (.*)/) : [title];
    this.using("line").fillRect(0, top + height - 1, width, 1);
    this.pen.fillRect(left - 1, top, 1, height);
    this.using("text");
    this.write(left || !detail ? name : `${name}: ${detail}`, 8, top + (left ? 14 : 10), (left || width) - 14);
    this.using("soft");
    if (left && detail) this.write(detail, 8, top + 31, left - 14);

    const [first, tall] = [top + inset(width), height - inset(width) - 4];
    if (kind === "queue") this.unknownTime(row, first, tall);
    if (hasSlices(row)) lanes.forEach((lane, depth) => this.slices(lane, first + depth * LANE_HEIGHT));
    else if (isGraph) this.graph(lanes[0], kind === "level" ? "allocation" : "launch", first + tall + 2, tall / peak);
    else this.periods(lanes[0], first, tall);
  }

  /** @type {(lane: Lane, visit: (item: Item, from: number, to: number) => void) => void} */
  visible({ items, reach }, visit) {
    const { from, to } = this.scene;
    for (let at = bisect(items.length, (it) => reach[it] >= from); at < items.length && items[at].start <= to; at++) {
      if (items[at].end >= from) visit(items[at], this.x(items[at].start), this.x(items[at].end));
    }
  }

  /**
   * An empty queue is not known to be idle where its device's commands are not all known.
   * @type {(row: Row, top: number, tall: number) => void}
   */
  unknownTime({ device }, top, tall) {
    for (const [coverage, from, to] of device?.incomplete ?? []) {
      if (coverage !== "unfinished" && this.x(to) > this.x(from)) {
        this.using(coverage, 0.5).fillRect(this.x(from), top, this.x(to) - this.x(from), tall - 2);
      }
    }
  }

  /**
   * Each pixel's column is shared among the kinds of time in it.
   * @type {(lane: Lane, top: number, tall: number) => void}
   */
  periods(lane, top, tall) {
    const shares = PERIODS.map(() => new Float32Array(Math.ceil(this.width) + 1));
    this.visible(lane, ({ parts = [], start, end }, from, to) => {
      for (let x = Math.floor(from); x < to; x++) {
        const covered = Math.min(to, x + 1) - Math.max(from, x);
        for (const [kind, ns] of parts) shares[kind][x] += (covered * ns) / (end - start);
      }
    });
    const filled = new Float32Array(shares[0].length);
    PERIODS.forEach(({ colour }, kind) => {
      this.using(colour, kind > UNKNOWN.length && colour !== "program" ? IDLE_ALPHA : 1);
      shares[kind].forEach((share, x) => {
        filled[x] += share * tall;
        if (share > 0) this.pen.fillRect(x, top + tall - filled[x], 1, share * tall);
      });
    });
    this.visible(lane, ({ label, count }, from, to) => {
      if (to - from < 60 || count > 1) return;
      this.caption(label, label.colour !== "busy", [from, to], top + tall / 2);
    });
  }

  /**
   * Slices too thin to see share a pixel, which is stronger the more of it they fill.
   * @type {(lane: Lane, top: number) => void}
   */
  slices(lane, top) {
    const tall = LANE_HEIGHT - 2;
    const emphasis = (/** @type {Item} */ it) => (this.scene.picks?.(it) === false ? FAINT : 1);
    let [pixel, filled, longest] = [-1, 0, lane.items[0]];
    const flush = () => {
      const alpha = (0.5 + 0.5 * Math.min(1, filled * this.scale)) * emphasis(longest);
      if (pixel >= 0) this.using(longest.label.colour, alpha).fillRect(pixel, top, 1, tall);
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
      const { text, colour } = item.label;
      const alpha = (0.4 + (0.6 * busy) / length) * emphasis(item);
      this.using(colour, alpha).fillRect(from, top, to - from - (to - from > 4 ? 0.7 : 0), tall);
      if (to - from > 34) {
        const label = { colour, text: item.count > 1 ? `${item.count} merged` : text };
        this.caption(label, item.count > 1 || alpha < 1, [from, to], top + tall / 2 + 0.5);
      }
    });
    flush();
  }

  /** @type {(lane: Lane, colour: string, base: number, scale: number) => void} */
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

  /**
   * The top and the height of an item. One that has scrolled under the pinned rows is at their edge.
   * @param {Item} item
   */
  band({ row, lane }) {
    const top = this.topOf(row) + inset(this.width) + lane * LANE_HEIGHT;
    const tall = hasSlices(row) ? LANE_HEIGHT - 2 : row.height - inset(this.width) - 4;
    const edge = row.pinned ? 0 : pinnedHeight(this.scene.rows);
    return top < edge ? [edge, Math.max(0, top + tall - edge)] : [top, tall];
  }

  /** The marked interval, the selection and its arrows. */
  overlay() {
    const { mark, selected, edges, from, to } = this.scene;
    if (mark && mark[1] >= from && mark[0] <= to) {
      const [left, right] = mark.map((ns) => this.x(ns));
      this.using("accent", 0.07).fillRect(left, 0, right - left, this.height);
      for (const x of [left, right]) this.using("accent", 0.6).fillRect(Math.round(x), 0, 1, this.height);
    }
    this.pen.save();
    this.pen.clip(new Path2D(`M ${this.left} 0 H ${this.width} V ${this.height} H ${this.left} Z`));
    edges.forEach((edge) => this.arrow(edge));
    this.pen.restore();
    if (selected && selected.end >= from && selected.start <= to) {
      const [[top, tall], left] = [this.band(selected), this.x(selected.start)];
      this.using("text").lineWidth = 2;
      this.pen.strokeRect(left - 1, top - 1, Math.max(1, this.x(selected.end) - left) + 2, tall + 2);
    }
  }

  /**
   * From a call's start to its command; from anything else's end to the start of a command, or the end of a wait.
   * @param {Edge} edge
   */
  arrow({ first, then, reason }) {
    const times = [reason === "call" ? first.start : first.end, then.row.kind === "calls" ? then.end : then.start];
    if (Math.max(...times) < this.scene.from || Math.min(...times) > this.scene.to) return;
    // An end that is out of view lies beyond the edge, but not so far that the line seems level.
    const [x1, x2] = times.map((ns) => this.x(ns) + (ns < this.scene.from ? -200 : ns > this.scene.to ? 200 : 0));
    const [y1, y2] = [first, then].map((it) => this.band(it)[0] + 9);
    const [pen, angle] = [this.using("text"), Math.atan2(y2 - y1, x2 - x1)];
    pen.lineWidth = 1.3;
    pen.setLineDash(reason === "implicit" ? [4, 3] : []);
    pen.stroke(new Path2D(`M ${x1} ${y1} L ${x2} ${y2}`));
    pen.setLineDash([]);
    const barbs = [-0.45, 0.45].map((turn) =>
      `L ${x2 - 8 * Math.cos(angle + turn)} ${y2 - 8 * Math.sin(angle + turn)}`);
    pen.fill(new Path2D(`M ${x2} ${y2} ${barbs.join(" ")} Z`));
  }
}
