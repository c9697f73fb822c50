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
  if (unit === "bytes") return bytes(value);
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

/** @param {Timing} timing */
export const weight = (timing) => timing.estimated_total_ns ?? timing.total_ns;

/** `~` marks an estimate from a sample of launches. @param {Timing} timing */
export const total = (timing) => (timing.estimated_total_ns == null ? "" : "~") + time(weight(timing));

/** The calls that `weight` is the time of. @param {Timing} timing */
export const allCalls = (timing) => timing.estimated_calls ?? timing.calls;

/** @param {Timing} timing */
export const callCount = (timing) => (timing.estimated_calls == null ? "" : "~") + whole(allCalls(timing));

/** Long launches are timed more often than short ones, so a sample's own mean is too high. @param {Timing} timing */
export const mean = (timing) =>
  (timing.estimated_total_ns == null ? timing.mean_ns : timing.estimated_total_ns / allCalls(timing));

/** @param {Site | null} site */
export function place(site) {
  if (!site) return "–";
  if (site.file && site.line) return `${site.function} (${site.file.split("/").pop()}:${site.line})`;
  return site.address && site.address !== site.function ? `${site.function} (${site.address})` : site.function;
}

/** `256×4`, without trailing ones. @param {number[] | null} sizes */
export const dimensions = (sizes) => sizes?.join("×").replace(/(×1)+$/, "") ?? "–";
