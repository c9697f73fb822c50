// The table of kernels, and what opens under each.

import { inTable, link, onTimeline } from "./address.js";
import { el, kernelColour, note, panel, section, svg, swatch } from "./dom.js";
import { bytes, counted, dimensions, marked, percent, quantity, shareOf, time, valueOf, whole } from "./format.js";
import { boundBy, explainBound } from "./roofline.js";
import { place, siteName, siteWithCallers } from "./sites.js";
import { bars, named, numeric, table } from "./table.js";

/** @type {(kernel: Kernel, width: number, height: number) => SVGElement[]} */
function bins({ histogram, id }, width, height) {
  const [tallest, step] = [Math.max(...histogram), width / histogram.length];
  return histogram.map((count, bin) => {
    // The root keeps a few slow launches visible beside many typical ones.
    const tall = count && Math.max(1.5, height * Math.sqrt(count / tallest));
    const shape = { x: bin * step, y: height - tall, width: step * 0.85, height: tall };
    return svg("rect", { ...shape, fill: `var(--${kernelColour(id)})` }, svg("title", {}, `${whole(count)} launches`));
  });
}

/** @param {Kernel} kernel */
function distribution(kernel) {
  const [width, height, least, most] = [420, 96, kernel.quantiles[0] || 1, kernel.quantiles[4] || 1];
  const labels = ["start", "middle", "end"].map((anchor, at) => svg("text",
    { x: (width * at) / 2, y: height + 15, "text-anchor": anchor }, time(least * (most / least) ** (at / 2))));
  const chart = { class: "chart", width, viewBox: `0 0 ${width} ${height + 20}`, role: "img",
    "aria-label": "Histogram" };
  return panel("Time per launch",
    kernel.histogram.length > 0 && svg("svg", chart,
      svg("line", { class: "grid", x2: width, y1: height, y2: height }), ...bins(kernel, width, height), ...labels),
    note(["min", "p50", "p95", "p99", "max"].map((name, at) => `${name} ${time(kernel.quantiles[at])}`).join(" · ")),
    kernel.timed_calls < kernel.calls && note(`These are of the ${whole(kernel.timed_calls)} that were timed.`));
}

/** @type {(kernel: Kernel, listed: Figure[], what: string) => Child} */
function unlisted(kernel, listed, what) {
  const rest = listed.reduce((/** @type {number} */ left, it) => left - (valueOf(it) ?? 0), kernel.calls);
  return rest > 0 && note(`${counted(rest, "launch", "launches")} with other or unknown ${what} are not listed.`);
}

/** @param {Kernel} kernel */
function launchSizes(kernel) {
  const sizes = kernel.configurations;
  const hasResources = sizes.some((it) => it.resources);
  return panel("Sizes", table(sizes, [
    { title: "Grid", cell: (it) => dimensions(it.grid) },
    { title: "Group", cell: (it) => dimensions(it.workgroup) },
    numeric("Launches", (it) => it.launches, whole),
    hasResources && numeric("VGPRs", (it) => it.resources?.vgprs, whole),
    hasResources && numeric("LDS", (it) => it.resources?.lds_bytes, bytes),
    hasResources && numeric("Scratch", (it) => it.resources?.scratch_bytes, bytes),
    hasResources && numeric("Occupancy", (it) => it.occupancy?.percent, (it) => quantity(it, "%")),
    hasResources && { title: "Limit", cell: (it) => it.occupancy?.limited_by },
  ], { page: 5 }), unlisted(kernel, sizes.map((it) => it.launches), "sizes"));
}

/** @type {(report: Profile, kernel: Kernel) => Child} */
function counterValues(report, kernel) {
  const counters = report.counters.items.filter((it) => it.name in kernel.counters);
  const how = (/** @type {Counter} */ it) => [
    `${it.derived ? "mean" : "sum"} of ${counted(kernel.counted_launches[it.name], "launch", "launches")}`,
    it.split && "from counters of different passes",
  ].filter(Boolean).join(", ");
  return counters.length > 0 && el("div", { class: "whole" }, panel("Counters", table(counters, [
    named("Name", (it) => it.name, (it) => el("span", { class: "name unbroken" }, it.name)),
    { title: "Value", cell: (it) => quantity(kernel.counters[it.name], it.unit) },
    { title: "Meaning", style: "left prose", cell: (it) => el("span", { title: it.formula ?? "" },
      it.meaning || it.formula, " ", el("span", { class: "soft" }, `(${how(it)})`)) },
  ]), kernel.differs_between_passes && note("This kernel's launches differ between the passes.")));
}

