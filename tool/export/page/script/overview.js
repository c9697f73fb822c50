// The top of the page: what ran, where its time went, and what to do about it.

import { button, el, note, section, stack, swatch } from "./dom.js";
import { bytes, percent, place, time, whole } from "./format.js";

/** @param {Report} report */
export function heading(report) {
  const { run, totals, warnings, memory } = report;
  const facts = [
    ...new Set(report.devices.items.filter((it) => it.busy_ns != null).map((it) => it.name)),
    report.ranks.of > 1 && `${report.ranks.of} ranks`,
    totals.processes > 1 && `${totals.processes} processes`,
    run.passes > 1 && `${run.passes} passes`,
    run.exit?.code && `exited with status ${run.exit.code}`,
    run.exit?.signal && `killed by signal ${run.exit.signal}`,
    run.path,
  ];
  const cautions = [
    report.simulated && "Simulated GPU: times and counters are simulated, not measured on hardware.",
    run.slice && `This is a part of the run: ${run.slice}`,
    ...warnings.items,
    warnings.of > warnings.items.length && `${warnings.of - warnings.items.length} more are in the JSON report.`,
  ];
  const about = report.time?.estimated ? "~" : "";
  const tiles = [
    [report.written_over ? "Time kept" : "Wall time", time(report.time?.wall_ns ?? run.wall_ns)],
    report.time && ["Device busy", about + percent(report.time.device_busy_ns / report.time.wall_ns)],
    ["Kernel launches", (totals.launches_estimated ? "~" : "") + whole(totals.launches)],
    ["Time in kernels", about + time(totals.kernel_ns)],
    ["Copied", bytes(totals.copied_bytes)],
    memory && ["Peak memory", (memory.incomplete && memory.peak_bytes ? "≥" : "") + bytes(memory.peak_bytes)],
  ];
  return el("header", {},
    el("h1", {}, run.command.join(" ") || run.path),
    note(facts.filter(Boolean).join(" · ")),
    ...cautions.map((text) => text && el("p", { class: "warning" }, text)),
    el("div", { class: "tiles" }, ...tiles.map((tile) =>
      tile && el("div", { class: "tile" }, note(tile[0]), el("b", {}, tile[1])))));
}

/** @param {Report} report */
export function breakdown({ time: spent, idle }) {
  if (!spent?.wall_ns) return null;
  /** @type {[string, string, number][]} */
  const causes = idle ?? [["idle", "for causes that this recording lacks", spent.wall_ns - spent.device_busy_ns]];
  /** @type {[string, string, number][]} */
  const parts = causes.filter((it) => it[2] > 0).map(([key, text, ns]) => [key, `Idle, ${text}`, ns]);
  parts.sort((a, b) => b[2] - a[2]).unshift(["busy", "Device busy", spent.device_busy_ns]);
  const legend = parts.map(([colour, text, ns]) => el("div", {},
    swatch(colour), el("span", {}, text), el("span", { class: "soft" }, time(ns)),
    el("b", {}, percent(ns / spent.wall_ns))));
  return section("Where the time went", stack(parts, spent.wall_ns), el("div", { class: "legend" }, ...legend));
}

/** @type {(report: Report, show: (span: [number, number]) => void) => HTMLElement} */
export function findings(report, show) {
  const cards = report.findings.items.map((finding) => {
    const { span, site, gain_ns: gain } = finding;
    const share = gain / (report.time ? report.time.wall_ns - report.time.paused_ns : 0);
    const size = finding.fault && !(share >= 0.05)
      ? [el("b", { class: "bad" }, "Fault")]
      : [el("b", {}, `≤ ${time(gain)}`), el("span", { class: "soft" }, `${percent(share)} of the run`)];
    return el("div", { class: "finding" },
      el("div", { class: "gain", title: "The most that mending it could gain" }, ...size),
      el("div", {},
        el("code", { class: "tag" }, finding.code), " ",
        site && el("code", { class: "soft", title: site.file ?? "" }, place(site)),
        el("p", {}, finding.message),
        el("p", {}, el("strong", {}, "What to do: "), finding.remedy, " ",
          span && button("Show on the timeline", () => show(span), { class: "link" }))));
  });
  const none = !cards.length && note("No rule found a fault, or anything that could gain 5% of the run.");
  return section("Findings", none, ...cards);
}
