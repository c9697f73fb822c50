// Two runs side by side.

import { el, note, panel, section, stack, warning } from "./dom.js";
import { bytes, counted, quantity, time, whole } from "./format.js";
import { SIMULATED, ending, tiles, timeBar } from "./overview.js";
import { named, numeric, table } from "./table.js";
import { TimelineView } from "./timeline.js";

/** @typedef {{ name: string, change: Change, format: (value: number | null | undefined) => string }} Compared */

/** @type {Record<string, [text: string, style: string]>} */
const OUTCOMES = {
  slower: ["slower", "bad"],
  faster: ["faster", "good"],
  within_noise: ["within noise", "soft"],
  resized: ["other grid", ""],
  not_timed: ["not timed", "soft"],
};

/** @param {string} verdict */
const outcome = (verdict) => OUTCOMES[verdict] ?? [verdict, ""];

/** @param {Change} change */
const changeText = ({ change_percent: it }) => (it == null ? "from 0" : `${it < 0 ? "" : "+"}${it.toFixed(1)}%`);

/**
 * @template T
 * @param {(row: T) => Change | null} of
 * @param {(row: T) => Compared["format"]} format
 * @returns {Column<T>[]}
 */
function changeColumns(of, format) {
  /** @type {(show: (change: Change, row: T) => Child) => (row: T) => Child} */
  const ifKnown = (show) => (row) => {
    const change = of(row);
    return change ? show(change, row) : "–";
  };
  const bar = (/** @type {Change} */ it, /** @type {"old" | "new"} */ side) =>
    stack([[side, side, it[side]]], Math.max(it.old, it.new));
  return [
    { title: "Old", key: (row) => of(row)?.old, cell: ifKnown((it, row) => format(row)(it.old)) },
    { title: "New", key: (row) => of(row)?.new, cell: ifKnown((it, row) => format(row)(it.new)) },
    { title: "", style: "picture",
      cell: ifKnown((it) => el("div", { class: "pair" }, bar(it, "old"), bar(it, "new"))) },
    { title: "Change", key: (row) => of(row)?.change_percent,
      cell: ifKnown((it) => (it.significant ? el("strong", {}, changeText(it)) : changeText(it))) },
    { title: "Noise", cell: ifKnown(({ noise_percent: noise, significant }) =>
      (noise == null ? !significant && "unknown" : noise > 0 && `±${noise.toFixed(1)}%`)) },
  ];
}

/** @type {(title: string, rows: [string, Change | null, Compared["format"]][], name?: string) => HTMLElement} */
function changeTable(title, rows, name) {
  const known = rows.flatMap(([name, change, format]) =>
    (change?.old || change?.new ? [{ name, change, format }] : []));
  const first = named(title, (/** @type {Compared} */ it) => it.name, (it) => it.name);
  return table(known, [first, ...changeColumns((/** @type {Compared} */ it) => it.change, (it) => it.format)],
    { name, page: 30 });
}

/** @param {Comparison} comparison */
function comparedHeading({ diff, sides }) {
  const cautions = [
    sides.some((it) => it.simulated) && SIMULATED,
    diff.exits && "The two programs ended differently, so their times are not of the same work.",
    diff.other_window && "Pauses left different launches unrecorded, so only the times per launch compare.",
    diff.verdict === "unknown" && diff.old_runs + diff.new_runs < 4 &&
      "Record five runs into each directory to measure the noise.",
    diff.regressions.length > 0 && `Slower by more than the limit: ${diff.regressions.join(", ")}`,
    diff.unknown.length > 0 && `Slower by more than the limit, but that may be noise: ${diff.unknown.join(", ")}`,
    ...diff.warnings,
  ];
  const moved = (/** @type {string} */ title, /** @type {Change | null} */ it) =>
    it && [`${title}, ${changeText(it)}`, `${time(it.old)} → ${time(it.new)}`];
  return el("header", {}, el("h1", {}, `${sides[0].run.path} → ${sides[1].run.path}`),
    ...cautions.map((text) => text && warning(text)),
    tiles([["Verdict", outcome(diff.verdict)[0]], moved("Wall time", diff.time.wall_ns),
      moved("Kernels and copies", diff.totals.device_ns)]));
}

