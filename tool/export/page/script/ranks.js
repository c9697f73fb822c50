// The ranks of a job: a heat map over time, and a table that names what sets each apart.

import { amend, go, inTable, link, onTimeline, setting, watch } from "./address.js";
import { eachFrame, keepDrawn, palette, penFor } from "./canvas.js";
import { button, colourKey, el, note, refill, section, stack } from "./dom.js";
import { marked, moment, quantity, shortened, time, valueOf, whole } from "./format.js";
import { named, numeric, table } from "./table.js";

/** More ranks than this share rows. */
const HEAT_ROWS = 32;
const HEAT_LABELS = 84;
const HEAT_AXIS = 18;

/** A row for each rank, or for each group of ranks. A group's row shows the rank that is least like the others. */
class HeatMap {
  /** @param {Heat} heat @param {Interval} span */
  constructor(heat, span) {
    this.heat = heat;
    this.span = span;
    // How far each rank is from the median rank, summed over time.
    const medians = [...heat.rows[0]].map((_, at) => {
      const shades = Uint8Array.from(heat.rows, (row) => row.charCodeAt(at)).sort();
      return shades[shades.length >> 1];
    });
    this.oddness = heat.rows.map((row) => medians.reduce((sum, median, at) =>
      sum + (row[at] === "?" ? 0 : Math.abs(row.charCodeAt(at) - median)), 0));
    /** Positions in `heat`. @type {{ first: number, last: number, shown: number }[]} */
    this.groups = [];
    this.cursor = 0;
    this.canvas = el("canvas", { class: "heat", tabindex: 0, role: "application",
      "aria-label": "Heat map of the ranks. The up and down arrows choose a row, and Enter opens it." });
    this.caption = el("p", { "aria-live": "polite" });
    const all = button("Show all ranks", () => go({ heat: "" }), { class: "link" });
    this.element = el("div", {}, this.canvas, this.caption, all);
    this.draw = eachFrame(() => this.paint());
    this.listen();
    watch(["heat"], () => {
      all.hidden = !setting("heat");
      this.group();
    });
  }

  listen() {
    const { canvas } = this;
    const rowAt = (/** @type {MouseEvent} */ event) => Math.floor((event.offsetY - HEAT_AXIS) / this.rowHeight());
    canvas.addEventListener("pointermove", (event) => this.point(rowAt(event)));
    canvas.addEventListener("click", (event) => this.open(rowAt(event)));
    canvas.addEventListener("keydown", (event) => {
      if (event.key === "ArrowUp") this.point(this.cursor - 1);
      else if (event.key === "ArrowDown") this.point(this.cursor + 1);
      else if (event.key === "Enter" || event.key === " ") this.open(this.cursor);
      else if (event.key === "Escape") amend({ heat: "" });
      else return;
      event.preventDefault();
    });
    keepDrawn(this.element, this.draw);
  }

  group() {
    const wanted = setting("heat").split(",").map(Number);
    const [from, to] = this.heat.rows[wanted[0]] && this.heat.rows[wanted[1]] && wanted[0] < wanted[1]
      ? wanted : [0, this.heat.rows.length - 1];
    const size = Math.ceil((to - from + 1) / HEAT_ROWS);
    this.groups = [];
    for (let first = from; first <= to; first += size) {
      const own = this.oddness.slice(first, Math.min(first + size, to + 1));
      this.groups.push({ first, last: first + own.length - 1, shown: first + own.indexOf(Math.max(...own)) });
    }
    const oddness = this.groups.map((it) => this.oddness[it.shown]);
    this.point(oddness.indexOf(Math.max(...oddness)));
  }

  rowHeight() {
    return this.groups.length > 16 ? 13 : 20;
  }

  /** @param {number} row */
  point(row) {
    this.cursor = Math.max(0, Math.min(row, this.groups.length - 1));
    const [first, last, shown] = Object.values(this.groups[this.cursor]).map((at) => this.heat.ranks[at]);
    refill(this.caption, first < last && `Of ranks ${first} to ${last}, the one least like the median is `,
      link(`${first < last ? "rank" : "Rank"} ${shown}`, inTable("ranks", shown)), ". ",
      link("Show it on the timeline", onTimeline(`rank.${shown}`)));
    this.draw();
  }

