// Puts the page together from the data that it carries.

import { el } from "./dom.js";
import { whole } from "./format.js";
import { kernels } from "./kernels.js";
import { calls, copies, memory, ranges, ranks } from "./lists.js";
import { breakdown, findings, heading } from "./overview.js";
import { roofline } from "./roofline.js";
import { TimelineView } from "./timeline.js";

/** @param {Report} report */
function main(report) {
  const timeline = new TimelineView(report);
  const sections = [
    breakdown(report),
    findings(report, (span) => timeline.show(span)),
    timeline.element,
    kernels(report, (name) => timeline.showKernel(name)),
    ...[roofline, ranks, calls, copies, ranges, memory].map((make) => make(report)),
  ];
  const links = sections.map((it) => it && el("a", { href: `#${it.id}` }, it.firstChild?.textContent));
  const ledger = ["enqueued", "recorded", "failed", "unfinished", "dropped", "missing"]
    .filter((name) => name in report.ledger).map((name) => `${whole(report.ledger[name])} ${name}`);
  document.title = `${report.run.command[0]?.split("/").pop() ?? report.run.path} · wavemeter`;
  document.body.append(
    el("nav", {}, el("div", {}, el("strong", {}, "wavemeter"), ...links)),
    el("main", {}, heading(report), ...sections,
      el("footer", {}, `Commands: ${ledger[0]} = ${ledger.slice(1).join(" + ")} · wavemeter ${report.version}`)));
  timeline.draw();
}

main(JSON.parse(document.getElementById("report")?.textContent ?? ""));
