// What waited for what, among the items that the page has.

import { bisect, nearest } from "./rows.js";

const [IMPLICIT, QUEUE] = [2, 3];
/** How far along a queue to look for a command, or for the wait that covered one. */
const FURTHEST = 2000;

/** @template K, V @param {Map<K, V[]>} lists @param {K} key @param {V} value */
function append(lists, key, value) {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}

/** The command that ended last, of those enqueued before `waiter` was. @type {(queue: Row, waiter: Item) => Item[]} */
function lastOn({ items }, waiter) {
  const [asked, over] = [(waiter.call ?? waiter).start, waiter.row.kind === "queue" ? waiter.start : waiter.end];
  const end = bisect(items.length, (at) => items[at].start > over);
  /** @type {Item[]} */
  let last = [];
  for (let at = end - 1; at >= Math.max(0, end - FURTHEST); at--) {
    const command = items[at];
    if (command === waiter || (command.call?.start ?? 0) > asked) continue;
    if (!last.length || command.end > last[0].end) last = [command];
    if (waiter.row.track?.in_order || command.row.track?.in_order) break;
  }
  return last;
}

/** The edges of one process. */
export class Edges {
  /** @param {Row[]} rows */
  constructor(rows) {
    this.queues = rows.filter((row) => row.kind === "queue");
    /** @type {Map<Item, Edge[]>} */
    this.byItem = new Map();
    /** A user event's id is that of the call which set it. @type {Map<number, Item[]>} */
    this.byId = new Map();
    const items = [...this.queues, ...rows.filter((row) => row.kind === "calls")].flatMap((row) => row.items);
    for (const item of items) {
      if (item.id && (item.row.kind === "queue" || !this.byId.has(item.id))) append(this.byId, item.id, item);
    }
    for (const edge of items.flatMap((item) => this.into(item))) {
      append(this.byItem, edge.first, edge);
      append(this.byItem, edge.then, edge);
    }
  }

  /** @param {Item} then */
  into(then) {
    /** @type {Edge[]} */
    const edges = then.call ? [{ first: then.call, then, reason: "call" }] : [];
    // An earlier command that had ended before this one's call held nothing back.
    const before = then.row.track?.in_order && then.row.items[then.at - 1];
    if (before && then.call && before.end > then.call.start) edges.push({ first: before, then, reason: "order" });
    const pairs = then.edges ?? [];
    for (let at = 0; at < pairs.length; at += 2) {
      const [id, how] = [pairs[at], pairs[at + 1]];
      const queue = how === QUEUE && this.queues.find((row) => row.track?.id === id);
      const reason = how === QUEUE ? "queue" : how === IMPLICIT ? "implicit" : "event";
      const firsts = how === QUEUE ? (queue ? lastOn(queue, then) : []) : this.byId.get(id) ?? [];
      for (const first of firsts) if (first !== then) edges.push({ first, then, reason });
    }
    return edges;
  }

  /** Its own edges, and the first wait that covered it by waiting for a later command. @param {Item} item */
  of(item) {
    const own = this.byItem.get(item) ?? [];
    const later = item.row.track?.in_order ? item.row.items.slice(item.at, item.at + FURTHEST) : [];
    for (const command of later) {
      const wait = this.byItem.get(command)?.find((it) => it.first === command && it.then.row.kind === "calls");
      if (wait) return command === item || wait.then.start > item.end ? own : [...own, { ...wait, first: item }];
    }
    return own;
  }
}

/** Whether a command lies on the critical path. @type {(item: Item, path: Row) => boolean} */
export function isCritical(item, path) {
  if (item.row.kind !== "queue") return item.row === path;
  const middle = (item.start + item.end) / 2;
  const part = nearest(path.lanes[0], middle);
  return part.start <= middle && middle <= part.end && part.device === item.row.track?.device &&
    (part.label === item.label || part.count > 1 || item.count > 1);
}
