// A table that sorts by any column, searches, and opens a row's details.

import { button, el, note } from "./dom.js";
import { whole } from "./format.js";

/**
 * A column that shows and sorts by one number.
 * @template T
 * @param {string} title
 * @param {(row: T) => number | null | undefined} key
 * @param {(value: number | null | undefined) => string} format
 * @returns {Column<T>}
 */
export function numeric(title, key, format, style = "") {
  return { title, key, style, cell: (row) => format(key(row)) };
}

/**
 * @template T
 * @param {string} title
 * @param {(row: T) => string} key
 * @returns {Column<T>}
 */
export function named(title, key, style = "") {
  return { title, key, style: `left ${style}`, cell: (row) => el("span", { class: "name" }, key(row)) };
}

/**
 * @template T
 * @param {HTMLTableRowElement} line
 * @param {T} row
 * @param {(row: T) => Node} detail
 */
function makeOpenable(line, row, detail) {
  /** @type {HTMLElement | undefined} */
  let opened;
  const toggle = () => {
    opened ??= el("tr", { class: "detail" }, el("td", { colspan: line.cells.length }, detail(row)));
    if (opened.isConnected) opened.remove();
    else line.after(opened);
    line.setAttribute("aria-expanded", String(opened.isConnected));
  };
  Object.assign(line, { className: "opens", tabIndex: 0, ariaExpanded: "false" });
  line.addEventListener("click", toggle);
  line.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
}

/**
 * @template T
 * @param {Cut<T> | T[]} list
 * @param {Column<T>[]} columns
 * @param {{ page?: number, search?: (row: T) => string, detail?: (row: T) => Node }} options
 */
export function table(list, columns, { page = 12, search, detail } = {}) {
  const { items, of } = Array.isArray(list) ? { items: list, of: list.length } : list;
  const rows = [...items];
  const [body, foot] = [el("tbody"), note()];
  const input = el("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  let shown = page;

  const render = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const found = rows.filter((row) => !search || words.every((it) => search(row).toLowerCase().includes(it)));
    body.replaceChildren(...found.slice(0, shown).map((row) => {
      const line = el("tr", {}, ...columns.map((it) => el("td", { class: it.style ?? "" }, it.cell(row))));
      if (detail) makeOpenable(line, row, detail);
      return line;
    }));
    foot.replaceChildren(found.length ? "" : "Nothing matches. ");
    if (found.length > shown) {
      const more = button("Show more", () => { shown *= 5; render(); }, { class: "link" });
      foot.append(`${whole(shown)} of ${whole(found.length)}. `, more, " ");
    }
    if (of > items.length) {
      foot.append(`This page has the first ${whole(items.length)} of ${whole(of)}; the JSON report has all.`);
    }
  };

  const heads = columns.map(({ title, key, style }) => {
    const head = el("th", { scope: "col", class: style ?? "" });
    head.append(!key ? title : button(title, () => {
      const isText = typeof key(rows[0]) === "string";
      const ascending = head.ariaSort ? head.ariaSort === "descending" : isText;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.ariaSort = ascending ? "ascending" : "descending";
      rows.sort((first, second) => {
        const [a, b] = [key(first), key(second)];
        if (a == null || b == null) return Number(a == null) - Number(b == null);
        return (ascending ? 1 : -1) * (isText ? String(a).localeCompare(String(b)) : Number(a) - Number(b));
      });
      render();
    }));
    return head;
  });

  input.addEventListener("input", render);
  render();
  const grid = el("table", {}, el("thead", {}, el("tr", {}, ...heads)), body);
  return el("div", {}, search && input, el("div", { class: "scroll" }, grid), foot);
}
