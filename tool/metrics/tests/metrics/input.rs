use crate::{assert_error, catalogue, seeded};
use proptest::prelude::*;
use wavemeter_metrics::input::{InputFile, MAX_FILE_SIZE, parse_definitions, parse_iterations};
use wavemeter_metrics::{Mode, plan};
use wavemeter_recording::plan::Filter;

const TEXT: &str = "# waves\npmc : Wavefronts, GRBM_COUNT  \n# pmc: NOT_THIS\npmc: TCC_HIT[3] SQ:0:4 # more\n\n\
                    range: 1 : 4\ngpu: 0, 2\nkernel: tick a.b\n";
const YAML: &str = "jobs:\n  - pmc: [SQ_WAVES, 'TCC_HIT[3]']\n    kernel_include_regex: \"_k$\"\n    \
                    kernel_exclude_regex: ''\n    kernel_iteration_range:\n      - '[1-2]'\n      - 7\n  \
                    - pmc_groups: [[A, B], [C]]\n    pmc_group_interval: 4\n";
const JSON: &str = r#"{"jobs":[
  {"pmc":["SQ_WAVES","TCC_HIT[3]"],"kernel_include_regex":"_k$","kernel_exclude_regex":null,
  "kernel_iteration_range":"[[1 - 2], 7]"},
  {"pmc_groups":[["A","B"],["C"]],"pmc_group_interval":4}]}"#;

fn parse(file: &str, text: &str) -> InputFile {
    InputFile::parse(file, text.as_bytes()).unwrap()
}

/// What an input means, without the lines on which it says so.
fn meaning(input: InputFile) -> Vec<(String, Filter, Mode)> {
    let job = |job: wavemeter_metrics::Job| {
        let sets = job.sets.iter().map(|set| {
            set.iter()
                .map(|r| r.name.as_str())
                .collect::<Vec<_>>()
                .join(" ")
        });
        (sets.collect::<Vec<_>>().join(" | "), job.filter, job.mode)
    };
    input.jobs.into_iter().map(job).collect()
}

#[test]
fn rocprof_text_gives_counters_and_all_three_filters() {
    let filter = Filter {
        include: Some(r"tick|a\.b".into()),
        dispatches: std::iter::once(1..4).collect(),
        gpus: vec![0, 2],
        ..Filter::default()
    };
    let names = "Wavefronts GRBM_COUNT | TCC_HIT[3] SQ:0:4";
    assert_eq!(
        meaning(parse("in.txt", TEXT)),
        [(names.into(), filter, Mode::Replay)]
    );
    let empty = parse("in.txt", "pmc: A\nrange:\ngpu:\nkernel:  # all\n");
    assert_eq!(empty.jobs[0].filter, Filter::default());
}

#[test]
fn a_dispatch_range_counts_from_0_and_excludes_its_end() {
    for (text, range) in [
        ("0:2", 0..2),
        ("3", 3..4),
        ("3:", 3..u64::MAX),
        (":5", 0..5),
    ] {
        assert_eq!(
            parse("in.txt", &format!("range: {text}")).jobs[0]
                .filter
                .dispatches,
            [range]
        );
    }
}

#[test]
fn an_iteration_range_counts_from_1_and_includes_its_end() {
    assert_eq!(
        parse_iterations("[1, 3, [8-12]]").unwrap(),
        [1..2, 3..4, 8..13]
    );
    assert_error(parse_iterations("0-2"), "count from 1");
    assert_error(parse_iterations("5-2"), "ends before it starts");
    assert_error(parse_iterations("1:4"), "`1:4` is not a launch number");
}

#[test]
fn yaml_and_json_jobs_mean_the_same() {
    let filter = Filter {
        include: Some("_k$".into()),
        iterations: vec![1..3, 7..8],
        ..Filter::default()
    };
    let expected = [
        ("SQ_WAVES TCC_HIT[3]".into(), filter, Mode::Replay),
        (
            "A B | C".into(),
            Filter::default(),
            Mode::RotateSets { every: 4 },
        ),
    ];
    assert_eq!(meaning(parse("in.yml", YAML)), expected);
    assert_eq!(meaning(parse("in.json", JSON)), expected);
    assert_eq!(meaning(parse("/dev/stdin", JSON)), expected);
}

#[test]
fn encodings_line_ends_tabs_and_letter_case_change_nothing() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    for (file, text) in [("in.txt", TEXT), ("in.YAML", YAML), ("in.json", JSON)] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let variants: [Vec<u8>; 8] = [
            text.replace("  ", "\t").into(),
            text.replace("    ", "\t").into(),
            marked.clone().into(),
            text.replace('\n', "\r").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            text.replace("\n    ", "\n\t  ")
                .replace("\n  ", "\n\t")
                .replace(": ", ":\t")
                .into(),
            text.replace("pmc", "PMC")
                .replace("jobs", "Jobs")
                .replace("kernel_", "Kernel-")
                .into(),
        ];
        for (index, bytes) in variants.iter().enumerate() {
            assert_eq!(
                meaning(InputFile::parse(file, bytes).unwrap()),
                meaning(parse(file, text)),
                "{file} {index}"
            );
        }
    }
}

