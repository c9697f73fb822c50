// Unpacks the timeline into rows of items, lays those out, and finds what lies where.

import { UNKNOWN, kernelColour } from "./dom.js";

export const AXIS_HEIGHT = 26;
export const LANE_HEIGHT = 20;
const MAX_LANES = 40;
const DEVICES_ON_TOP = 8;
const PINNED_DEVICES = 2;

/** The kinds of a device's time, in the order of `Coverage` and then of `Cause` in the analysis. @type {Label[]} */
export const PERIODS = [
  ["busy", "Busy"], ["sampled", "Not timed: launches were only counted"], ["paused", "Recording was paused"],
  ["overwritten", "The records were overwritten"], ["lost", "Commands were lost"],
  ["unfinished", "A command did not finish"], ["untimed", "Commands have no times"],
  ["startup", "Idle, starting up"], ["build", "Idle, building kernels"], ["allocation", "Idle, allocating and freeing"],
  ["transfer", "Idle, starting and ending copies"], ["launch", "Idle, launching kernels"],
  ["wait", "Idle, waking up or waiting for another device"], ["other_calls", "Idle, in other calls"],
  ["communication", "Idle, in MPI"], ["program", "Idle, in the program's own code"],
].map(([colour, text]) => ({ colour, text }));

/** @type {Label} */
const LEFT_OUT = { text: "(a name that this page leaves out)", colour: "other" };

/** @type {(key: string, kind: Row["kind"], title: string, more?: Partial<Row>) => Row} */
const newRow = (key, kind, title, more) =>
  ({ key, kind, title, items: [], lanes: [], peak: 0, top: 0, height: 0, pinned: false, ...more });

/** @type {(row: Row, start: number, length: number, label: Label, count?: number) => Item} */
function addItem(row, start, length, label, count = 1) {
  const item = { row, at: row.items.length, lane: 0, start, end: start + length, label, count, value: 0, peak: 0 };
  row.items.push(item);
  return item;
}

/** @param {Row} row */
export const hasSlices = (row) => ["queue", "calls", "ranges", "critical"].includes(row.kind);

/** @param {Device} device */
function deviceRow(device) {
  const row = newRow(`d${device.id}`, "device", device.title, { device });
  const add = (/** @type {number} */ start, /** @type {number[]} */ [length, count, ...amounts]) => {
    /** @type {[number, number][]} */
    const parts = [];
    for (let at = 0; at < amounts.length; at += 2) parts.push([amounts[at], amounts[at + 1]]);
    const [largest] = parts.reduce((most, it) => (it[1] > most[1] ? it : most), [0, 0]);
    return Object.assign(addItem(row, start, length, PERIODS[largest], count), { parts }).end;
  };
  for (const [, from, to] of device.incomplete.filter(([coverage]) => coverage === "overwritten")) {
    add(from, [to - from, 1, 1 + UNKNOWN.indexOf("overwritten"), to - from]);
  }
  device.periods.slice(1).reduce(add, device.periods[0][0]);
  return row;
}

/** @type {(timeline: Timeline, at: number, labels: Label[]) => Row} */
function trackRow({ tracks, devices, sites, texts, processes }, at, labels) {
  const track = tracks[at];
  const { data, process } = track;
  const row = newRow(String(at), track.kind, track.title,
    { track, process, device: devices.find((it) => it.id === track.device) });
  for (let next = 0, start = 0; next < data.length; next += 6) {
    start += data[next];
    const item = addItem(row, start, data[next + 1], labels[data[next + 2]] ?? LEFT_OUT, data[next + 3]);
    [item.value, item.peak] = [data[next + 4], data[next + 5]];
    row.peak = Math.max(row.peak, item.peak);
  }
  track.records.forEach((record, index) => {
    const [site = 0, sizes = 0, bytes = 0, note = 0, id] = record;
    Object.assign(row.items[index], {
      site: sites.items[site - 1], sizes: texts.items[sizes - 1], note: texts.items[note - 1],
      bytes: bytes ? bytes - 1 : undefined, id, edges: record.slice(8),
    });
  });
  // A level holds until it next changes, or its process ends.
  for (const item of row.kind === "level" ? row.items : []) {
    item.end = row.items[item.at + 1]?.start ?? processes[process].end;
  }
  return row;
}

/**
 * Ties each command to its call. A short call has no record, and is made from its command's.
 * @param {Row[]} rows Of one process.
 */
function addCalls(rows) {
  const recorded = rows.filter((row) => row.kind === "calls").flatMap((row) => row.items.filter((it) => it.id));
  const byId = new Map(recorded.map((it) => [it.id, it]));
  for (const row of rows) {
    row.track?.records.forEach((record, at) => {
      const [command, [thread = 0, lead = 0, length = 0]] = [row.items[at], record.slice(5, 8)];
      if (!thread) return;
      const { kernel, colour: its } = command.label;
      const colour = kernel != null ? "launch" : its === "copy" ? "transfer" : "other_calls";
      command.call = byId.get(command.id) ?? Object.assign(
        addItem(rows[thread - 1], command.start - lead, length, { text: `enqueue ${command.label.text}`, colour }),
        { site: command.site });
      if (command.id) byId.set(command.id, command.call);
    });
  }
}

