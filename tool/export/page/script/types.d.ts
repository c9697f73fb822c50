// What tool/export/src/html writes into the page, and the script's own types.

/** A number as the terminal shows it: exact, marked as an estimate or a bound, or unknown for a cause. */
type Figure = number | null | undefined | { value: number | null; mark?: string; error_percent?: number; cause?: string };

/**
 * A list, and how many items it had before it was cut to size. `rest` is how many of a table's top rows by each
 * column were kept, and the share of the whole that the missing rows have.
 */
interface Cut<T> { items: T[]; of: number; rest?: [number, number] }

/** Nanoseconds from the program's start. */
type Interval = [from: number, to: number];

interface Site { function: string; file: string | null; line: number | null; address?: string; callers?: Site[] }

interface Timing { count: Figure; total: Figure; mean: Figure }

interface Rate { per_second: number; peak_per_second: number | null; estimated: boolean }

interface Bound {
  verdict: string;
  memory_share: number | null;
  memory_unit: string | null;
  compute_share: number | null;
  compute_unit: string | null;
  bandwidth: Rate | null;
  arithmetic: Rate | null;
  intensity: number | null;
  peak_source: string;
  device: number | null;
}

interface Configuration {
  launches: number;
  total_ns: number;
  grid: number[] | null;
  workgroup: number[] | null;
  resources: { vgprs: number; sgprs: number; lds_bytes: number; scratch_bytes: number } | null;
  occupancy: { percent: number; limited_by: string } | null;
}

interface Variant extends Timing { device: number | null; program: string | null; bound: Bound | null }

interface Kernel extends Timing {
  /** Its position in the JSON report. */
  id: number;
  name: string;
  label: string;
  calls: number;
  timed_calls: number;
  /** The least, p50, p95, p99 and the most. */
  quantiles: (number | null)[];
  /** Launches in bins of equal ratio, from the least to the most. */
  histogram: number[];
  critical: Figure;
  imbalance: { slowest_rank: number; percent: number; excess: Figure } | null;
  bound: Bound | null;
  counters: Record<string, number | null>;
  counted_launches: Record<string, number>;
  differs_between_passes: boolean;
  configurations: Configuration[];
  /** It has no items if there is only one. */
  variants: Cut<Variant>;
  programs: number;
  sites: { site: Site; count: Figure; total: Figure }[];
  functions: { name: string; share: number }[];
}

interface Counter { name: string; unit: string; derived: boolean; split: boolean; meaning: string | null; formula: string | null }

interface Copies { site: Site | null; count: Figure; total: Figure; bytes: Figure; bytes_per_second: number | null }

interface Operation extends Copies { kind: string; mean: Figure; sites: Cut<Copies> }

interface Finding {
  code: string;
  subject: string;
  message: string;
  remedy: string;
  fault: boolean;
  gain: Figure;
  sites: { site: Site; gain: Figure }[];
  span: Interval | null;
  kernel: number | null;
  rank: number | null;
}

interface FailedCalls {
  name: string;
  error: string;
  note: string | null;
  probe: boolean;
  retried: boolean;
  count: number;
  site: Site | null;
  span: Interval;
}

interface Rank {
  rank: number;
  host: string;
  count: number;
  kernels: Figure;
  copies: Figure;
  /** The kernel in which it exceeds the mean rank by most, and by how much. */
  excess: [number, Figure] | null;
}

/** For each rank, a character for each step of time: `0` to `9` for how much it computed, or `?`. */
interface Heat { ranks: number[]; rows: string[] }

interface Flame {
  names: Cut<string>;
  /** The parent and the name of each node after the root. */
  nodes: number[];
  states: string[];
  /** Five numbers each: a node, a state, and in microseconds a start, a length and the time that it stands for. */
  all: number[];
  idle: number[];
  resolution: number;
}

interface Run {
  path: string;
  command: string[];
  passes: number;
  exit: { code?: number; signal?: number } | null;
  wall_ns: number | null;
  slice: string | null;
}

interface Time {
  wall_ns: number;
  watched_ns: number;
  is_only_kept: boolean;
  devices: number;
  busy: Figure;
  rest: Figure;
  parts: { key: string; label: string; is_idle: boolean; ns: Figure }[] | null;
  communication: { total_ns: number; waiting_ns: number | null } | null;
}

interface Profile {
  version: string;
  run: Run;
  simulated: boolean;
  ledger: Record<string, number>;
  time: Time | null;
  totals: { launches: Figure; in_kernels: Figure; copied: Figure; processes: number };
  imbalance: { slowest_rank: number; percent: number } | null;
  rules_skipped: { code: string; cause: string }[];
  warnings: Cut<string>;
  programs: Cut<{ program: string; site: Site | null; options: string }>;
  device_names: string[];
  devices: Cut<string>;
  findings: Cut<Finding>;
  failed_calls: Cut<FailedCalls>;
  host_functions: Cut<{ site: Site; doing: string; part: string; time: Figure }>;
  counters: Cut<Counter>;
  kernels: Cut<Kernel>;
  copies: Cut<Operation>;
  other_commands: Cut<Operation>;
  calls: Cut<Timing & { name: string; errors: number }>;
  ranges: Cut<{ name: string; count: Figure; total: Figure; commands: Figure; on_device: Figure }>;
  marks: Cut<{ name: string; count: number }>;
  memory: {
    incomplete: string | null;
    peak: Figure;
    left: number | null;
    sites: Cut<{ site: Site | null; count: Figure; bytes: Figure; peak: Figure; left: number | null }>;
  } | null;
  ranks: Cut<Rank>;
  heat: Heat | null;
  flame: Flame | null;
  timeline: Timeline;
}

