// A flame graph of the host's samples, in the interval that the timeline has selected or shows.

import { amend, go, setting, watch } from "./address.js";
import { eachFrame } from "./canvas.js";
import { button, colourKey, el, note, refill, section } from "./dom.js";
import { moment, percent, time } from "./format.js";

/** Narrower frames are not drawn until their caller is opened. */
const NARROWEST_FRAME = 0.004;
const FRAME_HEIGHT = 24;

/** @type {Record<string, [colour: string, meaning: string]>} */
const STATES = {
  running: ["build", "running"],
  descheduled: ["transfer", "waiting for a core"],
  sleep: ["startup", "sleeping"],
  file: ["launch", "reading or writing a file"],
  pipe: ["other_calls", "waiting on a pipe"],
  socket: ["other_calls", "waiting on a socket"],
  lock: ["wait", "waiting for a lock, a thread or a device"],
  child: ["allocation", "waiting for a child process"],
  other: ["other", "blocked"],
};

class FlameGraph {
  /** @param {Flame} flame @param {() => Interval} interval */
  constructor(flame, interval) {
    this.flame = flame;
    this.interval = interval;
    this.count = flame.nodes.length / 2 + 1;
    /** @type {number[][]} */
    this.callees = Array.from({ length: this.count }, () => []);
    for (let node = 1; node < this.count; node++) this.callees[this.parent(node)].push(node);
    /** By state and node, with the node's callees. @type {Float64Array[]} */
    this.sums = [];
    this.graph = el("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
    this.caption = el("p", { id: "frame" });
    this.summary = el("span", { class: "soft", id: "sampled" });
    this.key = el("div");
    const toggle = button("Only own code that kept a device idle",
      () => amend({ at: "host", idle: setting("idle") ? "" : "1" }));
    this.element = section("Host", el("div", { class: "tools" }, toggle, this.summary),
      el("div", { class: "frames" }, this.graph), this.caption, this.key,
      note("This follows the timeline's selection, or else its view. Callers are above what they call. " +
        "Select a frame to widen it; the arrow keys move between frames."));
    this.graph.addEventListener("keydown", (event) => this.walk(event));
    watch(["idle"], () => toggle.setAttribute("aria-pressed", String(Boolean(setting("idle")))));
    watch(["idle", "frame", "view", "select", "subject"], eachFrame(() => this.draw()));
  }

  /** @param {number} node */
  parent(node) {
    return this.flame.nodes[2 * node - 2];
  }

  /** @param {number} node */
  name(node) {
    const { names, nodes } = this.flame;
    return node ? names.items[nodes[2 * node - 1]] ?? "(a name that this page leaves out)" : "all";
  }

  /** @param {number} node */
  total(node) {
    return this.sums.reduce((sum, it) => sum + it[node], 0);
  }

  /** A sample counts for the part of it that lies in the interval. @param {Interval} interval */
  add([from, to]) {
    const samples = setting("idle") ? this.flame.idle : this.flame.all;
    this.sums = this.flame.states.map(() => new Float64Array(this.count));
    for (let at = 0; at < samples.length; at += 5) {
      const [start, length] = [1000 * samples[at + 2], Math.max(1, 1000 * samples[at + 3])];
      const inside = Math.min(start + length, to) - Math.max(start, from);
      if (inside > 0) this.sums[samples[at + 1]][samples[at]] += (1000 * samples[at + 4] * inside) / length;
    }
    for (const sums of this.sums) {
      for (let node = this.count - 1; node > 0; node--) sums[this.parent(node)] += sums[node];
    }
  }

  /** Its states, the longest first. @param {number} node */
  states(node) {
    const all = this.sums.map((sums, at) => ({ ns: sums[node], state: STATES[this.flame.states[at]] ?? STATES.other }));
    return all.filter((it) => it.ns > 0).sort((a, b) => b.ns - a.ns);
  }

  /** @param {number} node */
  describe(node) {
    const states = this.states(node).map(({ ns, state }) => `${percent(ns / this.total(node))} ${state[1]}`);
    refill(this.caption, el("span", { class: "name" }, this.name(node)), " ",
      el("strong", {}, `~${time(this.total(node))}, ~${percent(this.total(node) / this.total(0))}`),
      el("span", { class: "soft" }, ` · ${states.join(", ")}`));
  }

  /** @type {(node: number, depth: number, left: number, width: number) => HTMLElement} */
  frame(node, depth, left, width) {
    const place = `top: ${depth * FRAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%`;
    const made = button(this.name(node), () => go({ frame: node ? String(node) : "" }), {
      style: `${place}; --fill: var(--${this.states(node)[0].state[0]})`,
      tabindex: "-1",
      "aria-label": `${this.name(node)}, about ${time(this.total(node))}`,
      "data-node": String(node),
    });
    for (const event of ["pointerenter", "focus"]) made.addEventListener(event, () => this.describe(node));
    return made;
  }

  /** @param {number | undefined} node */
  drawn(node) {
    return /** @type {HTMLElement | null} */ (this.graph.querySelector(`[data-node="${node}"]`));
  }

  /** @param {KeyboardEvent} event */
  walk(event) {
    const node = Number(/** @type {HTMLElement} */ (event.target).dataset.node);
    const siblings = this.callees[this.parent(node)] ?? [];
    const next = { ArrowUp: this.parent(node), ArrowDown: this.callees[node][0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1], ArrowRight: siblings[siblings.indexOf(node) + 1] };
    if (!(event.key in next)) return;
    event.preventDefault();
    this.drawn(next[/** @type {keyof next} */ (event.key)])?.focus();
  }

  draw() {
    const [from, to] = this.interval();
    this.add([from, to]);
    const { resolution } = this.flame;
    const doubt = to - from < 10 * resolution ? `; samples are placed to within ${time(resolution)}` : "";
    this.summary.textContent = `~${time(this.total(0))} on all threads, from ${moment(from, (to - from) / 100)} to ` +
      `${moment(to, (to - from) / 100)}${doubt}`;
    const opened = this.total(Number(setting("frame"))) > 0 ? Number(setting("frame")) : 0;
    const path = [opened];
    while (path[0]) path.unshift(this.parent(path[0]));
    const [scale, hadFocus] = [this.total(opened), this.graph.contains(document.activeElement)];
    const frames = scale > 0 ? path.map((node, depth) => this.frame(node, depth, 0, 1)) : [];
    let deepest = path.length;
    /** @type {(node: number, depth: number, left: number) => void} */
    const addCallees = (node, depth, left) => {
      for (const callee of this.callees[node].sort((a, b) => this.total(b) - this.total(a))) {
        const width = this.total(callee) / scale;
        if (!(width >= NARROWEST_FRAME)) return;
        frames.push(this.frame(callee, depth, left, width));
        deepest = Math.max(deepest, depth + 1);
        addCallees(callee, depth + 1, left);
        left += width;
      }
    };
    addCallees(opened, path.length, 0);
    refill(this.graph, ...frames);
    this.graph.style.height = `${frames.length ? deepest * FRAME_HEIGHT : 0}px`;
    refill(this.key, colourKey(this.states(0).map((it) => it.state)));
    this.drawn(opened)?.setAttribute("tabindex", "0");
    if (hadFocus) this.drawn(opened)?.focus();
    if (frames.length) this.describe(opened);
    else refill(this.caption, "No sample lies in this interval. Select or show a longer one.");
  }
}

/** @type {(report: Profile, interval: () => Interval) => HTMLElement | null} */
export const host = ({ flame }, interval) => flame && new FlameGraph(flame, interval).element;
