// Places in the program.

import { el } from "./dom.js";
import { shortened } from "./format.js";

const LONGEST_FUNCTION = 60;

/** @param {Site | null | undefined} site */
export function place(site, longest = Infinity) {
  if (!site) return "–";
  const name = shortened(site.function, longest);
  if (site.file && site.line) return `${name} (${site.file.split("/").pop()}:${site.line})`;
  return site.address && site.address !== site.function ? `${name} (${site.address})` : name;
}

/** Equal for two sites only if their callers are too. @param {Site} site */
export const siteKey = (site) => [site, ...site.callers ?? []].map((it) => place(it)).join("\n");

/** @param {Site | null | undefined} site */
export const siteName = (site) =>
  el("span", { class: "name", title: [site?.function, site?.file].join("\n").trim() }, place(site, LONGEST_FUNCTION));

/** With a line for each of its callers. @param {Site | null | undefined} site */
export const siteWithCallers = (site) => el("div", {}, siteName(site),
  ...(site?.callers ?? []).map((caller) => el("div", { class: "soft" }, "called from ", siteName(caller))));