/** @type {(report: Profile, kernel: Kernel) => HTMLElement} */
function kernelDetails(report, kernel) {
  const build = (/** @type {Variant} */ variant) => report.programs.items.find((it) => it.program === variant.program);
  const about = report.findings.items.map((it, at) => it.kernel === kernel.id &&
    link(it.code, { at: `finding-${at}` }));
  return el("div", { class: "panels" },
    el("div", { class: "whole" }, el("code", {}, kernel.name),
      el("p", { class: "links" }, link("Show on the timeline", onTimeline(`kernel.${kernel.id}`)), ...about)),
    kernel.timed_calls > 0 && distribution(kernel),
    kernel.bound && panel("What bounds it", ...explainBound(kernel.bound)),
    kernel.sites.length > 0 && panel("Launched from", table(kernel.sites, [
      named("Call site", (it) => place(it.site), (it) => siteWithCallers(it.site)),
      numeric("Launches", (it) => it.count, whole),
      numeric("Total", (it) => it.total, time),
    ], { page: 5 }), unlisted(kernel, kernel.sites.map((it) => it.count), "sites")),
    kernel.configurations.length > 0 && launchSizes(kernel),
    kernel.functions.length > 0 && panel("Its own functions, from samples", table(kernel.functions, [
      named("Function", (it) => it.name),
      numeric("Share", (it) => ({ value: it.share, mark: "~" }), percent),
    ], { page: 5 })),
    kernel.variants.of > 1 && el("div", { class: "whole" }, panel("Different kernels of this name",
      table(kernel.variants, [
        named("Device", (it) => `${it.device ?? "–"}: ${report.devices.items[it.device ?? -1] ?? ""}`),
        named("Program", (it) => `${it.program?.slice(0, 6) ?? "–"} ${build(it)?.options ?? ""}`),
        named("Built in", (it) => place(build(it)?.site), (it) => siteName(build(it)?.site)),
        numeric("Launches", (it) => it.count, whole),
        numeric("Mean", (it) => it.mean, time),
        numeric("Total", (it) => it.total, time),
      ], { page: 5 }))),
    counterValues(report, kernel));
}

/** Sorts by the time that is lost, since a percentage of a trivial kernel means little. @type {Column<Kernel>} */
const IMBALANCE = {
  title: "Imbalance",
  key: (it) => valueOf(it.imbalance?.excess),
  cell: ({ imbalance: it }) => it && el("span", {}, `+${marked(it.excess, time)} (${it.percent.toFixed(0)}%) on `,
    link(`rank ${it.slowest_rank}`, inTable("ranks", it.slowest_rank))),
};

/** @param {Profile} report */
export function kernels(report) {
  const all = report.kernels.items;
  if (!all.length) return null;
  // A mean over different programs would describe none of them.
  const single = (/** @type {Kernel} */ it) => (it.programs > 1 ? null : it);
  const verdict = (/** @type {Kernel} */ it) => it.bound && boundBy(it.bound);
  return section("Kernels", table(report.kernels, [
    named("Kernel", (it) => it.label, (it) => el("span", {}, swatch(kernelColour(it.id)),
      el("span", { class: "name" }, it.label),
      !single(it) && el("span", { class: "soft" }, ` ${it.programs} variants`))),
    numeric("Launches", (it) => it.count, whole),
    numeric("Total", (it) => it.total, time),
    numeric("Share", (it) => shareOf(it.total, valueOf(report.totals.in_kernels) ?? 0), percent),
    bars(all, (it) => kernelColour(it.id), (it) => it.total),
    all.some((it) => valueOf(it.critical)) && numeric("Critical", (it) => it.critical, time),
    numeric("Mean", (it) => single(it)?.mean, time),
    numeric("p50", (it) => single(it)?.quantiles[1], time),
    numeric("p99", (it) => single(it)?.quantiles[3], time),
    all.some(verdict) && { title: "Bound by", key: verdict, cell: verdict },
    all.some((it) => it.imbalance) && IMBALANCE,
    { title: "", style: "picture",
      cell: (it) => svg("svg", { width: 96, height: 18, "aria-hidden": "true" }, ...bins(it, 96, 18)) },
  ], {
    name: "kernels",
    page: 15,
    id: (it) => it.id,
    search: (it) => [it.name, it.label, ...it.sites.map(({ site }) => place(site))].join(" "),
    detail: (it) => kernelDetails(report, it),
  }), note("Select a kernel for its call sites, sizes and counters. Critical is the time that the run waited for."));
}
