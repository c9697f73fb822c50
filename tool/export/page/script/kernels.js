// The table of kernels, and what opens under each.

import { button, el, kernelColour, note, section, stack, svg, swatch } from "./dom.js";
import { allCalls, callCount, mean } from "./format.js";
import { bytes, dimensions, percent, place, quantity, time, total, weight, whole } from "./format.js";
import { named, numeric, table } from "./table.js";

/** @type {(kernel: Kernel, colour: string, width: number, height: number) => SVGElement[]} */
function bars({ histogram }, colour, width, height) {
  const [tallest, step] = [Math.max(...histogram), width / histogram.length];
  return histogram.map((count, bin) => {
    // The root keeps a few slow launches visible beside many typical ones.
    const tall = count && Math.max(1.5, height * Math.sqrt(count / tallest));
    const shape = { x: bin * step, y: height - tall, width: step * 0.85, height: tall };
    return svg("rect", { ...shape, fill: `var(--${colour})` }, svg("title", {}, `${whole(count)} launches`));
  });
}

/** @type {(kernel: Kernel, colour: string) => SVGElement} */
function distribution(kernel, colour) {
  const [width, height, least, most] = [420, 96, kernel.min_ns || 1, kernel.max_ns || 1];
  const labels = ["start", "middle", "end"].map((anchor, at) => svg("text",
    { x: (width * at) / 2, y: height + 15, "text-anchor": anchor }, time(least * (most / least) ** (at / 2))));
  return svg("svg", { class: "chart", width, viewBox: `0 0 ${width} ${height + 20}`, role: "img" },
    svg("line", { class: "grid", x2: width, y1: height, y2: height }),
    ...bars(kernel, colour, width, height), ...labels);
}

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
const panel = (title, ...children) => el("div", {}, el("h3", {}, title), ...children);

/** @type {(sizes: Configuration[]) => HTMLElement} */
function launchSizes(sizes) {
  /** @type {Column<Configuration>[]} */
  const columns = [
    { title: "Grid", cell: (it) => dimensions(it.grid) },
    { title: "Group", cell: (it) => dimensions(it.workgroup) },
    numeric("Count", (it) => it.launches, whole),
  ];
  if (sizes.some((it) => it.resources)) {
    columns.push(
      numeric("VGPRs", (it) => it.resources?.vgprs, whole),
      numeric("LDS", (it) => it.resources?.lds_bytes, bytes),
      numeric("Scratch", (it) => it.resources?.scratch_bytes, bytes),
      numeric("Occupancy", (it) => it.occupancy?.percent, (it) => quantity(it, "%")),
      { title: "Limit", cell: (it) => it.occupancy?.limited_by },
    );
  }
  return table(sizes, columns, { page: 5 });
}

/** @type {(report: Report, kernel: Kernel, colour: string, show: () => void) => HTMLElement} */
function details(report, kernel, colour, show) {
  const counters = report.counters.items.filter((it) => it.name in kernel.counters);
  const figures = [["min", kernel.min_ns], ["p50", kernel.p50_ns], ["p95", kernel.p95_ns],
    ["p99", kernel.p99_ns], ["max", kernel.max_ns]];
  return el("div", { class: "panels" },
    el("p", {}, el("code", {}, kernel.name), " ", button("Show on the timeline", show, { class: "link" })),
    kernel.histogram.length > 0 && panel("Time per launch", distribution(kernel, colour),
      note(figures.map(([name, ns]) => `${name} ${time(Number(ns))}`).join(" · "))),
    kernel.sites.length > 0 && panel("Launched from", table(kernel.sites, [
      named("Call site", place),
      numeric("Launches", (it) => it.calls, whole),
      numeric("Total", (it) => it.total_ns, time),
    ], { page: 5 })),
    kernel.configurations.length > 0 && panel("Sizes", launchSizes(kernel.configurations)),
    kernel.variants.length > 1 && panel("Different kernels of this name", table(kernel.variants, [
      named("Device", (it) => report.devices.items[it.device ?? -1]?.name ?? "–"),
      { title: "Program", cell: (it) => el("code", {}, it.program?.slice(0, 8) ?? "–") },
      { title: "Launches", key: allCalls, cell: callCount },
      numeric("Mean", mean, time),
      { title: "Total", key: weight, cell: total },
    ], { page: 5 })),
    counters.length > 0 && panel("Counters", table(counters, [
      named("Name", (it) => it.name),
      { title: "Value", cell: (it) => quantity(kernel.counters[it.name], it.unit) },
      { title: "As", cell: (it) => (it.derived ? "mean" : "sum") },
      numeric("Launches", (it) => kernel.counted_launches[it.name], whole),
    ])));
}

/** @type {(report: Report, show: (name: string) => void) => HTMLElement | null} */
export function kernels(report, show) {
  const all = report.kernels.items;
  if (!all.length) return null;
  const colours = new Map(all.map((kernel, rank) => [kernel, kernelColour(rank)]));
  const colour = (/** @type {Kernel} */ kernel) => colours.get(kernel) ?? "busy";
  const label = (/** @type {Kernel} */ kernel) => kernel.label ?? kernel.name;
  // A mean over different programs or devices would describe none of them.
  const single = (/** @type {Kernel} */ kernel) => (kernel.variants.length > 1 ? null : kernel);
  /** @type {(Column<Kernel> | false)[]} */
  const columns = [
    { title: "Kernel", style: "left", key: label, cell: (it) => el("span", {}, swatch(colour(it)),
      el("span", { class: "name" }, label(it)),
      !single(it) && el("span", { class: "soft" }, ` ${it.variants.length} variants`)) },
    { title: "Launches", key: allCalls, cell: callCount },
    { title: "Total", key: weight, cell: total },
    numeric("Share", (it) => weight(it) / report.totals.kernel_ns, percent, "minor"),
    { title: "", style: "minor", cell: (it) => stack([[colour(it), "", weight(it)]], weight(all[0])) },
    numeric("Mean", (it) => single(it) && mean(it), time),
    numeric("p50", (it) => single(it)?.p50_ns, time, "minor"),
    numeric("p99", (it) => single(it)?.p99_ns, time, "minor"),
    all.some((it) => it.bound) &&
      { title: "Bound by", style: "minor", key: (it) => it.bound?.verdict, cell: (it) => it.bound?.verdict },
    all.some((it) => it.imbalance) &&
      numeric("Imbalance", (it) => it.imbalance?.percent, (it) => quantity(it, "%"), "minor"),
    { title: "Distribution", style: "minor",
      cell: (it) => svg("svg", { width: 96, height: 18 }, ...bars(it, colour(it), 96, 18)) },
  ];
  return section("Kernels", table(report.kernels, columns.filter((it) => it !== false), {
    page: 15,
    search: (it) => [it.name, ...it.sites.map(place)].join(" "),
    detail: (it) => details(report, it, colour(it), () => show(label(it))),
  }), note("Select a kernel for its call sites, sizes and counters."));
}
