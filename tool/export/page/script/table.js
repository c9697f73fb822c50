// A table that sorts by any column, searches, and opens a row's details.

import { amend, setting, watch } from "./address.js";
import { button, el, note, refill, stack } from "./dom.js";
import { counted, marked, percent, valueOf, whole } from "./format.js";

/**
 * A column that shows a figure with its mark, and sorts by it.
 * @template T
 * @param {string} title
 * @param {(row: T) => Figure} figure
 * @param {(value: number | null | undefined) => string} format
 * @returns {Column<T>}
 */
export function numeric(title, figure, format) {
  const cell = (/** @type {T} */ row) => {
    const it = figure(row);
    return typeof it === "object" && it?.cause ? el("span", { title: it.cause }, "–") : marked(it, format);
  };
  return { title, key: (row) => valueOf(figure(row)), cell };
}

/**
 * @template T
 * @param {string} title
 * @param {(row: T) => string} key
 * @param {(row: T) => Child} cell
 * @returns {Column<T>}
 */
export function named(title, key, cell = (row) => el("span", { class: "name" }, key(row))) {
  return { title, key, style: "left", cell };
}

/**
 * A column of bars, to the scale of the largest.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} colour
 * @param {(row: T) => Figure} figure
 * @returns {Column<T>}
 */
export function bars(rows, colour, figure) {
  const amount = (/** @type {T} */ row) => valueOf(figure(row)) ?? 0;
  const largest = rows.reduce((most, row) => Math.max(most, amount(row)), 0);
  return { title: "", style: "picture", cell: (row) => stack([[colour(row), "", amount(row)]], largest) };
}

/** @template T */
class Table {
  /** @param {Cut<T>} list @param {Column<T>[]} columns @param {TableOptions<T>} options */
  constructor(list, columns, options) {
    this.list = list;
    this.columns = columns;
    this.options = options;
    /** The settings of a table without a name. @type {Record<string, string>} */
    this.own = {};
    this.ids = new Map(list.items.map((row, at) => [row, String(options.id?.(row) ?? at)]));
    /** @type {Map<T, HTMLElement[]>} */
    this.lines = new Map();
    this.body = el("tbody");
    this.foot = note();
    this.input = el("input", { type: "search", placeholder: "Search", "aria-label": `Search ${options.name}` });
    this.input.addEventListener("input", () => this.set("search", this.input.value));
    this.heads = columns.map((column) => el(column.title ? "th" : "td", { class: column.style ?? "" },
      column.key ? button(column.title, () => this.sortBy(column)) : column.title));
    const grid = el("table", {}, el("thead", {}, el("tr", {}, ...this.heads)), this.body);
    this.element = el("div", {}, options.search && this.input, el("div", { class: "scroll" }, grid), this.foot);
    const keys = ["sort", "search", "open", "rows"].map((key) => `${options.name}.${key}`);
    if (options.name) watch(keys, () => this.render());
    else this.render();
  }

  /** @param {string} key */
  get(key) {
    return this.options.name ? setting(`${this.options.name}.${key}`) : this.own[key] ?? "";
  }

  /** @type {(key: string, value: string) => void} */
  set(key, value) {
    this.own[key] = value;
    if (this.options.name) amend({ at: this.options.name, [`${this.options.name}.${key}`]: value });
    else this.render();
  }

  /** Text starts from A, and numbers from the largest. A leading minus is for descending. @param {Column<T>} column */
  sortBy({ title, key }) {
    const isText = this.list.items.some((row) => typeof key?.(row) === "string");
    const [first, second] = isText ? [title, `-${title}`] : [`-${title}`, title];
    this.set("sort", this.get("sort") === first ? second : first);
  }

