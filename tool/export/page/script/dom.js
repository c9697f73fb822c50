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
  el("section", { id: title.toLowerCase().replaceAll(" ", "-") }, el("h2", {}, title), ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => el("p", { class: "soft" }, ...children);

/** @type {(colour: string) => HTMLElement} */
export const swatch = (colour) => el("span", { class: "swatch", style: `background: var(--${colour})` });

/** @type {(parts: [colour: string, meaning: string][]) => HTMLElement} */
export const colourKey = (parts) =>
  el("div", { class: "key" }, ...parts.map(([colour, meaning]) => el("span", {}, swatch(colour), meaning)));

/** @type {(parts: [colour: string, title: string, amount: number][], whole: number) => HTMLElement} */
export function stack(parts, whole) {
  const spans = parts.filter((part) => part[2] > 0).map(([colour, title, amount]) =>
    el("span", { title, style: `width: ${(100 * amount) / whole}%; background: var(--${colour})` }));
  return el("div", { class: "stack" }, ...spans);
}

/** The colour of the kernel that has the `rank`th most time. @param {number} rank */
export const kernelColour = (rank) => `k${rank % 6}`;
