//! Under sampling, each figure is exact or marked, and an error is as wide as the evidence asks.

use crate::script::{MS, Script, at};
use crate::slices::sliced;
use crate::{Made, assert_has, json, succeed};
use serde_json::{Value, json};
use wavemeter_recording::{Call, Edge, Fact, HostTime, Kind, Traits};

const WRITE: &str = "clEnqueueWriteBuffer";

/// A program that waits for each command: a launch of 10 µs with `clFinish`, or a blocking write.
struct Program {
    one: Script,
    now: u64,
}

impl Program {
    fn new(made: &Made) -> Self {
        let mut one = made.script(0, None);
        one.writer.recorder.note(Fact::Edges);
        one.detail.period = 10;
        Self { one, now: 0 }
    }

    fn wait(&mut self, bytes: Option<u64>, us: u64) {
        let (writer, name) = (&self.one.writer, bytes.map_or("clFinish", |_| WRITE));
        let mut call = Call {
            function: self.one.function(name),
            thread: 1,
            start: HostTime(at(self.now)),
            end: HostTime(at(self.now + us)),
            ..Call::default()
        };
        if bytes.is_some() {
            (call.detail.traits, call.detail.queue) = (Traits::BLOCKING, writer.queue);
        }
        let edges = Vec::from_iter(bytes.is_none().then_some(Edge::Queue(writer.queue)));
        writer.recorder.call(&call, &edges);
        self.now += us;
    }

    /// The last one's wait takes `last_us`.
    fn timed(&mut self, bytes: Option<u64>, last_us: u64) {
        self.one.detail.site = self.one.site(1);
        for us in [20; 9].into_iter().chain([last_us]) {
            let times = [self.now, self.now, self.now + 10];
            match bytes {
                None => self.one.kernel("k", times),
                Some(bytes) => self.one.copy(bytes, times),
            }
            self.wait(bytes, us);
        }
    }

    /// The same for 90 that are only counted.
    fn counted(&mut self, bytes: Option<u64>, last_us: u64) {
        self.one.detail.site = Default::default();
        let shape = match bytes {
            None => self.one.shape(Kind::KERNEL, "k"),
            Some(_) => self.one.shape(Kind::WRITE_BUFFER, ""),
        };
        let recorder = &self.one.writer.recorder;
        recorder.untimed_tally(&shape, bytes).unwrap().add(90);
        let skip = recorder.skip(1, HostTime(at(self.now)));
        for _ in 0..90 {
            self.now += 20;
            skip.extend(HostTime(at(self.now)), 20_000, 1, true);
        }
        self.wait(bytes, last_us);
    }
}

/// 20 rounds of 100 launches and 100 writes. `more` follows them.
fn steady(bytes: u64, more: impl FnOnce(&mut Program)) -> Made {
    let made = Made::plain();
    let mut program = Program::new(&made);
    for bytes in [None, Some(bytes)].repeat(20) {
        program.timed(bytes, 20);
        program.counted(bytes, 20);
    }
    more(&mut program);
    made
}

/// Of the kernel and of the writes.
fn errors_ms(made: &Made) -> [u64; 2] {
    let report = json(made.path());
    let error = |list| report[list][0]["estimated_error_ns"].as_u64().unwrap();
    ["kernels", "copies"].map(|list| error(list) / 1_000_000)
}

#[test]
fn counted_copies_have_exact_bytes_and_the_bandwidth_of_the_timed_ones() {
    let made = steady(4, |_| {});
    let copies = &json(made.path())["copies"][0];
    let keys = ["calls", "bytes", "calls_of_unknown_size"];
    assert_eq!(keys.map(|key| &copies[key]), [2000, 8000, 0]);
    assert_eq!(copies["bytes_per_second"], 400_000.0);
    let half = &sliced(made.path(), "--to 40300us")["copies"][0];
    assert_eq!([&half["bytes"], &half["estimated_bytes"]], [400, 4000]);
    let summary = succeed(&["report", made.path(), "--to", "40300us"]).stdout;
    assert_has(summary, "~3.91 KiB");
}

#[test]
fn a_kernels_sites_sizes_and_devices_say_that_they_were_sampled() {
    let kernel = &json(steady(4, |_| {}).path())["kernels"][0];
    let of = |list: &str, keys: [&str; 3]| json!(keys.map(|key| &kernel[list][0][key]));
    let sites = of("sites", ["calls", "total_ns", "is_lower_bound"]);
    assert_eq!(sites, json!([200, 2_000_000, true]));
    let sizes = of("configurations", ["launches", "total_ns", "estimated"]);
    assert_eq!(sizes, json!([2000, 20_000_000, true]));
    let devices = of("devices", ["calls", "total_ns", "estimated_total_ns"]);
    assert_eq!(devices, json!([2000, 2_000_000, 20_000_000]));
}

