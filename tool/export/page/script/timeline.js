// The timeline's controls: zooming, panning, and what is under the pointer.

import { button, colourKey, el, kernelColour, note, section } from "./dom.js";
import { moment, quantity, time, whole } from "./format.js";
import { Painter, gutter } from "./paint.js";
import { itemAt, layOut } from "./rows.js";

const SHORTEST_VIEW_NS = 100;

/** @type {[string, string][]} */
const MEANINGS = [
  ["k0", "kernel"], ["copy", "copy"], ["range", "range"], ["startup", "start-up"], ["build", "build"],
  ["allocation", "allocation"], ["launch", "launch"], ["wait", "wait"], ["other_calls", "other call"],
  ["failed", "failure"],
];

export class TimelineView {
  /** @param {Report} report */
  constructor(report) {
    const { timeline } = report;
    const ranks = new Map(report.kernels.items.map((it, rank) => [it.label ?? it.name, rank]));
    /** @type {[string, string][]} */
    this.names = timeline.names.items.map(([text, colour]) =>
      [text, colour === "kernel" ? kernelColour(ranks.get(text) ?? 0) : colour]);
    this.names.push(["(a name that this page leaves out)", "other"]);
    this.timeline = timeline;
    this.layout = layOut(timeline);
    /** @type {View} */
    this.view = { from: timeline.span[0], to: timeline.span[1], highlight: null };
    this.waiting = false;
    this.canvas = el("canvas", { tabindex: 0, role: "img", "aria-label": "Timeline" });
    const tall = el("div", { style: `height: ${this.layout.height}px` }, this.canvas);
    this.frame = el("div", { class: "lanes" }, tall);
    this.tip = el("div", { class: "tip", hidden: "" });
    this.shown = el("span", { class: "soft", id: "shown" });
    this.flags = el("code");
    this.element = timeline.tracks.length > 0 && this.assemble();
    this.listen();
  }

  assemble() {
    const { resolution, records, tracks_left_out: leftOut } = this.timeline;
    const used = new Set(this.names.map((it) => it[1].replace(/^k\d$/, "k0")));
    return section("Timeline",
      el("div", { class: "tools" },
        button("+", () => this.zoom(0.5), { "aria-label": "Zoom in" }),
        button("−", () => this.zoom(2), { "aria-label": "Zoom out" }),
        button("Reset", () => this.reset()), this.shown),
      this.frame, this.tip,
      colourKey(MEANINGS.filter(([colour]) => used.has(colour))),
      note("Drag to pan. Ctrl and the wheel, a pinch or a double click zooms; W, A, S and D work too."),
      resolution > 0 && el("p", { class: "warning" },
        `Summarized: of ${whole(records)} records, those shorter than ${time(resolution)} are merged with ` +
        "their neighbours. The tables count every one. For more detail in this view, report again with ", this.flags),
      leftOut > 0 && el("p", { class: "warning" },
        `${whole(leftOut)} records on further tracks are left out. The Perfetto trace has them all.`));
  }

