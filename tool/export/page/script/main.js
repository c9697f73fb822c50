// Puts the page together from the data that it carries.

import { arrive, link } from "./address.js";
import { comparisonParts } from "./diff.js";
import { el } from "./dom.js";
import { host } from "./flame.js";
import { whole } from "./format.js";
import { kernels } from "./kernels.js";
import { calls, copies, memory, ranges } from "./lists.js";
import { breakdown, findings, heading } from "./overview.js";
import { ranks } from "./ranks.js";
import { roofline } from "./roofline.js";
import { TimelineView } from "./timeline.js";

/** Its heading, and then its sections. @param {Profile} report */
function profileParts(report) {
  const timeline = new TimelineView(report.timeline, report);
  return [
    ...[heading, breakdown, findings].map((make) => make(report)),
    timeline.element,
    host(report, () => timeline.interval()),
    ...[kernels, roofline, ranks, calls, copies, ranges, memory].map((make) => make(report)),
  ];
}

/** @param {Profile} report */
function ledger({ ledger: counts }) {
  const [all, ...parts] = ["enqueued", "recorded", "failed", "unfinished", "dropped", "missing"]
    .filter((name) => name in counts).map((name) => `${whole(counts[name])} ${name}`);
  return `Commands: ${all} = ${parts.join(" + ")}`;
}

/** @param {Profile | Comparison} data */
function main(data) {
  const [top, ...sections] = "diff" in data ? comparisonParts(data) : profileParts(data);
  const links = sections.map((it) => it && link(it.firstChild?.textContent, { at: it.id }));
  const name = "diff" in data ? "diff" : data.run.command[0]?.split("/").pop() ?? data.run.path;
  document.title = `${name} · wavemeter`;
  document.body.append(
    el("nav", {}, el("div", {}, el("strong", {}, "wavemeter"), ...links)),
    el("main", {}, top, ...sections, el("footer", {},
      el("p", {}, "~ marks an estimate, ± its error, ≥ and ≤ a bound, and – what was not measured."),
      el("p", {}, "diff" in data ? "" : `${ledger(data)} · `, `wavemeter ${data.version}`))));
  // The timeline has its height once it has been drawn.
  requestAnimationFrame(arrive);
}

main(JSON.parse(document.getElementById("report")?.textContent ?? ""));