/** Puts each item into the first lane that is free, which nests ranges. @param {Row} row */
function intoLanes(row) {
  const most = hasSlices(row) && row.kind !== "critical" ? MAX_LANES : 1;
  for (const item of hasSlices(row) ? [...row.items].sort((a, b) => a.start - b.start || b.end - a.end) : row.items) {
    const free = row.lanes.findIndex(({ reach }) => reach[reach.length - 1] <= item.start);
    item.lane = free >= 0 ? free : Math.min(row.lanes.length, most - 1);
    const { items, reach } = (row.lanes[item.lane] ??= { items: [], reach: [] });
    items.push(item);
    reach.push(Math.max(item.end, reach[reach.length - 1] ?? 0));
  }
}

/**
 * The devices, the critical path, and then each process. Of many devices, each goes with its process.
 * @param {Timeline} timeline
 */
export function unpack(timeline) {
  /** @type {Label[]} */
  const labels = timeline.names.items.map(([text, colour, kernel]) =>
    ({ text, kernel, colour: colour === "kernel" ? kernelColour(kernel ?? 0) : colour }));
  const critical = newRow("c", "critical", "Critical path");
  for (const [start, length, name, count, value, device] of timeline.critical) {
    Object.assign(addItem(critical, start, length, labels[name] ?? LEFT_OUT, count), { value, device });
  }
  const devices = timeline.devices.map(deviceRow);
  const tracks = timeline.tracks.map((_, at) => trackRow(timeline, at, labels));
  devices.forEach((row) => { row.pinned = devices.length <= PINNED_DEVICES; });
  const rows = new Set([...devices.length <= DEVICES_ON_TOP ? devices : [], critical]);
  timeline.processes.forEach(({ title }, process) => {
    const own = tracks.filter((row) => row.process === process);
    addCalls(own);
    if (timeline.processes.length > 1) rows.add(newRow(`p${process}`, "heading", title, { process }));
    const used = devices.filter((it) => own.some(({ device }) => device === it.device));
    for (const row of [...used, ...own]) rows.add(row);
  });
  const all = [...new Set([...rows, ...devices])].filter((row) => row.items.length || row.kind === "heading");
  all.forEach(intoLanes);
  return all;
}

/** The width of the rows' titles. In a narrow window there is none, and each title has a line. @param {number} width */
export const gutter = (width) => (width < 640 ? 0 : 190);

/** From a row's top to its first lane. @param {number} width */
export const inset = (width) => (gutter(width) ? 4 : 19);

/** Gives each row its place, and returns the height of all. @type {(rows: Row[], width: number) => number} */
export function arrange(rows, width) {
  let top = AXIS_HEIGHT;
  for (const row of rows) {
    const content = hasSlices(row) ? row.lanes.length * LANE_HEIGHT : 36;
    Object.assign(row, { top, height: row.kind === "heading" ? 24 : inset(width) + content + 4 });
    top += row.height;
  }
  return top;
}

/** The first position for which `isPast` holds. @type {(length: number, isPast: (at: number) => boolean) => number} */
export function bisect(length, isPast) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @type {(item: Item, ns: number) => number} */
export const distance = (item, ns) => Math.max(item.start - ns, ns - item.end, 0);

/** @type {(lane: Lane, ns: number) => Item} */
export function nearest({ items, reach }, ns) {
  const next = bisect(items.length, (at) => items[at].start > ns);
  const covering = bisect(items.length, (at) => reach[at] >= ns);
  const near = [next - 1, covering, next].flatMap((at) => items[at] ?? []);
  return near.sort((a, b) => distance(a, ns) - distance(b, ns))[0];
}

/** The part of the canvas that does not scroll. @param {Row[]} rows */
export const pinnedHeight = (rows) => rows.reduce((sum, row) => sum + (row.pinned ? row.height : 0), AXIS_HEIGHT);

/** The lane at a height on the canvas. @type {(scene: Scene, y: number, width: number) => Lane | undefined} */
export function laneAt({ rows, scroll }, y, width) {
  const down = y < pinnedHeight(rows) ? y : y + scroll;
  const row = rows.find((it) => down >= it.top && down < it.top + it.height);
  const lane = row ? Math.floor((down - row.top - inset(width)) / LANE_HEIGHT) : 0;
  return row?.lanes[Math.max(0, Math.min(lane, row.lanes.length - 1))];
}

/** What the address calls an item. @param {Item} item */
export const itemKey = (item) => `${item.row.key}.${item.at}`;
