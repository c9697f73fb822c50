// The timeline: its view, subject and selection, all of which it reads from the address.

import { amend, go, link, onTimeline, setting, watch } from "./address.js";
import { eachFrame, keepDrawn, penFor } from "./canvas.js";
import { button, colourKey, el, refill, section, warning } from "./dom.js";
import { Edges, isCritical } from "./edges.js";
import { counted, moment, time, whole } from "./format.js";
import { listen } from "./gestures.js";
import { Painter } from "./paint.js";
import { LANE_HEIGHT, PERIODS, arrange, gutter, pinnedHeight, unpack } from "./rows.js";
import { distance, itemKey, laneAt, nearest } from "./rows.js";
import { selectionDetails, tooltip, zoomedTo } from "./selection.js";
import { subjectOf } from "./subject.js";

const SHORTEST_VIEW_NS = 100;
const HINT = "Select a slice with a click, a tap or the arrow keys; Enter zooms to it. Drag to pan. Ctrl and the " +
  "wheel, a pinch or a double click zooms; W, A, S and D work too. An idle device has the pale colour of each cause. " +
  "Of short calls, only those that enqueued a command are drawn.";

/** @type {[string, string][]} */
const MEANINGS = [
  ["busy", "busy, or a kernel"], ["copy", "copy"], ["range", "range"], ["mark", "mark"],
  ["startup", "start-up"], ["build", "build"], ["allocation", "allocation"], ["transfer", "copy call"],
  ["launch", "launch"], ["wait", "wait"], ["other_calls", "other call"], ["communication", "MPI"],
  ["program", "own code"], ["failed", "failure"],
  ["sampled", "only counted"], ["paused", "paused"], ["overwritten", "overwritten"], ["lost", "lost"],
  ["unfinished", "unfinished"], ["untimed", "no times"],
];

export class TimelineView {
  /** A comparison has no `report`. @param {Timeline} timeline @param {Profile} [report] */
  constructor(timeline, report) {
    this.timeline = timeline;
    this.report = report;
    this.rows = unpack(timeline);
    this.path = this.rows.find((row) => row.kind === "critical");
    /** By process, as far as they have been needed. @type {Map<number | undefined, Edges>} */
    this.edges = new Map();
    /** A pasted address keeps its own view, even if that has left the selection behind. */
    this.followsSelection = false;
    /** @type {Subject | undefined} */
    this.subject = undefined;
    /** @type {Scene} */
    this.scene = { from: timeline.span[0], to: timeline.span[1], rows: this.rows, scroll: 0, edges: [] };
    /** What the next picture must scroll to. @type {{ row: Row, lane: number } | undefined} */
    this.wanted = undefined;
    this.canvas = el("canvas",
      { tabindex: 0, role: "application", "aria-label": "Timeline", "aria-describedby": "keys" });
    this.tall = el("div", {}, this.canvas);
    this.frame = el("div", { class: "lanes" }, this.tall);
    this.tip = el("div", { class: "tip", hidden: "" });
    this.shown = el("span", { class: "soft", id: "shown" });
    this.flags = el("code");
    this.banner = el("p", { class: "links", id: "subject" });
    this.details = el("div", { id: "selection", "aria-live": "polite" });
    this.toggle = button("Critical path", () => this.toggleCritical());
    this.element = this.rows.length > 0 && this.assemble();
    this.redraw = eachFrame(() => this.draw());
    watch(["subject", "critical"], () => this.readSubject());
    watch(["subject", "view"], () => this.readView());
    watch(["subject", "select"], () => this.readSelection());
    this.followsSelection = true;
    listen(this);
    keepDrawn(this.frame, this.redraw);
    this.frame.addEventListener("scroll", this.redraw);
    addEventListener("scroll", () => this.hideTip(), { capture: true });
  }

