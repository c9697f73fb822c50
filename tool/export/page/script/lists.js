// The plain tables: calls, copies, ranges and memory.

import { link, onTimeline } from "./address.js";
import { el, note, panel, section } from "./dom.js";
import { bytes, marked, quantity, time, whole } from "./format.js";
import { place, siteName, siteWithCallers } from "./sites.js";
import { bars, named, numeric, table } from "./table.js";

/** A name that leads to its slices. @param {string} name */
const slicesOf = (name) => link(el("span", { class: "name" }, name), onTimeline(`name.${name}`));

/** @param {Cut<FailedCalls>} list */
function failures(list) {
  const outcome = (/** @type {FailedCalls} */ it) =>
    [it.note, it.probe && "it asked about something optional", it.retried && "a retry succeeded"].filter(Boolean);
  return panel("Calls that failed", table(list, [
    named("Function", (it) => it.name,
      (it) => link(el("span", { class: "name" }, it.name), onTimeline(`failure.${list.items.indexOf(it)}`))),
    named("Error", (it) => it.error,
      (it) => el("div", {}, el("span", { class: "name unbroken" }, it.error), note(outcome(it).join("; ")))),
    numeric("Calls", (it) => it.count, whole),
    named("In", (it) => place(it.site), (it) => siteWithCallers(it.site)),
  ], { name: "failures", page: 5 }));
}

/** @param {Profile} report */
export function calls({ calls: list, failed_calls: failed, timeline }) {
  const usual = timeline.names.items.filter(([, colour]) => !["failed", "unfinished"].includes(colour));
  const colours = new Map(usual.map(([name, colour]) => [name, colour]));
  const harmful = new Set(failed.items.filter((it) => !it.probe && !it.retried).map((it) => it.name));
  const hasOthers = list.items.some((it) => it.errors && !failed.items.some(({ name }) => name === it.name));
  return list.of > 0 && section("Calls", table(list, [
    named("Function", (it) => it.name, (it) => (colours.has(it.name) ? slicesOf(it.name) : el("code", {}, it.name))),
    numeric("Calls", (it) => it.count, whole),
    numeric("Total", (it) => it.total, time),
    bars(list.items, (it) => colours.get(it.name) ?? "other_calls", (it) => it.total),
    numeric("Mean", (it) => it.mean, time),
    { title: "Errors", key: (it) => it.errors,
      cell: (it) => el("span", { class: harmful.has(it.name) ? "bad" : "soft" }, whole(it.errors)) },
  ], { name: "calls", page: 8 }), failed.of > 0 && failures(failed),
  hasOthers && note("Some errors have no record of their own, such as a query's about an optional feature."));
}

/** @type {(list: Cut<Operation>, name: string) => HTMLElement} */
function operations(list, name) {
  /** @type {(Column<Copies> | false)[]} */
  const figures = [
    numeric("Calls", (it) => it.count, whole),
    numeric("Total", (it) => it.total, time),
    numeric("Bytes", (it) => it.bytes, bytes),
    // A map may move no data at all, so its rate would mean nothing.
    name === "copies" && numeric("Bandwidth", (it) => it.bytes_per_second, (it) => quantity(it, "B/s")),
  ];
  const detail = (/** @type {Operation} */ it) => el("div", { class: "panels" }, el("div", { class: "whole" },
    link("Show on the timeline", onTimeline(`name.${it.kind}`)),
    table(it.sites, [named("Call site", (own) => place(own.site), (own) => siteWithCallers(own.site)), ...figures])));
  return table(list, [
    named("Kind", (/** @type {Operation} */ it) => it.kind),
    ...figures,
    named("Mostly from", (it) => place(it.site), (it) => siteName(it.site)),
  ], { name, detail });
}

/** @param {Profile} report */
export function copies({ copies: list, other_commands: others }) {
  return list.of + others.of > 0 && section("Copies",
    list.of > 0 && operations(list, "copies"),
    others.of > 0 && panel("Maps and other commands", operations(others, "others")),
    note("Select a kind for each of its call sites."));
}

/** @param {Profile} report */
export function ranges({ ranges: list, marks }) {
  return list.of + marks.of > 0 && section("Ranges",
    list.of > 0 && table(list, [
      named("Range", (it) => it.name, (it) => slicesOf(it.name)),
      numeric("Calls", (it) => it.count, whole),
      numeric("On the host", (it) => it.total, time),
      numeric("On the device", (it) => it.on_device, time),
      bars(list.items, () => "busy", (it) => it.on_device),
      numeric("Commands", (it) => it.commands, whole),
    ], { name: "ranges", search: list.of > 12 ? (it) => it.name : undefined }),
    marks.of > 0 && table(marks, [
      named("Mark", (it) => it.name, (it) => slicesOf(it.name)),
      numeric("Count", (it) => it.count, whole),
    ], { name: "marks", page: 5 }));
}

/** @param {Profile} report */
export function memory({ memory: all }) {
  return all && (all.sites.of > 0 || all.incomplete != null) && section("Memory",
    note(all.incomplete
      ? `These are lower bounds, and what was left at exit is unknown: ${all.incomplete}.`
      : `${marked(all.peak, bytes)} at the peak, ${bytes(all.left)} left at exit.`),
    all.sites.of > 0 && table(all.sites, [
      named("Allocated at", (it) => place(it.site), (it) => siteWithCallers(it.site)),
      numeric("Allocations", (it) => it.count, whole),
      numeric("In all", (it) => it.bytes, bytes),
      numeric("Peak", (it) => it.peak, bytes),
      bars(all.sites.items, () => "allocation", (it) => it.peak),
      numeric("Left at exit", (it) => it.left, bytes),
    ], { name: "memory", page: 8 }));
}