#[test]
fn job_files_may_share_settings_and_name_outputs() {
    let input = parse(
        "in.yaml",
        "jobs:\n- &base {pmc: A, kernel_include_regex: k, output_file: one, output_format: [CSV, json]}\n\
         - {<<: *base, pmc: B, output_file: two, kernel_trace: yes, hsa_trace: true, sys_trace: off}\n",
    );
    assert_eq!(input.output_file.as_deref(), Some("one"));
    assert_eq!(input.output_formats[..2], ["csv", "json"]);
    assert_eq!(input.notes.len(), 2);
    assert_eq!(
        input.notes[1],
        "in.yaml:3: `hsa_trace` has no effect in wavemeter."
    );
    let (names, filter, _) = &meaning(input)[1];
    assert_eq!(
        (names.as_str(), filter.include.as_deref()),
        ("B", Some("k"))
    );
}

#[test]
fn what_is_not_understood_is_an_error_with_file_and_line() {
    for (text, message) in [
        (
            "pmc: A\n\npcm: B",
            "in:3: `pcm: B` does not start with `pmc:`",
        ),
        ("pmc: A\nB C", "in:2: `B C` does not start with"),
        ("pmc A", "in:1: `pmc A` does not start with"),
        ("range: 4:4", "in:1: the range `4:4` is empty"),
        ("range: 1-4", "in:1: `1-4` is not a range"),
        ("gpu: first", "in:1: `first` is not a GPU number"),
        (
            "kernel: a\npmc: A\nkernel: b",
            "in:3: `kernel:` is already set on line 1",
        ),
        ("# nothing\n", "in asks for nothing"),
        ("pmc: A\n\0\0\0", "in:2: this is not a text file"),
        (
            "p\0m\0c\0",
            "UTF-16 with no byte order mark; save it as UTF-8",
        ),
        (
            "jobs:\n- pmc: [A]\n  kernel_regex: x",
            "in:3: unknown key `kernel_regex`",
        ),
        (
            "jobs:\n- pcm: [A]",
            "in:2: unknown key `pcm`. Did you mean pmc?",
        ),
        ("jobs:\n- pmc: A\n  PMC: B", "in:3: `pmc` is given twice"),
        (
            "jobs:\n- kernel_include_regex: '('",
            "in:2: `(` is not a regular expression",
        ),
        (
            "jobs:\n- pmc: A\n  pmc_groups: [[B]]",
            "in:3: a job has either",
        ),
        (
            "jobs:\n- pmc_groups: [[B]]\n  pmc_group_interval: 0",
            "in:3: `0` is not a whole number",
        ),
        ("jobs: []", "in:1: the file has no jobs"),
        (
            "jobs: [{pmc: A}]\n---\njobs: [{pmc: B}]",
            "in:3: a second document",
        ),
        (
            "{\"jobs\": [\n{\"pmc\": [\"A\"}]}",
            "in:2: not valid YAML or JSON",
        ),
    ] {
        assert_error(InputFile::parse("in", text.as_bytes()), message);
    }
    assert_error(
        InputFile::parse("in", b"pmc: A\nkernel: caf\xe9"),
        "in:2: the kernel filter is not valid text",
    );
    let definitions = "rocprofiler-sdk:\n  counters:\n  - name: A\n    definitions:\n    \
                       - architectures: [gfx90a]\n      expression: 1+\n";
    assert_error(
        parse_definitions("extra", definitions.as_bytes()),
        "extra:6: expected a number",
    );
}

#[test]
fn size_nesting_and_aliases_are_limited() {
    assert_error(
        InputFile::parse("in", &vec![b'#'; MAX_FILE_SIZE + 1]),
        "larger than 4 MiB",
    );
    assert_error(
        InputFile::parse("in", "pmc: A\n".repeat(5000).as_bytes()),
        "in:4097: more than 4096 counters",
    );
    let deep = format!("jobs: {}{}", "[".repeat(40), "]".repeat(40));
    assert_error(
        InputFile::parse("in", deep.as_bytes()),
        "nesting exceeds 32 levels",
    );
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(20));
    let bomb = format!("jobs:\n- &a0 x\n{}", (0..20).map(level).collect::<String>());
    assert_error(
        InputFile::parse("in", bomb.as_bytes()),
        "exceeds 32 MiB once read",
    );
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(
        text in prop::sample::select(vec![TEXT, YAML, JSON]),
        damage in prop::collection::vec((0..400usize, any::<u8>()), 1..4),
        end in 20..400usize,
    ) {
        let mut bytes = text.as_bytes()[..end.min(text.len())].to_vec();
        for (at, byte) in damage {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        for error in [InputFile::parse("in", &bytes).err(), parse_definitions("in", &bytes).err()].into_iter().flatten() {
            prop_assert!(error.to_string().starts_with("in"), "{error}");
            prop_assert!(!error.to_string().contains(char::is_control));
        }
    }
}

#[test]
fn a_refusal_is_short_however_long_or_deep_the_file() {
    let refusal = |text: String| {
        let input = InputFile::parse("in", text.as_bytes());
        let planned = input.and_then(|input| plan(&input.jobs, &[catalogue("gfx90a")]));
        let message = planned.unwrap_err().to_string();
        assert!(message.len() < 500, "{} bytes", message.len());
        message
    };
    let one_line = r#"<metric name="SQ_WAVES"></metric>"#.repeat(100_000);
    assert!(refusal(one_line).contains("more than 4096 counters"));
    assert!(refusal("<a>".repeat(1_000_000)).contains("nesting exceeds 32 levels"));
    assert!(refusal(format!("pmc: {}", "Q".repeat(400_000))).contains("QQ...QQ"));
    let job = |n| format!("- {{pmc: [SQ_WAVES], kernel_include_regex: k{n}}}\n");
    let jobs = format!("jobs:\n{}", String::from_iter((0..4000).map(job)));
    assert!(refusal(jobs).starts_with("in:66: more than 64 jobs"));
}
