// Numbers as people read them. A dash is a value that was not measured.

/** @type {(value: number | null | undefined, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  if (value == null) return "–";
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit < units.length - 1; unit++) value /= step;
  const whole = Math.abs(value) >= 999.5 || (unit === 0 && Number.isInteger(value));
  return `${whole ? value.toFixed(0) : value.toPrecision(3)} ${units[unit]}`.trim();
}

/** @typedef {(value: number | null | undefined) => string} Format */

/** @type {Format} */
export const time = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);

/** @type {Format} */
export const bytes = (amount) => scaled(amount, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @type {Format} */
export const whole = (number) => number?.toLocaleString("en-US") ?? "–";

/** @type {Format} */
export const percent = (share) => {
  if (share == null || !Number.isFinite(share)) return "–";
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
};

/** @type {(value: number | null | undefined, unit: string) => string} */
export function quantity(value, unit) {
  if (unit === "ns") return time(value);
  if (unit === "bytes" || unit === "byte") return bytes(value);
  if (unit === "KiB") return bytes(value == null ? null : value * 1024);
  if (unit === "%") return percent(value == null ? null : value / 100);
  if (unit === "GB/s" || unit === "GFLOP/s") return quantity(value == null ? null : value * 1e9, unit.slice(1));
  const prefixes = ["", "k", "M", "G", "T", "P"];
  if (unit === "B/s" || unit === "FLOP/s") return scaled(value, 1000, prefixes.map((it) => it + unit));
  const exact = value != null && Number.isInteger(value) && value < 1e7;
  return `${exact ? whole(value) : scaled(value, 1000, prefixes).replace(" ", "")} ${unit}`.trim();
}

/** A moment, with the digits that tell it from one `step` later. @type {(ns: number, step: number) => string} */
export function moment(ns, step) {
  const size = Math.max(Math.abs(ns), step);
  const power = size >= 1e9 ? 3 : size >= 1e6 ? 2 : size >= 1e3 ? 1 : 0;
  const digits = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(step, 1))));
  return ns === 0 ? "0" : `${(ns / 1000 ** power).toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {Figure} figure */
export const valueOf = (figure) => (figure != null && typeof figure === "object" ? figure.value : figure);

/** With the mark and the error that the terminal gives it. @type {(figure: Figure, format: Format) => string} */
export function marked(figure, format) {
  if (figure == null || typeof figure !== "object" || figure.value == null) return format(valueOf(figure));
  // "Less than" takes no mark, and says nothing of a lower bound.
  const text = format(figure.value);
  if (text.startsWith("<")) return figure.mark === "≥" ? `≥${format(0)}` : text;
  return `${figure.mark ?? ""}${text}${figure.error_percent ? ` ±${figure.error_percent}%` : ""}`;
}

/** A share is known no better than its part. @type {(figure: Figure, all: number) => Figure} */
export function shareOf(figure, all) {
  const value = valueOf(figure);
  return value == null ? null : { value: value / all, mark: typeof figure === "object" ? figure?.mark : "" };
}

/** @type {(count: number, noun: string, plural?: string) => string} */
export const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;

/** Keeps both ends, since names often differ in either. @type {(text: string, length: number) => string} */
export const shortened = (text, length) =>
  (text.length <= length ? text : `${text.slice(0, Math.ceil(length / 2))}…${text.slice(1 - Math.floor(length / 2))}`);

/** `256×4`, without trailing ones. @param {number[] | null} sizes */
export const dimensions = (sizes) => sizes?.join("×").replace(/(×1)+$/, "") ?? "–";