#[test]
fn csv_statistics_include_the_counted_commands_and_say_how_many() {
    let made = steady(4, |_| {});
    for (flags, cells) in [
        (&[][..], ",2000,20000000,"),
        (&["--to", "40300us"], ",1000,10000000,"),
    ] {
        let folder = format!("{}/csv{}", made.path(), flags.len());
        succeed(&[&["report", made.path(), "-f", "csv", "-o", &folder], flags].concat());
        let files = std::fs::read_dir(&folder).unwrap();
        let paths = Vec::from_iter(files.map(|it| it.unwrap().path().display().to_string()));
        for kind in ["kernel_stats.csv", "memory_copy_stats.csv"] {
            let path = paths.iter().find(|it| it.ends_with(kind)).unwrap();
            let text = std::fs::read_to_string(path).unwrap();
            assert_has(&text, "\"StdDev\",\"Estimated_Calls\"\n");
            assert_has(&text, cells);
            assert_has(
                &text,
                if flags.is_empty() {
                    ",1800\n"
                } else {
                    ",900\n"
                },
            );
        }
    }
}

#[test]
fn a_diff_marks_estimated_totals() {
    let (old, new) = (steady(4, |_| {}), steady(8, |_| {}));
    assert_has(
        succeed(&["diff", old.path(), new.path()]).stdout,
        "~20.0 ms",
    );
    let printed = succeed(&["diff", old.path(), new.path(), "-f", "json"]).stdout;
    let totals = &serde_json::from_str::<Value>(&printed).unwrap()["totals"];
    assert_eq!(totals["kernel_ns"]["estimated"], true);
    assert_eq!(totals["copied_bytes"]["new"], 16_000.0);
    assert_eq!(totals["copied_bytes"]["estimated"], Value::Null);
}

#[test]
fn a_long_wait_widens_only_the_rows_that_could_have_caused_it() {
    assert_eq!(errors_ms(&steady(4, |_| {})), [0, 0]);
    let (small, large) = (4, 1 << 20);
    for (bytes, waits_for, expected) in [
        (small, None, [100, 0]),
        (large, None, [100, 0]),
        (small, Some(small), [0, 0]),
        (large, Some(large), [0, 100]),
    ] {
        let made = steady(bytes, |it| it.counted(waits_for, 100 * MS));
        let errors = errors_ms(&made).map(|ms| (ms + 5) / 10 * 10);
        assert_eq!(errors, expected, "{bytes}, {waits_for:?}");
    }
}

#[test]
fn one_slow_launch_among_the_first_does_not_speak_for_a_whole_burst() {
    let made = Made::plain();
    let mut program = Program::new(&made);
    program.one.detail.period = 0;
    program.one.kernel("k", [0, 0, 4 * MS]);
    program.now = 4 * MS;
    (0..200).for_each(|_| program.timed(None, 20));
    program.one.detail.period = 128;
    (0..6).for_each(|_| program.timed(None, 20));
    (0..90).for_each(|_| program.counted(None, 20));
    // Bursts of 64 differ by 11 µs, and launches by 88 µs. There are 8,100 untimed ones.
    let kernel = &json(made.path())["kernels"][0];
    let (total, error) = (&kernel["estimated_total_ns"], &kernel["estimated_error_ns"]);
    assert_eq!(&kernel["configurations"][0]["total_ns"], total);
    assert!(
        (150..250).contains(&(error.as_u64().unwrap() / 1_000_000)),
        "{error}"
    );
}

#[test]
fn long_waits_that_timed_launches_show_as_often_are_explained() {
    let disturbed = |timed_us, rare_us| {
        errors_ms(&steady(4, |it| {
            for _ in 0..4 {
                it.timed(None, timed_us);
                (0..9).for_each(|_| it.counted(None, 5 * MS));
            }
            it.counted(None, rare_us);
        }))[0]
    };
    assert_eq!(disturbed(5 * MS, 20), 0);
    assert!((175..185).contains(&disturbed(20, 20)));
    assert!((100..105).contains(&disturbed(5 * MS, 100 * MS)));
}
