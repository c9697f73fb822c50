// Each kernel's arithmetic rate against its intensity, under the peaks of its device.

import { go, inTable, link } from "./address.js";
import { el, note, section, svg, swatch } from "./dom.js";
import { percent, quantity, shortened, valueOf } from "./format.js";
import { named, numeric, table } from "./table.js";

/** @typedef {{ id: number, label: string, ns: number, bound: Bound }} Point */

/** @type {Record<string, string>} */
const VERDICTS = {
  memory: "A part of the memory system is at 60% of its peak or more. Move fewer bytes, or reuse them more.",
  compute: "An arithmetic unit is at 60% of its peak or more. Do less work, or use a cheaper type or instruction.",
  latency: "No unit is at 60% of its peak, so the kernel mostly waits: for loads, at barriers, or for lack of waves.",
};

/** The verdict, and the unit that gave it. @param {Bound} bound */
export function boundBy({ verdict, memory_unit: memory, compute_unit: compute }) {
  const unit = { memory, compute }[verdict];
  return unit ? `${verdict}: ${unit}` : verdict;
}

/** @param {Bound} bound */
export function explainBound(bound) {
  return [
    el("p", {}, swatch(bound.verdict), " ", el("strong", {}, bound.verdict), `. ${VERDICTS[bound.verdict]}`),
    bound.memory_unit && note(`Busiest part of the memory: ${bound.memory_unit}, at ${percent(bound.memory_share)}.`),
    bound.compute_unit && note(`Busiest arithmetic unit: ${bound.compute_unit}, at ${percent(bound.compute_share)}.`),
  ];
}

/**
 * A logarithmic axis over whole decades.
 * @param {number[]} values
 * @param {number} from
 * @param {number} to
 */
function logAxis(values, from, to) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.5));
  const high = Math.ceil(Math.log10(Math.max(...values) * 1.5));
  const every = Math.ceil((high - low) / 7);
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: Array.from({ length: Math.floor((high - low) / every) + 1 }, (_, at) => 10 ** (low + at * every)),
    at: (/** @type {number} */ value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
  };
}

/** @param {Point[]} points Of one device, the longest first. */
function chart(points) {
  const dots = points.flatMap(({ id, label, ns, bound }) => {
    const [x, y] = [bound.intensity, bound.arithmetic?.per_second];
    return x && y ? [{ id, label, ns, x, y, verdict: bound.verdict }] : [];
  });
  if (!dots.length) return null;
  const flops = points.map((it) => it.bound.arithmetic?.peak_per_second).find(Boolean);
  const bandwidth = points.map((it) => it.bound.bandwidth?.peak_per_second).find(Boolean);
  const ridge = flops && bandwidth ? [flops / bandwidth] : [];
  const [width, height, left, bottom] = [Math.min(1160, innerWidth - 50), 400, 84, 360];
  const x = logAxis([...dots.map((it) => it.x), ...ridge, ...ridge.map((it) => it / 30)], left, width - 14);
  const y = logAxis([...dots.map((it) => it.y), ...(flops ? [flops, flops / 30] : [])], bottom, 14);
  /** @type {(x: number, y: number, anchor: string, text: string, style?: string) => SVGElement} */
  const label = (x, y, anchor, text, style = "") => svg("text", { x, y, "text-anchor": anchor, class: style }, text);
  const parts = [
    ...x.ticks.flatMap((it) => [
      svg("line", { class: "grid", x1: x.at(it), x2: x.at(it), y1: 14, y2: bottom }),
      label(x.at(it), bottom + 15, "middle", String(Number(it.toPrecision(1))))]),
    ...y.ticks.flatMap((it) => [
      svg("line", { class: "grid", y1: y.at(it), y2: y.at(it), x1: left, x2: width - 14 }),
      label(left - 6, y.at(it) + 4, "end", quantity(it, "FLOP/s").replace(/\.0+/, ""))]),
    label((left + width) / 2, height - 6, "middle", "FLOPs for each byte of device memory"),
  ];
  if (flops) {
    const first = bandwidth ? Math.max(x.least, y.least / bandwidth) : x.least;
    const corners = [first, ...ridge, x.most].map((it) =>
      `${x.at(it)},${y.at(Math.min(flops, it * (bandwidth ?? Infinity)))}`);
    const peaks = [bandwidth && quantity(bandwidth, "B/s"), quantity(flops, "FLOP/s")].filter(Boolean);
    parts.push(svg("polyline", { class: "roof", points: corners.join(" ") }),
      label(left + 6, y.at(flops) - 7, "start", `peak ${peaks.join(", ")}`, "strong"));
  }
  /** @type {number[][]} */
  const labelled = [];
  for (const dot of dots) {
    const [cx, cy, r] = [x.at(dot.x), y.at(dot.y), 4 + 6 * Math.sqrt(dot.ns / (dots[0].ns || 1))];
    const title = `${dot.label}: ${quantity(dot.y, "FLOP/s")} at ${dot.x.toPrecision(3)} FLOP/B`;
    const circle = svg("circle", { cx, cy, r, fill: `var(--${dot.verdict})`, opacity: 0.85 }, svg("title", {}, title));
    circle.addEventListener("click", () => go(inTable("kernels", dot.id)));
    parts.push(circle);
    const room = 7 * Math.min(34, Math.max(...dots.slice(0, 8).map((it) => it.label.length)));
    if (labelled.length < 8 && labelled.every(([a, b]) => Math.abs(a - cx) > room || Math.abs(b - cy) > 16)) {
      labelled.push([cx, cy]);
      const anchor = cx > width - 90 ? "end" : cx < left + 80 ? "start" : "middle";
      parts.push(label(cx, cy + r + 13, anchor, shortened(dot.label, 34), "strong"));
    }
  }
  const described = { role: "img", "aria-label": "Roofline. The table below has its figures." };
  return svg("svg", { class: "chart", width, viewBox: `0 0 ${width} ${height}`, ...described }, ...parts);
}