  assemble() {
    const { resolution, records, records_left_out: leftOut, processes_left_out: processes } = this.timeline;
    const used = new Set();
    for (const { label, parts = [] } of this.rows.flatMap((row) => row.items)) {
      used.add(label.kernel == null ? label.colour : "busy").add(label.colour);
      for (const [kind] of parts) used.add(PERIODS[kind].colour);
    }
    return section("Timeline",
      el("div", { class: "tools" },
        button("+", () => this.zoom(0.5), { "aria-label": "Zoom in" }),
        button("−", () => this.zoom(2), { "aria-label": "Zoom out" }),
        button("Reset", () => this.reset()), this.path && this.toggle, this.shown),
      this.banner, this.frame, this.tip, this.details,
      colourKey(MEANINGS.filter(([colour]) => used.has(colour))),
      el("p", { class: "soft", id: "keys" }, HINT),
      resolution > 0 && warning(
        `Summarized: of ${whole(records)} records, those shorter than ${time(resolution)} are merged with ` +
        "their neighbours, and their calls are not drawn. The tables count every one. For more detail in this view, " +
        "report again with ", this.flags),
      processes > 0 && warning(`This page has no rows for ${counted(processes, "process", "processes")} with less ` +
        "to do than these. For one of them, report again with --rank or --pid."),
      leftOut > 0 && warning(
        `${whole(leftOut)} records on further tracks are left out. The Perfetto trace has them all.`));
  }

  readSubject() {
    const { scene, report } = this;
    const subject = (this.subject = report && subjectOf(report, this.rows, setting("subject")));
    const path = setting("critical") ? this.path : undefined;
    scene.rows = this.rows.filter((row) => row !== this.path || path);
    scene.picks = path ? (item) => isCritical(item, path) : subject?.picks;
    scene.mark = subject?.mark;
    this.wanted = subject?.row && { row: subject.row, lane: 0 };
    this.toggle.setAttribute("aria-pressed", String(path != null));
    this.banner.hidden = !subject;
    refill(this.banner,
      subject && el("span", {}, `Showing ${subject.title}. ${subject.remark ?? ""}`),
      subject && link("Back to it", subject.back),
      subject && link("Show everything", onTimeline("")));
    this.redraw();
  }