  listen() {
    const { canvas } = this;
    /** @type {Map<number, number>} */
    const pressed = new Map();
    canvas.addEventListener("pointerdown", (event) => {
      pressed.set(event.pointerId, event.offsetX);
      canvas.setPointerCapture(event.pointerId);
      this.describe(event);
    });
    canvas.addEventListener("lostpointercapture", (event) => pressed.delete(event.pointerId));
    canvas.addEventListener("pointerleave", () => { this.tip.hidden = true; });
    canvas.addEventListener("pointermove", (event) => {
      const [before, now] = [pressed.get(event.pointerId), event.offsetX];
      const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
      if (before == null) return this.describe(event);
      pressed.set(event.pointerId, now);
      if (other == null) return this.pan(before - now);
      return this.zoom((Math.abs(before - other) + 20) / (Math.abs(now - other) + 20), this.timeAt(other));
    });
    canvas.addEventListener("dblclick", (event) => this.zoom(0.25, this.timeAt(event.offsetX)));
    canvas.addEventListener("wheel", (event) => {
      // The plain wheel scrolls the page, until a click has chosen the timeline.
      const chosen = document.activeElement === canvas && event.offsetX > gutter(canvas.clientWidth);
      const steps = event.deltaY * (event.deltaMode ? 30 : 1);
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else if (event.ctrlKey || event.metaKey || chosen) this.zoom(2 ** (steps / 200), this.timeAt(event.offsetX));
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const key = event.ctrlKey || event.metaKey ? "" : event.key;
      if (["w", "+", "="].includes(key)) this.zoom(0.7);
      else if (["s", "-"].includes(key)) this.zoom(1 / 0.7);
      else if (["a", "ArrowLeft"].includes(key)) this.pan(-80);
      else if (["d", "ArrowRight"].includes(key)) this.pan(80);
      else if (["0", "Escape"].includes(key)) this.reset();
      else return;
      event.preventDefault();
    });
    const redraw = () => this.redraw();
    this.frame.addEventListener("scroll", redraw);
    new ResizeObserver(redraw).observe(this.frame);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  nsPerPixel() {
    const width = this.canvas.clientWidth;
    return (this.view.to - this.view.from) / (width - gutter(width));
  }

  /** @param {number} x */
  timeAt(x) {
    return this.view.from + Math.max(0, x - gutter(this.canvas.clientWidth)) * this.nsPerPixel();
  }

  /** @type {(from: number, length: number) => void} */
  move(from, length) {
    const [first, last] = this.timeline.span;
    const allowed = Math.min(Math.max(length, SHORTEST_VIEW_NS), last - first);
    this.view.from = Math.max(first, Math.min(from + (length - allowed) / 2, last - allowed));
    this.view.to = this.view.from + allowed;
    this.tip.hidden = true;
    this.redraw();
  }

  /** @param {number} factor */
  zoom(factor, around = (this.view.from + this.view.to) / 2) {
    this.move(around - (around - this.view.from) * factor, (this.view.to - this.view.from) * factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.move(this.view.from + pixels * this.nsPerPixel(), this.view.to - this.view.from);
  }

  reset() {
    this.view.highlight = null;
    this.move(this.timeline.span[0], this.timeline.span[1] - this.timeline.span[0]);
  }

  /** @type {(span: [number, number], highlight?: string | null) => void} */
  show([from, to], highlight = null) {
    this.view.highlight = highlight;
    this.move(from - 0.1 * (to - from), 1.2 * (to - from));
    if (this.element) this.element.scrollIntoView();
  }

  /** Shows the time from a kernel's first launch to its last, with all else faint. @param {string} name */
  showKernel(name) {
    const rows = this.layout.rows.filter((it) => it.track?.kind === "slices");
    const own = rows.flatMap((it) => it.lanes.flat()).filter((it) => this.names[it.name][0] === name);
    const from = own.reduce((least, it) => Math.min(least, it.start), Infinity);
    const to = own.reduce((most, it) => Math.max(most, it.end), 0);
    this.show(own.length ? [from, to] : this.timeline.span, name);
  }

  /** @param {PointerEvent} event */
  describe({ offsetX, offsetY, clientX, clientY }) {
    const { tip, frame } = this;
    const found = offsetX >= gutter(this.canvas.clientWidth) &&
      itemAt(this.layout.rows, offsetY + frame.scrollTop, this.timeAt(offsetX), 3 * this.nsPerPixel());
    tip.hidden = !found;
    if (!found) return;
    const { track, item } = found;
    const [length, merged] = [item.end - item.start, item.count > 1];
    const when = `at ${moment(item.start, this.nsPerPixel())} · ${track.title}`;
    const lines = track.kind === "slices"
      ? [this.names[item.name][0], merged
        ? `is the longest of ${whole(item.count)} merged records, ${time(item.value)} together`
        : time(length)]
      : [quantity(item.value, track.unit), merged && `at most ${quantity(item.peak, track.unit)}`];
    tip.replaceChildren(el("p", { class: "name" }, lines[0]), el("strong", {}, lines[1]), note(when));
    tip.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  }

  redraw() {
    if (!this.waiting) requestAnimationFrame(() => this.draw());
    this.waiting = true;
  }

  draw() {
    const { canvas, frame, view } = this;
    const [width, height, pen] = [frame.clientWidth, frame.clientHeight, canvas.getContext("2d")];
    this.waiting = false;
    if (!pen || width <= gutter(width)) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.height = `${height}px`;
    pen.scale(devicePixelRatio, devicePixelRatio);
    new Painter(pen, this.names, view, width).paint(this.layout.rows, frame.scrollTop, height);
    const [from, to] = [view.from, view.to].map((ns) => moment(ns, (view.to - view.from) / 100));
    const only = view.highlight == null ? "" : ` · highlighting ${view.highlight.slice(0, 60)}`;
    this.shown.textContent = `${from} to ${to} (${time(view.to - view.from)})${only}`;
    this.flags.textContent = `--from ${from.replace(" ", "")} --to ${to.replace(" ", "")}`;
  }
}
