// Lays the timeline's tracks out in rows and lanes, and finds what lies where.

export const AXIS_HEIGHT = 26;
export const LANE_HEIGHT = 20;
const MAX_LANES = 10;

/** @param {Track} track */
function unpack({ data }) {
  /** @type {Item[]} */
  const items = [];
  for (let at = 0, start = 0; at < data.length; at += 6) {
    start += data[at];
    const [, length, name, count, value, peak] = data.slice(at, at + 6);
    items.push({ start, end: start + length, name, count, value, peak });
  }
  return items;
}

/** Puts each item into the first lane that is free, which nests ranges. @param {Item[]} items */
function intoLanes(items) {
  /** @type {Item[][]} */
  const lanes = [];
  for (const item of items) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= item.start);
    if (free) free.push(item);
    else if (lanes.length < MAX_LANES) lanes.push([item]);
    else lanes[MAX_LANES - 1].push(item);
  }
  return lanes;
}

/** A row for each track, after one for its process if there are several. @param {Timeline} timeline */
export function layOut({ tracks, span }) {
  /** @type {Row[]} */
  const rows = [];
  const several = tracks.some((it) => it.process !== tracks[0].process);
  let top = AXIS_HEIGHT;
  tracks.forEach((track, at) => {
    if (several && track.process !== tracks[at - 1]?.process) {
      rows.push({ track: null, title: track.process, top, height: 24, lanes: [], peak: 0 });
      top += 24;
    }
    const items = unpack(track);
    // A level holds until it next changes.
    if (track.kind === "level") items.forEach((it, index) => { it.end = items[index + 1]?.start ?? span[1]; });
    const lanes = track.kind === "slices" ? intoLanes(items) : [items];
    const height = track.kind === "slices" ? lanes.length * LANE_HEIGHT + 8 : 48;
    const peak = items.reduce((most, it) => Math.max(most, it.peak), 0);
    rows.push({ track, title: track.title, top, height, lanes, peak });
    top += height;
  });
  return { rows, height: top };
}

/** The position of the last item that starts by `ns`, or 0. @type {(lane: Item[], ns: number) => number} */
export function seek(lane, ns) {
  let [low, high] = [0, lane.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (lane[middle].start <= ns) low = middle;
    else high = middle;
  }
  return low;
}

/**
 * The item at a height and a time, or the nearest within `slack` nanoseconds.
 * @type {(rows: Row[], y: number, ns: number, slack: number) => { track: Track, item: Item } | null}
 */
export function itemAt(rows, y, ns, slack) {
  const row = rows.find((it) => y >= it.top && y < it.top + it.height);
  if (!row?.track) return null;
  const lane = row.lanes[row.track.kind === "slices" ? Math.floor((y - row.top - 4) / LANE_HEIGHT) : 0] ?? [];
  const distance = (/** @type {Item} */ it) => Math.max(it.start - ns, ns - it.end, 0);
  const at = seek(lane, ns);
  const [item] = lane.slice(at, at + 2).sort((a, b) => distance(a) - distance(b));
  return item && distance(item) <= slack ? { track: row.track, item } : null;
}