/** @type {(value: number | null | undefined, ...rates: (Rate | null)[]) => Figure} */
const fromRates = (value, ...rates) => ({ value: value ?? null, mark: rates.some((it) => it?.estimated) ? "~" : "" });

/** @param {Profile} report */
export function roofline(report) {
  const points = report.kernels.items.flatMap((kernel) => {
    const variants = kernel.variants.items;
    const own = variants.some((it) => it.bound) ? variants : [{ ...kernel, program: null }];
    return own.flatMap(({ bound, total, program }) => {
      const label = program && kernel.programs > 1 ? `${kernel.label} [${program.slice(0, 6)}]` : kernel.label;
      return bound ? [{ id: kernel.id, label, ns: valueOf(total) ?? 0, bound }] : [];
    });
  });
  if (!points.length) {
    const remedy = note("These counters give no rates. Record with ", el("code", {}, "--pmc speed-of-light"), ".");
    return report.counters.of > 0 && section("Roofline", remedy);
  }
  const devices = [...new Set(points.map((it) => it.bound.device))].map((device) => {
    const own = points.filter((it) => it.bound.device === device).sort((a, b) => b.ns - a.ns);
    return el("div", {},
      note(`${report.devices.items[device ?? -1] ?? "Device"}. Peaks: ${own[0].bound.peak_source}.`),
      chart(own) ?? note("No kernel has counts of both FLOPs and bytes, so there is nothing to plot."),
      table(own, [
        named("Kernel", (it) => it.label,
          (it) => link(el("span", { class: "name" }, it.label), inTable("kernels", it.id))),
        named("Bound by", (it) => boundBy(it.bound),
          (it) => el("span", {}, swatch(it.bound.verdict), boundBy(it.bound))),
        numeric("Memory", (it) => it.bound.memory_share, percent),
        numeric("Compute", (it) => it.bound.compute_share, percent),
        numeric("Bandwidth", ({ bound }) => fromRates(bound.bandwidth?.per_second, bound.bandwidth),
          (it) => quantity(it, "B/s")),
        numeric("Arithmetic", ({ bound }) => fromRates(bound.arithmetic?.per_second, bound.arithmetic),
          (it) => quantity(it, "FLOP/s")),
        numeric("FLOP/B", ({ bound }) => fromRates(bound.intensity, bound.bandwidth, bound.arithmetic),
          (it) => quantity(it, "")),
      ], { page: 8, name: `roofline${device ?? ""}` }));
  });
  const meanings = Object.entries(VERDICTS).map(([verdict, text]) =>
    note(swatch(verdict), " ", el("strong", {}, verdict), `: ${text}`));
  return section("Roofline", ...devices, el("div", {}, ...meanings));
}