/** @param {Comparison} comparison */
function sideBySide({ diff, sides }) {
  const scale = Math.max(...sides.map((it) => it.time?.wall_ns ?? 0));
  const columns = sides.map(({ run, time: spent }, at) => {
    const runs = at ? diff.new_runs : diff.old_runs;
    const facts = [time(spent?.wall_ns), ending(run), runs > 1 && `the newest of ${counted(runs, "run")}`];
    return panel(at ? "New" : "Old", el("p", { class: "name" }, run.command.join(" ")),
      note(facts.filter(Boolean).join(" · ")), ...spent?.wall_ns ? timeBar(spent, scale) : []);
  });
  return section("Where the time went", el("div", { class: "sides" }, ...columns));
}

/** @param {Comparison["diff"]} diff */
function comparedTotals({ time: spent, totals, copies, memory }) {
  /** @typedef {[string, Change | null, Compared["format"]]} Total */
  const rounded = (/** @type {number | null | undefined} */ it) => whole(Math.round(it ?? 0));
  const idle = Object.entries(spent.idle_ns).sort(([, a], [, b]) => Math.max(b.old, b.new) - Math.max(a.old, a.new));
  return section("Totals", changeTable("Total", [
    ["Wall time", spent.wall_ns, time],
    ["Device busy", spent.device_busy_ns, time],
    ...idle.map(([cause, it]) => /** @type {Total} */ ([`Idle: ${cause.replace("_", " ")}`, it, time])),
    ["Kernels", totals.kernel_ns, time],
    ["Launches", totals.launches, rounded],
    ...copies.flatMap((it) => /** @type {Total[]} */ (
      [[it.kind, it.total_ns, time], [`${it.kind}: calls`, it.calls, rounded],
        [`${it.kind}: bytes`, it.bytes, bytes]])),
    ["Peak memory", memory.peak_bytes, bytes],
    ["Left at exit", memory.live_at_exit_bytes, bytes],
  ], "totals"), note("A change is bold if it exceeds its noise."));
}

/** @param {Comparison["diff"]} diff */
function comparedFindings({ findings: list }) {
  const fate = (/** @type {typeof list[0]} */ it) =>
    (it.new_gain_ns == null ? ["gone", "good"] : it.old_gain_ns == null ? ["new", "bad"] : ["remains", "soft"]);
  return list.length > 0 && section("Findings", table(list, [
    named("Finding", (it) => `${it.code}: ${it.subject}`),
    numeric("Old gain", (it) => it.old_gain_ns, time),
    numeric("New gain", (it) => it.new_gain_ns, time),
    named("Now", (it) => fate(it)[0], (it) => el("span", { class: fate(it)[1] }, fate(it)[0])),
  ], { name: "findings" }));
}

/** @param {Cut<KernelChange>} list */
function comparedKernels(list) {
  const counters = (/** @type {KernelChange} */ kernel) => Object.entries(kernel.counters);
  const detail = (/** @type {KernelChange} */ kernel) => el("div", { class: "panels" }, el("div", { class: "whole" },
    el("code", {}, kernel.name),
    counters(kernel).length > 0 && changeTable("Counter per launch",
      counters(kernel).map(([name, change]) => [name, change, (it) => quantity(it, "")]))));
  return list.of > 0 && section("Kernels", table(list, [
    named("Kernel", (it) => it.label),
    { title: "Launches", key: (it) => it.new_calls,
      cell: (it) => (it.old_calls === it.new_calls ? "" : `${whole(it.old_calls)} → `) + whole(it.new_calls) },
    ...changeColumns((/** @type {KernelChange} */ it) => it.time, () => time),
    named("Verdict", (it) => it.verdict, (it) => el("span", { class: outcome(it.verdict)[1] }, outcome(it.verdict)[0],
      it.time && el("span", { class: "soft" }, `, by the ${it.statistic}`))),
  ], { name: "kernels", page: 15, search: (it) => `${it.name} ${it.label}`, detail }));
}

/** @param {Comparison["host_functions"]} list */
const comparedFunctions = (list) => list.of > 0 && section("Host", table(list, [
  named("Kept a device idle", (it) => `${it.function}, ${it.activity}`),
  ...changeColumns((/** @type {typeof list.items[0]} */ it) => it.idle_ns, () => (ns) => `~${time(ns)}`),
], { name: "host" }));

/** Its heading, and then its sections. @param {Comparison} comparison */
export function comparisonParts(comparison) {
  const { diff } = comparison;
  return [
    comparedHeading(comparison),
    sideBySide(comparison),
    new TimelineView(comparison.timeline).element,
    comparedFindings(diff),
    comparedKernels(comparison.kernels),
    comparedFunctions(comparison.host_functions),
    comparedTotals(diff),
  ];
}