  /** @param {number} row */
  open(row) {
    const group = this.groups[row];
    if (!group) return;
    const { first, last } = group;
    go(first < last ? { heat: `${first},${last}` } : inTable("ranks", this.heat.ranks[first]));
  }

  paint() {
    const { canvas, groups, heat, span } = this;
    const [width, tall] = [this.element.clientWidth, this.rowHeight()];
    const use = palette(penFor(canvas, width, HEAT_AXIS + groups.length * tall));
    const x = (/** @type {number} */ share) => Math.round(HEAT_LABELS + share * (width - HEAT_LABELS));
    groups.forEach(({ first, last, shown }, row) => {
      const [top, shades] = [HEAT_AXIS + row * tall, heat.rows[shown]];
      if (row === this.cursor) use("line").fillRect(0, top, HEAT_LABELS, tall - 1);
      use("text").fillText(heat.ranks[first] + (first < last ? `–${heat.ranks[last]}` : ""), 4, top + tall / 2);
      for (const { 0: same, index } of shades.matchAll(/(.)\1*/g)) {
        const [left, right] = [x(index / shades.length), x((index + same.length) / shades.length)];
        const [colour, alpha] = same[0] === "?" ? ["sampled", 0.5] : ["busy", 0.06 + (0.94 * Number(same[0])) / 9];
        use(colour, alpha).fillRect(left, top, right - left, tall - 1);
      }
    });
    /** @type {CanvasTextAlign[]} */ (["left", "center", "right"]).forEach((align, half) => {
      const length = span[1] - span[0];
      Object.assign(use("soft"), { textAlign: align })
        .fillText(moment(span[0] + (length * half) / 2, length / 100), x(half / 2), HEAT_AXIS / 2);
    });
  }
}

/** @param {Profile} report */
export function ranks(report) {
  const { ranks: list, imbalance, heat } = report;
  if (list.of < 2) return null;
  const labels = new Map(report.kernels.items.map((it) => [it.id, it.label]));
  const amounts = (/** @type {Rank} */ it) => [it.kernels, it.copies].map((figure) => valueOf(figure) ?? 0);
  const longest = list.items.map(amounts).reduce((most, [a, b]) => Math.max(most, a + b), 0);
  const excess = (/** @type {Rank} */ { excess: it }) => it && el("span", {}, `+${marked(it[1], time)} in `,
    link(el("span", { class: "name" }, shortened(labels.get(it[0]) ?? "a kernel", 40)), inTable("kernels", it[0])));
  const detail = (/** @type {Rank} */ it) => el("p", { class: "links" },
    link("Show on the timeline", onTimeline(`rank.${it.rank}`)),
    el("span", {}, "For only this rank, report again with ", el("code", {}, `--rank ${it.rank}`)));
  const [from, to] = report.timeline.span;
  return section("Ranks",
    imbalance && imbalance.percent >= 1 && el("p", {},
      link(`Rank ${imbalance.slowest_rank}`, inTable("ranks", imbalance.slowest_rank)),
      ` spends ${quantity(imbalance.percent, "%")} longer in kernels than the mean rank.`),
    heat && new HeatMap(heat, [report.time ? to - report.time.wall_ns : from, to]).element,
    heat && colourKey([["busy", "in kernels and copies; paler where it is idle or in a collective"],
      ["sampled", "not timed or not recorded"]]),
    heat && heat.rows.length > HEAT_ROWS &&
      note("Each row shows the rank of its group that is least like the median. Select a row for all of its ranks."),
    table(list, [
      { title: "Rank", key: (it) => it.rank, cell: (it) => String(it.rank) },
      named("Machine", (it) => it.host),
      numeric("Launches", (it) => it.count, whole),
      numeric("Kernels", (it) => it.kernels, time),
      numeric("Copies", (it) => it.copies, time),
      { title: "", style: "picture",
        cell: (it) => stack([["busy", "Kernels", amounts(it)[0]], ["copy", "Copies", amounts(it)[1]]], longest) },
      { title: "Most above the mean rank", style: "left", key: (it) => valueOf(it.excess?.[1]), cell: excess },
    ], { name: "ranks", page: 16, id: (it) => it.rank, detail,
      search: list.of > 16 ? (it) => `${it.rank} ${it.host}` : undefined }));
}
