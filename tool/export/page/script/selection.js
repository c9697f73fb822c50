// Says what an item of the timeline is: briefly under the pointer, and in full when it is selected.

import { inTable, link } from "./address.js";
import { el, factList, note, swatch } from "./dom.js";
import { bytes, counted, moment, percent, quantity, shortened, time, whole } from "./format.js";
import { PERIODS, bisect, hasSlices, itemKey } from "./rows.js";
import { siteWithCallers } from "./sites.js";
import { concerns } from "./subject.js";

const LISTED_EDGES = 8;
const REASONS = {
  call: "",
  order: "by the queue's order",
  event: "",
  implicit: "implicitly: the program did not ask for this",
  queue: "with all before it on that queue",
};

/** What it is, and how large. @param {Item} item */
function headline({ row, label, start, end, count, value, peak }) {
  const [unit, length] = [row.track?.unit ?? "", time(end - start)];
  const most = count > 1 ? `, at most ${quantity(peak, unit)}` : "";
  if (row.kind === "device") return [count > 1 ? `${whole(count)} short periods, merged` : label.text, length];
  if (!hasSlices(row)) return [row.title, quantity(value, unit) + most];
  if (count > 1) return [label.text, `is the longest of ${whole(count)} merged records, ${time(value)} together`];
  return [label.text, (label.colour === "unfinished" ? "≥" : "") + length];
}

/** @type {(item: Item, step: number) => HTMLElement[]} */
export function tooltip(item, step) {
  const [name, size] = headline(item);
  return [el("p", { class: "name" }, shortened(name, 200)), el("strong", {}, size),
    note(`at ${moment(item.start, step)} · ${item.row.title}`)];
}

/** @type {(item: Item, remark?: string) => HTMLElement} */
function itemLink(item, remark) {
  const name = item.count > 1 ? `one of ${whole(item.count)} merged records` : shortened(item.label.text, 60);
  return el("div", {}, link(el("span", { class: "name" }, name), { at: "timeline", select: itemKey(item) }),
    el("span", { class: "soft" },
      ` ${[time(item.end - item.start), item.row.title, remark].filter(Boolean).join(" · ")}`));
}

/** @type {(edges: Edge[], end: "first" | "then") => Child[]} */
const edgeList = (edges, end) => [
  ...edges.slice(0, LISTED_EDGES).map((edge) => itemLink(edge[end], REASONS[edge.reason])),
  edges.length > LISTED_EDGES && note(`and ${whole(edges.length - LISTED_EDGES)} more`),
];

/**
 * The first command on a device that starts at `ns` or later.
 * @type {(rows: Row[], device: Device | undefined, ns: number) => Item | undefined}
 */
export function commandFrom(rows, device, ns) {
  const queues = rows.filter((row) => row.kind === "queue" && row.device === device);
  const firsts = queues.flatMap(({ items }) => items[bisect(items.length, (at) => items[at].start >= ns)] ?? []);
  return firsts.sort((a, b) => a.start - b.start)[0];
}

/** @type {(item: Item, rows: Row[]) => [string, ...Child[]][]} */
function periodFacts({ parts = [], start, end, row, count, label }, rows) {
  const each = [...parts].sort((a, b) => b[1] - a[1]).map(([kind, ns]) =>
    el("div", {}, swatch(PERIODS[kind].colour), ` ${PERIODS[kind].text}: ${time(ns)}, ${percent(ns / (end - start))}`));
  const isBusy = label.colour === "busy";
  const next = count === 1 ? commandFrom(rows, row.device, isBusy ? start : end) : undefined;
  return [
    ["Made up of", ...each.length > 1 ? each : []],
    [isBusy ? "Running" : "Ended by", next && itemLink(next)],
    ["Enqueued in", next?.site && siteWithCallers(next.site)],
  ];
}

/** @type {(item: Item, edges: Edge[]) => [string, ...Child[]][]} */
function sliceFacts(item, edges) {
  const { call, start, end, count } = item;
  const [calls, waits] = [edges.filter((it) => it.reason === "call"), edges.filter((it) => it.reason !== "call")];
  const awaited = waits.filter((it) => it.then === item);
  const rate = item.bytes && count === 1 && item.label.colour === "copy" && end > start &&
    `, ${quantity((1e9 * item.bytes) / (end - start), "B/s")}`;
  const named = (item.edges?.length ?? 0) / 2 - awaited.filter((it) => it.reason !== "order").length;
  return [
    ["Note", item.note],
    ["Sizes", item.sizes],
    ["Bytes", item.bytes != null && bytes(item.bytes), rate || null],
    ["Call", call && itemLink(call, `began ${time(start - call.start)} earlier`)],
    ["Line", (item.site ?? call?.site) && siteWithCallers(item.site ?? call?.site)],
    ["Enqueued", ...edgeList(calls.filter((it) => it.first === item), "then")],
    ["Waited for", ...edgeList(awaited, "first"),
      named > 0 && note(`${counted(named, "queue or command", "queues or commands")} with no slice here`)],
    ["Awaited by", ...edgeList(waits.filter((it) => it.first === item), "then")],
  ];
}

/** The links back to the rest of the page. @type {(report: Profile, item: Item) => Child[]} */
function mentions(report, item) {
  const { kernel, colour } = item.label;
  const rank = report.timeline.processes[item.row.process ?? -1]?.rank;
  const isGap = item.row.kind === "device" && colour !== "busy";
  const isAbout = (/** @type {Finding} */ it) =>
    (isGap ? it.span != null && it.span[0] < item.end && it.span[1] > item.start : concerns(it)(item));
  return [
    report.kernels.items.some((it) => it.id === kernel) && link("Its kernel", inTable("kernels", kernel ?? 0)),
    rank != null && report.ranks.of > 1 && link(`Rank ${rank}`, inTable("ranks", rank)),
    ...report.findings.items.map((it, at) => isAbout(it) && link(`Finding: ${it.code}`, { at: `finding-${at}` })),
    report.flame && link("What the host did", { at: "host" }),
  ];
}

/**
 * @param {Item} item
 * @param {{ rows: Row[], edges: Edge[], report?: Profile, critical?: boolean }} context
 */
export function selectionDetails(item, { rows, edges, report, critical }) {
  const [name, size] = headline(item);
  const { start, end, row } = item;
  const process = report?.timeline.processes[row.process ?? -1];
  const when = `${moment(start, (end - start) / 100)} to ${moment(end, (end - start) / 100)}`;
  return [
    el("h3", {}, swatch(item.label.colour), " ", el("span", { class: "name" }, shortened(name, 300)), ` ${size}`),
    factList([
      ["When", when, critical && ", on the critical path"],
      ["Where", [row.title, process?.title].filter(Boolean).join(" · ")],
      ...row.kind === "device" ? periodFacts(item, rows) : sliceFacts(item, edges),
    ]),
    el("p", { class: "links" }, link("Zoom to it", { view: zoomedTo(item) }), ...report ? mentions(report, item) : []),
  ];
}

/** The address's `view` that an item fills the middle of. @param {Item} item */
export const zoomedTo = ({ start, end }) => [start - (end - start) / 2, end + (end - start) / 2].map(Math.round).join();
