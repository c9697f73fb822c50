// The top of the page: what ran, where its time went, and what to do about it.

import { inTable, link, onTimeline } from "./address.js";
import { el, note, section, stack, swatch, warning } from "./dom.js";
import { bytes, counted, marked, percent, shareOf, time, valueOf, whole } from "./format.js";
import { siteName, siteWithCallers } from "./sites.js";

const FUNCTIONS_OF_A_PART = 3;
export const SIMULATED = "Simulated GPU: times and counters are simulated, not measured on hardware.";

/** @param {Run} run */
export const ending = ({ exit }) =>
  (exit?.signal ? `killed by signal ${exit.signal}` : exit?.code ? `exited with status ${exit.code}` : "");

/** @param {(false | null | string[])[]} all Each is a title and a value. */
export const tiles = (all) => el("div", { class: "tiles" },
  ...all.map((tile) => tile && el("div", { class: "tile" }, note(tile[0]), el("b", {}, tile[1]))));

/** @param {Profile} report */
export function heading(report) {
  const { run, totals, warnings, memory, time: spent } = report;
  const facts = [
    ...report.device_names,
    report.ranks.of > 1 && counted(report.ranks.of, "rank"),
    totals.processes > 1 && `${whole(totals.processes)} processes`,
    run.passes > 1 && `${run.passes} passes`,
    ending(run),
    run.path,
  ];
  const cautions = [
    report.simulated && SIMULATED,
    run.slice && `This is a part of the run: ${run.slice}`,
    ...warnings.items,
    warnings.of > warnings.items.length && `${warnings.of - warnings.items.length} more are in the JSON report.`,
  ];
  return el("header", {},
    el("h1", {}, run.command.join(" ") || run.path),
    note(facts.filter(Boolean).join(" · ")),
    ...cautions.map((text) => text && warning(text)),
    tiles([
      [spent?.is_only_kept ? "Time kept" : "Wall time", time(spent?.wall_ns ?? run.wall_ns)],
      spent && ["Device busy", marked(shareOf(spent.busy, spent.wall_ns), percent)],
      ["Kernel launches", marked(totals.launches, whole)],
      ["Time in kernels", marked(totals.in_kernels, time)],
      ["Copied", marked(totals.copied, bytes)],
      memory && ["Peak memory", marked(memory.peak, bytes)],
    ]));
}

/**
 * A run's time as a bar and its legend.
 * @param {Time} spent
 * @param {number} scale The time that fills the bar.
 * @param {(key: string) => Child[]} under What is listed under a part.
 */
export function timeBar(spent, scale, under = () => []) {
  const amount = (/** @type {{ ns: Figure }} */ part) => valueOf(part.ns) ?? 0;
  const lacking = { key: "idle", label: "for causes that this recording lacks", is_idle: true, ns: spent.rest };
  const parts = (spent.parts ?? [lacking]).filter(amount).sort((a, b) => amount(b) - amount(a))
    .map((it) => ({ ...it, label: `${it.is_idle ? "Idle" : "Unknown"}, ${it.label}` }));
  const label = spent.devices > 1 ? `Device busy, the mean of ${whole(spent.devices)}` : "Device busy";
  parts.unshift({ key: "busy", label, is_idle: false, ns: spent.busy });
  const legend = parts.map(({ key, label, ns }) => el("div", {},
    el("div", { class: "part" }, swatch(key), el("span", {}, label), el("span", { class: "soft" }, marked(ns, time)),
      el("b", {}, marked(shareOf(ns, spent.wall_ns), percent))),
    ...under(key)));
  return [stack(parts.map((it) => [it.key, it.label, amount(it)]), scale), el("div", { class: "legend" }, ...legend)];
}

/** @param {Profile} report */
export function breakdown({ time: spent, host_functions: functions }) {
  if (!spent?.wall_ns) return null;
  const { communication } = spent;
  const under = (/** @type {string} */ key) => functions.items
    .filter((it) => it.part === key && (valueOf(it.time) ?? 0) >= Math.max(spent.wall_ns / 50, 20e6))
    .slice(0, FUNCTIONS_OF_A_PART)
    .map((it) => el("div", { class: "part under soft" },
      el("span", {}, siteName(it.site), `, ${it.doing}`), el("span", {}, marked(it.time, time))));
  return section("Where the time went", ...timeBar(spent, spent.wall_ns, under),
    communication && note(`The mean rank communicates for ${time(communication.total_ns)}`,
      communication.waiting_ns == null
        ? "." : `, and waits for other ranks for ${time(communication.waiting_ns)} of that.`));
}

/** @type {(finding: Finding, at: number, watched: number) => HTMLElement} */
function findingCard(finding, at, watched) {
  const { sites, gain, kernel, rank } = finding;
  const share = shareOf(gain, watched);
  const size = finding.fault && !(Number(valueOf(share)) >= 0.05)
    ? [el("b", { class: "bad" }, "Fault")]
    : [el("b", {}, marked(gain, time)), el("span", { class: "soft" }, `${marked(share, percent)} to gain`)];
  const each = sites.map((it) => el("div", { class: "site" },
    sites.length > 1 && el("b", {}, marked(it.gain, time)), siteWithCallers(it.site)));
  return el("div", { class: "finding", id: `finding-${at}`, tabindex: -1 },
    el("div", { class: "gain" }, ...size),
    el("div", {},
      el("p", {}, el("code", { class: "tag" }, finding.code), " ", finding.message),
      el("p", {}, el("strong", {}, "What to do: "), finding.remedy),
      ...each.slice(0, 3),
      each.length > 3 && el("details", {}, el("summary", {}, counted(each.length - 3, "more site")), ...each.slice(3)),
      el("p", { class: "links" },
        link("Show on the timeline", onTimeline(`finding.${at}`)),
        kernel != null && link("Show the kernel", inTable("kernels", kernel)),
        rank != null && link("Show the rank", inTable("ranks", rank)))));
}

/** @param {Profile} report */
export function findings({ findings: list, rules_skipped: skipped, time: spent }) {
  const cards = list.items.map((it, at) => findingCard(it, at, spent?.watched_ns ?? 0));
  const unchecked = [...new Set(skipped.map((it) => it.cause))].map((cause) => {
    const codes = skipped.filter((it) => it.cause === cause).map((it) => it.code);
    return note(`Not checked: ${codes.join(", ")}, because ${cause}.`);
  });
  const none = `No rule${skipped.length ? " that could run" : ""} found a fault, or anything worth changing.`;
  return section("Findings", !cards.length && note(none), ...cards,
    list.of > cards.length && note(`${whole(list.of - cards.length)} more are in the JSON report.`), ...unchecked);
}