interface Change { old: number; new: number; change_percent: number | null; noise_percent: number | null; significant: boolean }

interface KernelChange {
  name: string;
  label: string;
  old_calls: number;
  new_calls: number;
  verdict: string;
  time: Change | null;
  statistic: string;
  counters: Record<string, Change>;
}

/** `diff` is that of `diff --format json`. */
interface Comparison {
  version: string;
  diff: {
    old_runs: number;
    new_runs: number;
    verdict: string;
    exits: unknown[] | null;
    other_window: boolean;
    time: { wall_ns: Change | null; device_busy_ns: Change | null; idle_ns: Record<string, Change> };
    totals: { device_ns: Change; kernel_ns: Change; launches: Change | null };
    copies: { kind: string; calls: Change | null; bytes: Change | null; total_ns: Change }[];
    memory: { peak_bytes: Change | null; live_at_exit_bytes: Change | null };
    findings: { code: string; subject: string; old_gain_ns: number | null; new_gain_ns: number | null }[];
    regressions: string[];
    unknown: string[];
    warnings: string[];
  };
  kernels: Cut<KernelChange>;
  host_functions: Cut<{ function: string; activity: string; idle_ns: Change }>;
  sides: { run: Run; simulated: boolean; time: Time | null }[];
  timeline: Timeline;
}

interface Timeline {
  span: Interval;
  /** Records shorter than this were merged with their neighbours; 0 if none was. */
  resolution: number;
  records: number;
  records_left_out: number;
  processes_left_out: number;
  /** The text and the colour of each name, and its kernel's id. */
  names: Cut<[string, string, number?]>;
  sites: Cut<Site>;
  texts: Cut<string>;
  processes: { title: string; rank: number | null; pid: number; end: number }[];
  devices: Device[];
  /** The start, length, name, count, time and device of each part of the critical path. */
  critical: number[][];
  tracks: Track[];
}

interface Device {
  id: number;
  title: string;
  /** The start of the first, and then each one's length and count, and pairs of a kind of time and its amount. */
  periods: number[][];
  incomplete: [coverage: string, from: number, to: number][];
}

interface Track {
  process: number;
  title: string;
  kind: "queue" | "calls" | "ranges" | "level" | "counter";
  unit: string;
  id: number | null;
  device: number | null;
  in_order: boolean;
  /** For each item: its start after the one before, length, name, count, value and peak. */
  data: number[];
  /**
   * For each item, without trailing zeros: its site, sizes, bytes and note, each plus one; its id; its call's track in
   * the process plus one, lead and length; and then pairs of what it waited for and how.
   */
  records: number[][];
}

/** What a slice is called, and its colour. */
interface Label { text: string; colour: string; kernel?: number }

/** Something on the timeline. */
interface Item {
  row: Row;
  /** Its position among its row's items, and its lane there. */
  at: number;
  lane: number;
  start: number;
  end: number;
  label: Label;
  count: number;
  /** Of merged slices, their time; of a counter, its mean; of a level, its last value. */
  value: number;
  peak: number;
  /** Of a device's period: each kind of time, and its amount. */
  parts?: [kind: number, ns: number][];
  site?: Site;
  sizes?: string;
  bytes?: number;
  note?: string;
  id?: number;
  /** Pairs of an id and 1 or, if the wait is implicit, 2; or of a queue and 3. */
  edges?: number[];
  /** Of a command, the call that made it. */
  call?: Item;
  /** Of a part of the critical path. */
  device?: number;
}

/** Items in order of their starts. `reach` has the latest end up to each. */
interface Lane { items: Item[]; reach: number[] }

interface Row {
  /** Its name in the address. */
  key: string;
  kind: Track["kind"] | "device" | "critical" | "heading";
  title: string;
  track?: Track;
  device?: Device;
  process?: number;
  items: Item[];
  lanes: Lane[];
  peak: number;
  /** These are set by `arrange`. A pinned row does not scroll. */
  top: number;
  height: number;
  pinned: boolean;
}

/** `first` came before `then`, which needed it. */
interface Edge { first: Item; then: Item; reason: "call" | "order" | "event" | "implicit" | "queue" }

/** What a link from elsewhere on the page asks the timeline to show. */
interface Subject {
  title: string;
  /** The address of where the link came from. */
  back: Record<string, string>;
  picks?(item: Item): boolean;
  /** The interval to mark, and the one to show. */
  mark?: Interval;
  view?: Interval;
  item?: Item;
  row?: Row;
  remark?: string;
}

/** All that one picture of the timeline depends on. */
interface Scene {
  from: number;
  to: number;
  rows: Row[];
  scroll: number;
  picks?(item: Item): boolean;
  mark?: Interval;
  selected?: Item;
  edges: Edge[];
}

interface Column<T> {
  title: string;
  cell(row: T): Child;
  /** What the column sorts by. */
  key?(row: T): number | string | null | undefined;
  /** `left` aligns it; `picture` is hidden in a narrow window, since it only repeats a number. */
  style?: string;
}

interface TableOptions<T> {
  /** With a name, its order, search and open rows are in the address. */
  name?: string;
  page?: number;
  search?: (row: T) => string;
  detail?: (row: T) => Node;
  /** What the address calls a row, if not its position. */
  id?: (row: T) => number;
}

type Child = Node | string | null | undefined | false;

type Pen = CanvasRenderingContext2D;
