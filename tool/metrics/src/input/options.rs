//! Every option of rocprof, rocprofv2 and rocprofv3, and what it means to `wavemeter run`. A job's
//! keys are the same options, with underscores.
//!
//! An option is ignored only if that changes no number. Those for counters, filters and output
//! files are ours under the same names, and are not listed.

use crate::error::Error;

/// What may follow an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    /// Nothing, or a word such as `true` or `off`.
    Switch,
    One,
    Many,
}

/// What an option comes to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Our flags that stand for it, each with its value attached.
    pub flags: Vec<String>,
    pub notice: Option<String>,
    /// What to give `wavemeter` in place of `run`.
    pub command: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Treatment {
    /// Every run does that.
    Always,
    /// We have a flag of the option's first name.
    Same,
    /// Our flags. One that ends in `=` takes the option's values.
    Flag(&'static str),
    /// Our flags, and what they leave out.
    Partly(&'static str, &'static str),
    Command(&'static str),
    /// With a hint, if we have one.
    Ignored(&'static str),
    /// The feature that we lack, and the nearest that we have.
    Lacking(&'static str, &'static str),
}

use {Takes::*, Treatment::*};

/// The hidden flag that tells `--layout rocprofv3` which files that tool would have written.
pub const FILES: &str = "--files=";
const EVERYTHING: &str = "--api-trace --files=kernels,copies,markers,calls,allocations";
const THREAD_TRACE: Treatment = Lacking("thread trace", "--pmc speed-of-light");
const PC_SAMPLING: Treatment = Lacking("PC sampling", "--pmc speed-of-light");
const ATTACHING: Treatment = Lacking(
    "attaching to a running program",
    "to start it under `wavemeter run --delay TIME`",
);
const OVER_TIME: &str = "--pmc NAMES --pmc-interval TIME";

/// `NAME=VALUE` is the option with that value, and comes before the option itself.
#[rustfmt::skip]
const OPTIONS: &[(&str, Takes, Treatment)] = &[
    // What is recorded.
    ("--kernel-trace", Switch, Flag("--files=kernels")),
    ("--memory-copy-trace", Switch, Flag("--files=copies")),
    ("--hip-activity", Switch, Flag("--files=kernels,copies")),
    ("--marker-trace --roctx-trace", Switch, Flag("--files=markers")),
    ("--stats", Switch, Flag("--files=stats")),
    ("--summary -S --timestamp --obj-tracking --ctx-wait --cmd-qts", Switch, Always),
    ("--hip-trace --hip-runtime-trace --hip-api", Switch, Flag("--api-trace --files=calls")),
    ("--memory-allocation-trace", Switch, Flag("--api-trace --files=allocations")),
    ("--runtime-trace -r", Switch, Flag(EVERYTHING)),
    ("--sys-trace -s", Switch, Partly(EVERYTHING, "HSA's calls")),
    ("--hip-compiler-trace --hip-graph-trace --hip-event-trace", Switch,
        Ignored("--api-trace records the calls of HIP's runtime.")),
    ("--hsa-trace --hsa-api --hsa-activity --hsa-core-trace --hsa-amd-trace --hsa-image-trace \
      --hsa-finalizer-trace --hsa-finalize-trace", Switch, Ignored("")),
    ("--rccl-trace --rocdecode-trace --rocjpeg-trace --rocshmem-trace --hipfile-trace", Switch,
        Ignored("That library's kernels and copies are recorded, and its own calls are not.")),
    ("--ompt-trace", Many,
        Ignored("OpenMP's own events are not recorded.")),
    ("--scratch-memory-trace", Switch, Ignored("The summary gives each kernel's scratch memory.")),
    ("--kfd-trace --kfd-page-migration-trace --kfd-page-mapping-trace --kfd-queue-trace \
      --kfd-dropped-events-trace --page-migration-trace", Switch, Ignored("")),

    // When, and of which ranks.
    ("--selected-regions", Switch, Same),
    ("--collection-period -P", Many, Same),
    ("--collection-period-unit", One, Same),
    ("--selected-regions-ref-count", Switch, Same),
    ("--trace-start=off", Switch,
        Lacking("roctracer_start", "--selected-regions with roctxProfilerResume, or --delay TIME")),
    ("--trace-start", Switch, Always),
    ("--trace-period -tp", One, Lacking("this form of periods", "-P DELAY:LENGTH:REPEAT")),
    ("--roc-sys", One, Lacking("rocsys", "--delay TIME with --duration TIME")),
    ("--attach --pid -p", One, ATTACHING),
    ("--attach-duration-msec", One, ATTACHING),
    ("--attach-children --attach-sync-output --process-sync", Switch, Ignored("")),
    ("--profile-mpi-ranks", One,
        Lacking("choosing ranks", "`-o NAME_%rank%`, which gives each rank its own files")),
    ("--mpi-world-rank-variable --mpi-world-size-variable", One,
        Lacking("naming MPI's variables", "to copy them into PMI_RANK and PMI_SIZE")),

    // Counters and other hardware features.
    ("--extra-counters", One, Same),
    ("--kernel-names", Many, Lacking("a list of kernels", "--kernel-include-regex")),
    ("--replay-mode", One, Same),
    ("--kernel-replay-beta-enabled --spm-beta-enabled", Switch, Ignored("")),
    ("--parallel-kernels --no-serialization -ns", Switch,
        Lacking("counting each of several kernels that overlap", OVER_TIME)),
    ("--spm", Many, Lacking("the streaming performance monitor", OVER_TIME)),
    ("--spm-sample-interval --spm-sample-interval-unit", One, Ignored("")),
    ("--pc-sampling-beta-enabled", Switch, PC_SAMPLING),
    ("--pc-sampling-method", One, PC_SAMPLING),
    ("--pc-sampling-unit --pc-sampling-interval", One, Ignored("")),
    ("--advanced-thread-trace --att", Switch, THREAD_TRACE),
    ("--att-target-cu --att-simd-select --att-buffer-size --att-shader-engine-mask \
      --att-gpu-index --att-perfcounters --att-perfcounter-ctrl --att-activity --att-parse \
      --att-consecutive-kernels --att-resource-mode", One, Ignored("")),
    ("--att-library-path", Many, Ignored("")),
    ("--att-serialize-all --att-no-intercept --att-no-detail --att-perfcounter-target-only",
        Switch, Ignored("")),

    // Names and output.
    ("--kernel-rename --roctx-rename --kokkos-trace", Switch, Same),
    ("--truncate-kernels -T --basenames", Switch, Same),
    ("--mangled-kernels -M", Switch, Same),
    ("--output-file-name", One, Flag("--output-file=")),
    ("--plugin=file", One, Flag("--output-format=csv")),
    ("--plugin=perfetto --plugin=json", One, Flag("--output-format=pftrace")),
    ("--plugin=cli", One, Always),
    ("--plugin=ctf", One, Lacking("the format ctf", "-f pftrace")),
    ("--plugin=att", One, THREAD_TRACE),
    ("--summary-per-domain -D", Switch, Ignored("The summary has a table for each kind of record.")),
    ("--summary-groups", Many, Ignored("The summary has a table for each kind of record.")),
    ("--summary-output-file", One,
        Ignored("The summary goes to standard error, and `-f table` writes it to a file.")),
    ("--summary-units -u", One, Ignored("Each time in the summary has its unit.")),
    ("--agent-index -A", One, Ignored("The agent_info file tells which device an id means.")),
    ("--output-config --group-by-queue --disable-json-data-flows --verbose", Switch, Ignored("")),
    ("--perfetto-backend --perfetto-buffer-size --perfetto-buffer-fill-policy \
      --perfetto-shmem-size-hint --minimum-output-data --plugin-version", One, Ignored("")),
    ("--flush-rate --flush-interval -fi", One, Ignored("Each record is safe as soon as it is made.")),
    ("--merge-traces", Switch,
        Lacking("merging directories", "to give every rank the same -d, which makes them one run")),

    // The tool itself.
    ("--preload", Many, Same),
    ("--rocm-root", One, Ignored("ROCm's counter definitions are read from $ROCM_PATH.")),
    ("--log-level --sdk-soversion --sdk-version --tool-version --ctx-limit --heartbeat -t",
        One, Ignored("")),
    ("--readlink --realpath --suppress-marker-preload --disable-signal-handlers", Switch, Ignored("")),
    ("--benchmark-mode", One, Lacking("measuring itself", "the summary's estimate of its cost")),
    ("--echo", Switch, Lacking("printing the command", "`wavemeter env`, which prints its variables")),
    ("--list-avail -L --list-metrics --list-basic --list-derived --list-counters", Switch,
        Command("list")),
    ("--doctor", Switch, Command("doctor")),
    ("--version -v", Switch, Command("--version")),
];

fn row(name: &str) -> Option<&'static (&'static str, Takes, Treatment)> {
    let has_it = |names: &str| names.split(' ').any(|known| known == name);
    OPTIONS.iter().find(|(names, ..)| has_it(names))
}

/// The options, each with its dashes.
pub fn names() -> impl Iterator<Item = &'static str> {
    let names = OPTIONS.iter().flat_map(|(names, ..)| names.split(' '));
    names.filter(|name| !name.contains('='))
}

/// `None` if `option` is not one of [`names`].
pub fn takes(option: &str) -> Option<Takes> {
    row(option).map(|&(_, takes, _)| takes)
}

/// The words that rocprofv3 takes for yes and no.
pub fn truth(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Some(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// What `option` with `values` comes to, or `None` if the table does not speak of it. Messages
/// call it `shown`.
pub fn outcome(option: &str, shown: &str, values: &[&str]) -> Option<Result<Outcome, Error>> {
    if option == "-f" || option == "--output-format" {
        return without_otf2(shown, values);
    }
    let with_value = |value: &&str| row(&format!("{option}={}", value.to_lowercase()));
    let special = values.first().and_then(with_value);
    let &(names, takes, treatment) = special.or_else(|| row(option))?;
    let mut outcome = Outcome::default();
    if let (Switch, None, [word, ..]) = (takes, special, values) {
        match truth(word) {
            Some(true) => {}
            Some(false) => return Some(Ok(outcome)),
            None => {
                return Some(Err(Error::new(format!(
                    "`{word}` is neither true nor false"
                ))));
            }
        }
    }
    let with_values = |flag: &str| values.iter().map(|v| format!("{flag}{v}")).collect();
    let first_name = names.split(' ').next().unwrap_or_default();
    match treatment {
        Always => {}
        Same if takes == Switch => outcome.flags.push(first_name.into()),
        Same => outcome.flags = with_values(&format!("{first_name}=")),
        Flag(flag) if flag.ends_with('=') => outcome.flags = with_values(flag),
        Flag(flags) => outcome.flags.extend(flags.split(' ').map(String::from)),
        Partly(flags, missing) => {
            outcome.flags.extend(flags.split(' ').map(String::from));
            let flag = &outcome.flags[0];
            outcome.notice = Some(format!("{shown} is taken as {flag}, without {missing}."));
        }
        Command(command) => outcome.command = Some(command),
        Ignored(hint) => {
            let notice = format!("{shown} has no effect in wavemeter. {hint}");
            outcome.notice = Some(notice.trim_end().into());
        }
        Lacking(feature, nearest) => return Some(Err(lacking(shown, feature, nearest))),
    }
    Some(Ok(outcome))
}

fn lacking(shown: &str, feature: &str, nearest: &str) -> Error {
    Error::new(format!(
        "{shown} asks for {feature}, which wavemeter lacks. The nearest is {nearest}."
    ))
}

/// The one format of rocprofv3's that we lack costs nothing while others are asked for.
fn without_otf2(shown: &str, values: &[&str]) -> Option<Result<Outcome, Error>> {
    let formats = values.iter().flat_map(|value| super::words(value));
    let (otf2, others): (Vec<_>, Vec<_>) = formats.partition(|it| it.eq_ignore_ascii_case("otf2"));
    (!otf2.is_empty()).then(|| match others.is_empty() {
        true => Err(lacking(shown, "the format otf2", "-f pftrace")),
        false => Ok(Outcome {
            flags: vec![format!("--output-format={}", others.join(","))],
            notice: Some("The format otf2 is left out; the nearest is pftrace.".into()),
            command: None,
        }),
    })
}