  found() {
    const [words, order] = [this.get("search").toLowerCase().split(/\s+/), this.get("sort")];
    const { search } = this.options;
    const rows = this.list.items.filter((row) => !search ||
      words.every((it) => search(row).toLowerCase().includes(it)));
    const sign = order.startsWith("-") ? -1 : 1;
    const sorted = this.columns.find((it) => it.key && it.title === order.replace(/^-/, ""));
    this.heads.forEach((head, at) => {
      if (this.columns[at] === sorted) head.setAttribute("aria-sort", sign < 0 ? "descending" : "ascending");
      else head.removeAttribute("aria-sort");
    });
    return rows.sort((first, second) => {
      const [a, b] = [sorted?.key?.(first), sorted?.key?.(second)];
      if (a == null || b == null) return Number(a == null) - Number(b == null);
      return sign * (typeof a === "string" ? a.localeCompare(String(b)) : a - Number(b));
    });
  }

  /** The top row by each numeric column. No first page may hide those. @param {T[]} rows */
  leaders(rows) {
    return this.columns.map(({ key }) => {
      const amount = (/** @type {T} */ row) => Number(key?.(row)) || 0;
      return rows.reduce((best, row) => (amount(row) > amount(best) ? row : best), rows[0]);
    });
  }

  /**
   * A row's elements are kept, and with them the state of what is in its details.
   * @type {(row: T, isOpen: boolean) => HTMLElement[]}
   */
  linesOf(row, isOpen) {
    const { detail, name } = this.options;
    const lines = this.lines.get(row) ?? [el("tr", { tabindex: -1, ...name && { id: `${name}-${this.ids.get(row)}` } },
      ...this.columns.map((it) => el("td", { class: it.style ?? "" }, it.cell(row))))];
    const [line] = lines;
    if (detail && !this.lines.has(row)) {
      const first = /** @type {HTMLElement} */ (line.firstChild);
      first.append(el("button", { type: "button" }, ...first.childNodes));
      line.className = "opens";
      line.addEventListener("click", ({ target }) => target instanceof HTMLAnchorElement || this.toggle(row));
    }
    this.lines.set(row, lines);
    if (!detail) return lines;
    line.querySelector("button")?.setAttribute("aria-expanded", String(isOpen));
    if (isOpen) lines[1] ??= el("tr", { class: "detail" }, el("td", { colspan: this.columns.length }, detail(row)));
    return isOpen ? lines : [line];
  }

  /** @param {T} row */
  toggle(row) {
    const [open, id] = [new Set(this.get("open").split(",").filter(Boolean)), this.ids.get(row) ?? ""];
    if (!open.delete(id)) open.add(id);
    this.set("open", [...open].join(","));
    this.lines.get(row)?.[0].querySelector("button")?.focus();
  }

  render() {
    const [rows, open] = [this.found(), this.get("open").split(",")];
    const room = Number(this.get("rows")) || (this.options.page ?? 12);
    const leaders = this.get("sort") ? [] : this.leaders(rows);
    const isOpen = (/** @type {T} */ row) => open.includes(this.ids.get(row) ?? "");
    const shown = rows.filter((row, at) => at < room || isOpen(row) || leaders.includes(row));
    this.input.value = this.get("search");
    this.body.replaceChildren(...shown.flatMap((row) => this.linesOf(row, isOpen(row))));
    const more = () => {
      this.set("rows", String(5 * room));
      this.lines.get(rows[room])?.[0].focus();
    };
    const { items, of, rest } = this.list;
    refill(this.foot,
      !rows.length && "Nothing matches. ",
      rows.length > shown.length && `${whole(shown.length)} of ${whole(rows.length)}. `,
      rows.length > shown.length && button("Show more", more, { class: "link" }),
      of > items.length && ` This page leaves out ${counted(of - items.length, "row")}`,
      of > items.length && (rest ? ` with ${percent(rest[1])} of the total, and keeps the top ${whole(rest[0])} by ` +
        "each column. The JSON report has all." : ". The JSON report has all."));
  }
}

/**
 * @template T
 * @param {Cut<T> | T[]} list
 * @param {(Column<T> | false)[]} columns
 * @param {TableOptions<T>} options
 */
export function table(list, columns, options = {}) {
  const cut = Array.isArray(list) ? { items: list, of: list.length } : list;
  return new Table(cut, columns.filter((it) => it !== false), options).element;
}
