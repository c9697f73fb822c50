// Builds elements. Strings only ever become text nodes and attribute values, never markup.

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(label: string, act: () => void, attributes?: Record<string, string>) => HTMLElement} */
export function button(label, act, attributes = {}) {
  const node = el("button", { type: "button", ...attributes }, label);
  node.addEventListener("click", act);
  return node;
}

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const section = (title, ...children) =>
  el("section", { id: title.toLowerCase().replaceAll(" ", "-"), tabindex: -1 }, el("h2", {}, title), ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const panel = (title, ...children) => el("div", {}, el("h3", {}, title), ...children);

/** @type {(node: Element, ...children: Child[]) => void} */
export function refill(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

/** @type {(...children: Child[]) => HTMLElement} */
export const warning = (...children) => el("p", { class: "warning" }, ...children);

/** Terms with their descriptions. Those that have none are left out. @param {[string, ...Child[]][]} facts */
export const factList = (facts) => el("dl", {}, ...facts.filter((it) => it.slice(1).some(Boolean))
  .map(([term, ...description]) => el("div", {}, el("dt", {}, term), el("dd", {}, ...description))));

/** The kinds of time of which the recording cannot tell whether the device had work. They are hatched. */
export const UNKNOWN = ["sampled", "paused", "overwritten", "lost", "unfinished", "untimed"];

/** @param {string} colour */
const shaded = (colour) => ({ class: UNKNOWN.includes(colour) ? "hatched" : "", style: `--fill: var(--${colour});` });

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => el("p", { class: "soft" }, ...children);

/** @type {(colour: string) => HTMLElement} */
export const swatch = (colour) =>
  el("span", { ...shaded(colour), class: `swatch ${shaded(colour).class}` });

/** @type {(parts: [colour: string, meaning: string][]) => HTMLElement} */
export const colourKey = (parts) =>
  el("div", { class: "key" }, ...parts.map(([colour, meaning]) => el("span", {}, swatch(colour), meaning)));

/** @type {(parts: [colour: string, title: string, amount: number][], whole: number) => HTMLElement} */
export function stack(parts, whole) {
  const spans = parts.filter((part) => part[2] > 0).map(([colour, title, amount]) =>
    el("span", { title, ...shaded(colour), style: `${shaded(colour).style} width: ${(100 * amount) / whole}%` }));
  return el("div", { class: "stack" }, ...spans);
}

/** @param {number} id */
export const kernelColour = (id) => `k${id % 6}`;
