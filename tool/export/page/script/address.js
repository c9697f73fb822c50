// The view is kept in the address, so that Back, a reload and a pasted link all show it.
// Each part of the page watches its own keys. The key `at` is the element that a link leads to.

import { el } from "./dom.js";

/** Browsers limit how often the address may change. */
const SETTLING_MS = 150;

let address = new URLSearchParams(location.hash.slice(1));
let settling = 0;
/** What had the focus when each entry of the history was left. @type {Map<number, Element | null>} */
const departures = new Map();
/** @type {{ keys: string[], seen: string, act: () => void }[]} */
const watchers = [];

/** @param {string} key */
export const setting = (key) => address.get(key) ?? "";

/** Calls `act` now, and whenever any of `keys` changes. @type {(keys: string[], act: () => void) => void} */
export function watch(keys, act) {
  watchers.push({ keys, seen: keys.map(setting).join("\n"), act });
  act();
}

function notify() {
  for (const watcher of watchers) {
    const now = watcher.keys.map(setting).join("\n");
    if (now === watcher.seen) continue;
    watcher.seen = now;
    watcher.act();
  }
}

/** An empty value removes its key. @param {Record<string, string>} changes */
function changed(changes, before = new URLSearchParams()) {
  const after = new URLSearchParams(before);
  for (const [key, value] of Object.entries(changes)) {
    if (value) after.set(key, value);
    else after.delete(key);
  }
  return after;
}

/** @param {"pushState" | "replaceState"} how */
function store(how) {
  clearTimeout(settling);
  const entry = (how === "replaceState" && history.state) || 1 + Math.random();
  // A page in a notebook's frame has no address of its own.
  if (location.protocol !== "about:") history[how](entry, "", `#${address}`);
}

/** Changes the view in place, as zooming or sorting does. @param {Record<string, string>} changes */
export function amend(changes) {
  address = changed(changes, address);
  notify();
  clearTimeout(settling);
  settling = setTimeout(() => store("replaceState"), SETTLING_MS);
}

/** Moves the window and the focus to where the latest link led. */
export function arrive() {
  const target = document.getElementById(setting("at"));
  target?.scrollIntoView();
  (target?.querySelector("canvas") ?? target)?.focus({ preventScroll: true });
}

/** Changes the view so that Back returns to the present one. @param {Record<string, string>} changes */
export function go(changes) {
  store("replaceState");
  departures.set(history.state, document.activeElement);
  address = changed(changes, address);
  store("pushState");
  notify();
  if (changes.at) arrive();
}

/** @type {(label: Child, changes: Record<string, string>) => HTMLElement} */
export function link(label, changes) {
  const node = el("a", { href: `#${changed(changes)}` }, label);
  node.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  });
  return node;
}

/** The address of `subject` on the timeline, such as `kernel.3`. @param {string} subject */
export const onTimeline = (subject) => ({ at: "timeline", subject, view: "", select: "" });

/** The address of a named table's row, opened. @type {(table: string, id: number) => Record<string, string>} */
export const inTable = (table, id) =>
  ({ at: `${table}-${id}`, [`${table}.open`]: String(id), [`${table}.search`]: "" });

addEventListener("popstate", () => {
  clearTimeout(settling);
  address = new URLSearchParams(location.hash.slice(1));
  notify();
  // The browser restores the scroll position of an entry that it has shown before.
  const left = departures.get(history.state);
  if (!history.state) arrive();
  else if (left instanceof HTMLElement) left.focus({ preventScroll: true });
});
