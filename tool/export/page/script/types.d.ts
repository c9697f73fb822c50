// What tool/export/src/html writes into the page. `Report` is the part of `--format json` that is shown.

interface Site { function: string; file: string | null; line: number | null; address?: string }

interface Timing {
  calls: number;
  estimated_calls?: number;
  total_ns: number;
  estimated_total_ns?: number;
  mean_ns: number | null;
  min_ns: number | null;
  p50_ns: number | null;
  p95_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
}

interface Rate { per_second: number; peak_per_second: number | null; estimated: boolean }

interface Bound {
  verdict: string;
  memory_share: number | null;
  compute_share: number | null;
  bandwidth: Rate | null;
  arithmetic: Rate | null;
  intensity: number | null;
  peak_source: string;
  device: number | null;
}

interface Configuration {
  launches: number;
  grid: number[] | null;
  workgroup: number[] | null;
  resources: { vgprs: number; sgprs: number; lds_bytes: number; scratch_bytes: number } | null;
  occupancy: { percent: number; limited_by: string } | null;
}

interface Variant extends Timing { device: number | null; program: string | null; bound?: Bound }

interface Kernel extends Timing {
  name: string;
  label?: string;
  counters: Record<string, number | null>;
  counted_launches: Record<string, number>;
  configurations: Configuration[];
  variants: Variant[];
  sites: (Site & { calls: number; total_ns: number })[];
  imbalance: { slowest_rank: number; percent: number } | null;
  bound?: Bound;
  /** Launches in bins of equal ratio, from `min_ns` to `max_ns`. */
  histogram: number[];
}

interface Operation extends Timing {
  kind: string;
  bytes: number | null;
  calls_of_unknown_size: number;
  bytes_per_second: number | null;
  site: Site | null;
}

interface Finding {
  code: string;
  subject: string;
  gain_ns: number;
  site: Site | null;
  message: string;
  remedy: string;
  fault: boolean;
  span: [number, number] | null;
}

interface MemorySite {
  site: Site | null;
  allocations: number;
  bytes: number;
  peak_bytes: number;
  live_at_exit_bytes: number | null;
}

interface Rank { rank: number; host: string; kernel_calls: number; kernel_ns: number; copy_ns: number }

/** A list, and how many items it had before it was cut to size. */
interface Cut<T> { items: T[]; of: number }

interface Report {
  version: string;
  run: {
    path: string;
    command: string[];
    passes: number;
    exit: { code?: number; signal?: number } | null;
    wall_ns: number | null;
    slice: string | null;
  };
  simulated: boolean;
  ledger: Record<string, number>;
  written_over: boolean;
  time: { wall_ns: number; device_busy_ns: number; paused_ns: number; estimated: boolean } | null;
  /** The key, the description and the time of each cause. */
  idle: [string, string, number][] | null;
  totals: { launches: number; launches_estimated: boolean; kernel_ns: number; copied_bytes: number; processes: number };
  memory: { incomplete: string | null; peak_bytes: number | null; live_at_exit_bytes: number | null } | null;
  imbalance: { slowest_rank: number; percent: number } | null;
  warnings: Cut<string>;
  findings: Cut<Finding>;
  kernels: Cut<Kernel>;
  counters: Cut<{ name: string; unit: string; derived: boolean }>;
  devices: Cut<{ name: string; busy_ns: number | null }>;
  copies: Cut<Operation>;
  calls: Cut<{ name: string; calls: number; total_ns: number; errors: number }>;
  ranges: Cut<Timing & { name: string; commands: number; device_ns: number }>;
  memory_sites: Cut<MemorySite>;
  ranks: Cut<Rank>;
  timeline: Timeline;
}

/** Times are nanoseconds from the program's start. */
interface Timeline {
  span: [number, number];
  /** Records shorter than this were merged with their neighbours; 0 if none was. */
  resolution: number;
  records: number;
  /** The text and the colour of each name. */
  names: Cut<[string, string]>;
  tracks: Track[];
  tracks_left_out: number;
}

interface Track {
  process: string;
  title: string;
  kind: "slices" | "level" | "counter";
  unit: string;
  /** Six numbers for each `Item`, in its order. The start counts from the one before. */
  data: number[];
}

interface Item {
  start: number;
  end: number;
  name: number;
  count: number;
  /** Of slices, their time; of a counter, its mean; of a level, its last value. */
  value: number;
  peak: number;
}

/** A track's place on the canvas. Items of one lane do not overlap, except in the last. */
interface Row { track: Track | null; title: string; top: number; height: number; lanes: Item[][]; peak: number }

interface View { from: number; to: number; highlight: string | null }

interface Column<T> {
  title: string;
  cell(row: T): Child;
  /** What the column sorts by. */
  key?(row: T): number | string | null | undefined;
  /** `left` aligns it; `minor` hides it in a narrow window. */
  style?: string;
}

type Child = Node | string | null | undefined | false;
