// The plain tables: ranks, calls, copies, ranges and memory.

import { colourKey, el, note, section, stack } from "./dom.js";
import { allCalls, bytes, callCount, place, quantity, time, total, weight, whole } from "./format.js";
import { named, numeric, table } from "./table.js";

/**
 * A column of bars, to the scale of the largest.
 * @template T
 * @param {Cut<T>} list
 * @param {(row: T) => string} colour
 * @param {(row: T) => number} amount
 * @returns {Column<T>}
 */
function barColumn(list, colour, amount) {
  const largest = Math.max(...list.items.map(amount));
  return { title: "", style: "minor", cell: (row) => stack([[colour(row), "", amount(row)]], largest) };
}

/** @param {Report} report */
export function ranks({ ranks: list, imbalance }) {
  const longest = Math.max(...list.items.map((it) => it.kernel_ns + it.copy_ns));
  return list.of > 1 && section("Ranks",
    imbalance && el("p", {}, `Rank ${imbalance.slowest_rank} spends ${quantity(imbalance.percent, "%")} ` +
      "longer in kernels than the mean rank."),
    table(list, [
      numeric("Rank", (it) => it.rank, whole),
      named("Machine", (it) => it.host, "minor"),
      numeric("Launches", (it) => it.kernel_calls, whole, "minor"),
      numeric("Kernels", (it) => it.kernel_ns, time),
      numeric("Copies", (it) => it.copy_ns, time),
      { title: "Time on the device", style: "left wide",
        cell: (it) => stack([["busy", "Kernels", it.kernel_ns], ["copy", "Copies", it.copy_ns]], longest) },
    ], { page: 32 }),
    colourKey([["busy", "kernels"], ["copy", "copies"]]));
}

/** @param {Report} report */
export function calls({ calls: list, timeline }) {
  const colours = new Map(timeline.names.items.filter(([, colour]) => colour !== "failed"));
  return list.of > 0 && section("Calls", table(list, [
    named("Function", (it) => it.name),
    numeric("Calls", (it) => it.calls, whole),
    numeric("Total", (it) => it.total_ns, time),
    barColumn(list, (it) => colours.get(it.name) ?? "other_calls", (it) => it.total_ns),
    numeric("Mean", (it) => it.total_ns / it.calls, time, "minor"),
    { title: "Errors", key: (it) => it.errors,
      cell: (it) => el("span", { class: it.errors ? "bad" : "soft" }, whole(it.errors)) },
  ], { page: 8 }));
}

/** @param {Report} report */
export function copies({ copies: list }) {
  return list.of > 0 && section("Copies", table(list, [
    named("Kind", (it) => it.kind),
    { title: "Calls", style: "minor", key: allCalls, cell: callCount },
    { title: "Total", key: weight, cell: total },
    { title: "Bytes", key: (it) => it.bytes,
      cell: (it) => (it.bytes != null && it.calls_of_unknown_size ? "≥ " : "") + bytes(it.bytes) },
    numeric("Bandwidth", (it) => it.bytes_per_second, (it) => quantity(it, "B/s")),
    named("Mostly from", (it) => place(it.site), "minor"),
  ]));
}

/** @param {Report} report */
export function ranges({ ranges: list, time: spent }) {
  // Launches that were not timed are not known to be in any range.
  const atLeast = spent?.estimated ? "≥ " : "";
  return list.of > 0 && section("Ranges", table(list, [
    named("Range", (it) => it.name),
    numeric("Calls", (it) => it.calls, whole),
    numeric("On the host", (it) => it.total_ns, time),
    numeric("On the device", (it) => it.device_ns, (it) => atLeast + time(it)),
    barColumn(list, () => "busy", (it) => it.device_ns),
    numeric("Commands", (it) => it.commands, (it) => atLeast + whole(it), "minor"),
  ], { search: list.of > 12 ? (it) => it.name : undefined }));
}

/** @param {Report} report */
export function memory({ memory: overall, memory_sites: list }) {
  return overall && list.of > 0 && section("Memory",
    note(overall.incomplete
      ? `Peaks are lower bounds, and what was left at exit is unknown: ${overall.incomplete}.`
      : `${bytes(overall.peak_bytes)} at the peak, ${bytes(overall.live_at_exit_bytes)} left at exit.`),
    table(list, [
      named("Allocated at", (it) => place(it.site)),
      numeric("Allocations", (it) => it.allocations, whole, "minor"),
      numeric("In all", (it) => it.bytes, bytes, "minor"),
      numeric("Peak", (it) => it.peak_bytes, bytes),
      barColumn(list, () => "allocation", (it) => it.peak_bytes),
      numeric("Left at exit", (it) => it.live_at_exit_bytes, bytes),
    ], { page: 8 }));
}
