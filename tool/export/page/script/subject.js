// What the timeline shows for a link from a finding, a kernel, a rank, a failure or a name.

import { inTable } from "./address.js";
import { shortened } from "./format.js";
import { hasSlices } from "./rows.js";
import { siteKey } from "./sites.js";

/** @type {(items: Item[], score: (item: Item) => number) => Item | undefined} */
function best(items, score) {
  let [found, most] = [/** @type {Item | undefined} */ (undefined), -Infinity];
  for (const item of items) {
    if (score(item) > most) [found, most] = [item, score(item)];
  }
  return found;
}

/**
 * 1 for the same interval, and 0 or less for one that does not overlap.
 * @type {(item: Item, span: Interval) => number}
 */
function likeness({ start, end }, [from, to]) {
  return (Math.min(end, to) - Math.max(start, from) + 1) / (Math.max(end, to) - Math.min(start, from) + 1);
}

/** With room on either side. @type {(span: Interval, share: number) => Interval} */
export const around = ([from, to], share) => [from - share * (to - from), to + share * (to - from)];

/** Whether a slice is among those that a finding is about. @param {Finding} finding */
export function concerns({ sites, kernel }) {
  const keys = new Set(sites.map((it) => siteKey(it.site)));
  /** @type {Map<Site, boolean>} */
  const known = new Map();
  return (/** @type {Item} */ { site, label }) => {
    if (site && !known.has(site)) known.set(site, keys.has(siteKey(site)));
    return (site != null && known.get(site) === true) || (kernel != null && !keys.size && label.kernel === kernel);
  };
}

/**
 * Shows all that `picks` likes, and selects the longest.
 * @type {(rows: Row[], picks: (item: Item) => boolean) => Partial<Subject>}
 */
function allOf(rows, picks) {
  const own = rows.filter((row) => hasSlices(row) && row.kind !== "critical").flatMap((row) => row.items.filter(picks));
  const [first, last] = [best(own, (it) => -it.start), best(own, (it) => it.end)];
  if (!first || !last) return { remark: "It has no slice here: it was merged, or not timed." };
  return { picks, view: around([first.start, last.end], 0.1), item: best(own, (it) => (it.end - it.start) / it.count) };
}

/**
 * Marks `span`, and selects what fills it best.
 * @type {(rows: Row[], span: Interval, picks: (item: Item) => boolean) => Partial<Subject>}
 */
function atInterval(rows, span, picks) {
  const near = rows.filter((row) => ["device", "queue", "calls"].includes(row.kind))
    .flatMap((row) => row.items.filter((it) => likeness(it, span) > 0));
  const own = near.filter((it) => picks(it) && it.end > span[0] && it.start < span[1]);
  const gap = near.find((it) => it.label.colour === "program" && likeness(it, span) > 0.5);
  const item = gap ?? best(own.length ? own : near, (it) => likeness(it, span));
  // One launch of a loop is too little to see the pattern by.
  const alike = item && picks(item) ? item.row.items.filter(picks).length : 0;
  return { mark: span, view: around(span, alike > 20 ? 4 : 0.3), item, picks: !gap && own.length ? picks : undefined };
}

/** @type {(report: Profile, rows: Row[], rank: number) => Partial<Subject>} */
function ofRank({ timeline, ranks }, rows, rank) {
  const own = rows.filter((row) => timeline.processes[row.process ?? -1]?.rank === rank);
  if (!own.length) return { remark: `This page has no rows for it. Report again with --rank ${rank}.` };
  const kernel = ranks.items.find((it) => it.rank === rank)?.excess?.[0];
  const picks = (/** @type {Item} */ it) => it.label.kernel === kernel;
  return { row: own[0], ...kernel != null && { picks, item: allOf(own, picks).item } };
}

/** @type {(report: Profile, rows: Row[], key: string) => Subject | undefined} */
export function subjectOf(report, rows, key) {
  const [kind, rest] = [key.split(".")[0], key.slice(key.indexOf(".") + 1)];
  const id = Number(rest);
  const [finding, failure] = [report.findings.items[id], report.failed_calls.items[id]];
  const kernel = report.kernels.items.find((it) => it.id === id);
  if (kind === "finding" && finding) {
    const { span, rank } = finding;
    const picks = concerns(finding);
    const shown = rank != null ? ofRank(report, rows, rank) : span ? atInterval(rows, span, picks) : allOf(rows, picks);
    return { title: `the finding ${finding.code}`, back: { at: `finding-${id}` }, ...shown };
  }
  if (kind === "failure" && failure) {
    const shown = atInterval(rows, failure.span, (it) => it.label.colour === "failed");
    return { title: `the failed ${failure.name}`, back: inTable("failures", id), ...shown };
  }
  if (kind === "kernel" && kernel) {
    const shown = allOf(rows, (it) => it.label.kernel === id);
    return { title: `the kernel ${shortened(kernel.label, 60)}`, back: inTable("kernels", id), ...shown };
  }
  if (kind === "rank") return { title: `rank ${id}`, back: inTable("ranks", id), ...ofRank(report, rows, id) };
  if (kind !== "name") return undefined;
  const has = (/** @type {Cut<{ name: string }>} */ list) => list.items.some((it) => it.name === rest);
  const at = has(report.calls) ? "calls" : has(report.ranges) || has(report.marks) ? "ranges" : "copies";
  return { title: shortened(rest, 60), back: { at }, ...allOf(rows, (it) => it.label.text === rest) };
}