  readView() {
    const asked = setting("view").split(",").map(Number);
    const [first, last] = this.timeline.span;
    const [from, to] = asked.length === 2 && asked.every(Number.isFinite) ? asked : this.subject?.view ?? [first, last];
    const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), Math.max(1, last - first));
    this.scene.from = Math.max(first, Math.min((from + to - length) / 2, last - length));
    this.scene.to = this.scene.from + length;
    const [left, right] = [this.scene.from, this.scene.to].map((ns) => moment(ns, length / 100));
    this.shown.textContent = `${left} to ${right} (${time(length)})`;
    this.flags.textContent = `--from ${left.replace(" ", "")} --to ${right.replace(" ", "")}`;
    this.hideTip();
    this.redraw();
  }

  readSelection() {
    const { scene, rows, report, path } = this;
    const [key, at] = setting("select").split(".");
    const item = (scene.selected = key ? rows.find((row) => row.key === key)?.items[Number(at)] : this.subject?.item);
    const process = item?.row.process;
    const edges = this.edges.get(process) ?? new Edges(rows.filter((row) => row.track && row.process === process));
    this.edges.set(process, edges);
    scene.edges = item ? edges.of(item) : [];
    const critical = item && path && isCritical(item, path);
    refill(this.details, ...item ? selectionDetails(item, { rows, edges: scene.edges, report, critical }) : []);
    this.wanted = item ?? this.wanted;
    this.redraw();
    if (item && (item.end < scene.from || item.start > scene.to) && this.followsSelection) {
      this.move(item.start - (scene.to - scene.from) / 3, scene.to - scene.from);
    }
  }

  /** The selection's interval, or else the view's. @returns {Interval} */
  interval() {
    const { selected, from, to } = this.scene;
    return selected ? [selected.start, selected.end] : [from, to];
  }

  nsPerPixel() {
    const width = this.canvas.clientWidth;
    return (this.scene.to - this.scene.from) / (width - gutter(width));
  }

  /** @param {number} x */
  timeAt(x) {
    return this.scene.from + Math.max(0, x - gutter(this.canvas.clientWidth)) * this.nsPerPixel();
  }

  /** @type {(from: number, length: number) => void} */
  move(from, length) {
    amend({ at: "timeline", view: [from, from + length].map(Math.round).join() });
  }

  /** Keeps the selection in its place, if it is in view. @param {number} factor @param {number} [fixed] */
  zoom(factor, fixed) {
    const [{ from, to }, [start, end]] = [this.scene, this.interval()];
    const middle = fixed ?? (end < from || start > to ? from + to : Math.max(from, start) + Math.min(to, end)) / 2;
    this.move(middle - (middle - from) * factor, (to - from) * factor);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.move(this.scene.from + pixels * this.nsPerPixel(), this.scene.to - this.scene.from);
  }

  reset() {
    go({ subject: "", view: "", select: "" });
  }

  toggleCritical() {
    amend({ at: "timeline", critical: setting("critical") ? "" : "1" });
  }

  zoomToSelection() {
    if (this.scene.selected) go({ view: zoomedTo(this.scene.selected) });
    else this.step(1, 0);
  }

  /** @param {Item | undefined} item */
  select(item) {
    amend({ at: "timeline", select: item ? itemKey(item) : this.subject ? "none" : "" });
  }

  /**
   * Moves the selection along its lane, or to the nearest item in another.
   * @type {(along: number, down: number) => void}
   */
  step(along, down) {
    const { selected, rows, from, to } = this.scene;
    const lanes = rows.flatMap((row) => row.lanes);
    if (!selected) return this.select(nearest(lanes[0], from));
    const lane = selected.row.lanes[selected.lane];
    const middle = (Math.max(from, selected.start) + Math.min(to, selected.end)) / 2;
    const next = along ? lane.items[lane.items.indexOf(selected) + along]
      : nearest(lanes[lanes.indexOf(lane) + down] ?? lane, middle);
    return this.select(next ?? selected);
  }

  /** A finger is allowed more room than a mouse. @param {PointerEvent} event */
  itemUnder({ offsetX, offsetY, pointerType }) {
    const [width, ns] = [this.canvas.clientWidth, this.timeAt(offsetX)];
    const lane = offsetX >= gutter(width) ? laneAt(this.scene, offsetY, width) : undefined;
    const item = lane && nearest(lane, ns);
    return item && distance(item, ns) <= (pointerType === "touch" ? 14 : 4) * this.nsPerPixel() ? item : undefined;
  }

  hideTip() {
    this.tip.hidden = true;
  }

  /** @param {PointerEvent} event */
  showTip(event) {
    const [{ tip }, item] = [this, this.itemUnder(event)];
    tip.hidden = !item;
    if (!item) return;
    refill(tip, ...tooltip(item, this.nsPerPixel()));
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
  }

  draw() {
    const { frame, scene, wanted } = this;
    if (!frame.clientWidth) return;
    this.tall.style.height = `${arrange(scene.rows, frame.clientWidth)}px`;
    if (wanted && !wanted.row.pinned) {
      const [top, pinned] = [wanted.row.top + wanted.lane * LANE_HEIGHT, pinnedHeight(scene.rows)];
      const isVisible = top >= frame.scrollTop + pinned && top + LANE_HEIGHT < frame.scrollTop + frame.clientHeight;
      if (!isVisible) frame.scrollTop = top - (frame.clientHeight + pinned) / 2 + LANE_HEIGHT;
    }
    [this.wanted, scene.scroll] = [undefined, frame.scrollTop];
    const [width, height] = [frame.clientWidth, frame.clientHeight];
    new Painter(penFor(this.canvas, width, height), scene, width, height).paint();
  }
}
