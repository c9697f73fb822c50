//! The files and options of rocprof, rocprofv3 and Omniperf.

use crate::{assert_error, catalogue, job, seeded};
use proptest::prelude::*;
use wavemeter_metrics::catalogue::Precedence;
use wavemeter_metrics::input::{InputFile, parse_definitions, read_definitions};
use wavemeter_metrics::{Catalogue, Column, Evaluator, Value, plan};

const INPUT: &str = "# what to count\n<metric name=SQ:4,TCC[1]:17,\n  GRBM_COUNT\n></metric>\n\
                     <metric\n  # which launches\n  range=\"1:4\" gpu_index=0,2 kernel='k1,k2'/>\n";
const METRICS: &str = r#"
<gfx9_expr>
  <metric name="Hits" expr=sum(TCC_HIT,32) descr="All > none"></metric>
  <metric name="Two" expr=max(TCC_HIT,2)></metric>
</gfx9_expr>
<gfx90a_expr base="gfx9_expr">
  <metric name=Mine block=TCC event=17></metric>
</gfx90a_expr>
<gfx90a base="gfx90a_expr"></gfx90a>
<global>
  # A counter is its total, so this divides sums.
  <metric name="PerHit" expr="SQ_WAVES / TCC_HIT"></metric>
  <metric name="Hits" expr=0></metric>
</global>"#;

fn parse(text: &str) -> Result<InputFile, wavemeter_metrics::Error> {
    InputFile::parse("in", text.as_bytes())
}

fn with_definitions(arch: &str, text: &str) -> Catalogue {
    let mut catalogue = catalogue(arch);
    let counters = parse_definitions("mine", text.as_bytes()).unwrap();
    catalogue.extend(&counters, Precedence::Replace);
    catalogue
}

/// On a device of two dies, where the samples of each counter are 1, 2, 3 and so on.
fn value(catalogue: &Catalogue, name: &str) -> Value {
    let selection = plan(&[job(name)], std::slice::from_ref(catalogue))
        .unwrap()
        .selection;
    let column = |(name, instances): (&str, u32)| Column {
        name: name.into(),
        instances,
        samples_per_instance: 2,
    };
    let columns = [("SQ_WAVES", 1), ("TCC_HIT", 3)].map(column);
    let mut evaluator = Evaluator::new(&selection);
    let layout = evaluator.layout((0, 0), catalogue.arch(), &[("num_xcc".into(), 2)], columns);
    evaluator.evaluate(layout, &0, &[1, 2, 1, 2, 3, 4, 5, 6], None)[0].1
}

#[test]
fn xml_input_means_what_the_text_does() {
    let planned = |text| plan(&parse(text).unwrap().jobs, &[catalogue("gfx90a")]).unwrap();
    let text = "pmc: SQ:4 TCC[1]:17 GRBM_COUNT\nrange: 1:4\ngpu: 0 2\nkernel: k1 k2";
    assert_eq!(planned(INPUT), planned(text));
    assert_eq!(planned(INPUT).passes[0].targets[0].groups[0].len(), 3);
    let generated = "<?xml version='1.0'?><!-- a -->\n<metric range=\"\" kernel= gpu_index=\"\"></metric>\n\
                     <metric name=SQ_WAVES ></metric>";
    assert_eq!(planned(generated), planned("pmc: SQ_WAVES"));
    for (text, message) in [
        (
            "<metric\nname=A kernal=k>",
            "in:1: unknown attribute `kernal`. Did you mean kernel?",
        ),
        (
            "<metric name=A>\nB",
            "in:2: expected a tag such as `<metric`, not `B`",
        ),
        ("<metric name=\"A>", "in:1: the closing `\"` is missing"),
        (
            "<metric name=A B>",
            "in:1: expected `NAME=VALUE` or `>`, not `B>`",
        ),
        (METRICS, "give it to -m"),
    ] {
        assert_error(parse(text), message);
    }
}

#[test]
fn xml_metrics_follow_their_bases_and_work_on_totals() {
    let mine = with_definitions("gfx90a", METRICS);
    assert_eq!(value(&mine, "Hits"), Value::Real(21.0));
    assert_eq!(value(&mine, "Two"), Value::Real(7.0));
    assert_eq!(value(&mine, "PerHit"), Value::Real(3.0 / 21.0));
    assert_eq!(mine.lookup("Hits").unwrap().description, "All > none");
    let source = |name| mine.resolve(name).unwrap().inputs.pop_first().unwrap().1;
    assert_eq!(source("Mine"), source("TCC_HIT"));
    assert_eq!(
        value(&with_definitions("gfx942", METRICS), "Hits"),
        Value::Real(0.0)
    );
    assert_error(
        parse_definitions("m", b"<metric name=A expr=1+>"),
        "m:1: `1+`: expected",
    );
}

#[test]
fn xml_metrics_may_include_files_but_not_for_ever() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        let path = folder.path().join("mine.xml");
        std::fs::write(&path, format!("{text}\n<metric name=A expr=1></metric>")).unwrap();
        read_definitions(&path).map(|counters| counters.len())
    };
    std::fs::write(folder.path().join("more.xml"), "<metric name=B expr=2/>").unwrap();
    assert_eq!(read("#include \"more.xml\""), Ok(2));
    assert_eq!(read("#include \"gfx_metrics.xml\""), Ok(1));
    assert_error(read("#include \"gone.xml\""), "mine.xml:1: cannot read");
    assert_error(
        read("#include \"mine.xml\""),
        "more than 8 files are included",
    );
}

#[test]
fn omniperf_may_number_a_counter_or_define_nothing() {
    let yaml = "rocprofiler-sdk:\n  counters:\n  - name: TCC_HIT[21]\n    definitions:\n    \
                - architectures: [gfx942]\n      \
                expression: select(TCC_HIT,[DIMENSION_XCC=[1], DIMENSION_INSTANCE=[2]])";
    assert_eq!(
        value(&with_definitions("gfx942", yaml), "TCC_HIT[21]"),
        Value::Real(6.0)
    );
    for empty in [
        "",
        "# none\n",
        "{}",
        "rocprofiler-sdk:",
        "rocprofiler-sdk: {counters: []}",
    ] {
        assert!(
            parse_definitions("e", empty.as_bytes()).unwrap().is_empty(),
            "{empty}"
        );
    }
}

#[test]
fn lines_and_keys_that_say_nothing_new_are_harmless() {
    let text = "pmc: A\ngpu: 0\nkernel: k";
    for more in [
        "kernels:",
        "gpu: 0",
        "kernel : k",
        "range:",
        "// note",
        "pmc:",
    ] {
        assert_eq!(parse(&format!("{text}\n{more}")), parse(text), "{more}");
    }
    let yaml = "jobs:\n- pmc: [A]";
    assert_eq!(
        parse(&format!("{yaml}\nremarks: x")).unwrap().notes.len(),
        1
    );
    assert_error(
        parse(&format!("{yaml}\npmc: [B]")),
        "in:3: `pmc` belongs in a job",
    );
    for more in [
        "pmc: [A]",
        "advanced_thread_trace: false",
        "new_trace: false",
        "name: x",
        "pmc_groups:",
    ] {
        assert_eq!(parse(&format!("{yaml}\n  {more}")), parse(yaml), "{more}");
    }
}

#[test]
fn a_job_key_is_a_flag_a_notice_or_a_refusal() {
    let job =
        "- {hip_trace: true, log_level: info, collection_period: ['0:1:1', '2:1:0'], stats: on}\n";
    let file = parse(&format!("jobs:\n{job}{job}")).unwrap();
    let flags = [
        "--api-trace",
        "--files=calls",
        "--collection-period=0:1:1",
        "--collection-period=2:1:0",
        "--files=stats",
    ];
    assert_eq!(file.flags, flags);
    assert_eq!(
        file.notes,
        ["in:2: `log_level` has no effect in wavemeter."]
    );
    assert_eq!(parse("hip: hipMalloc").unwrap().flags[0], "--api-trace");
    let formats = parse("jobs: [{output_format: [csv, otf2]}]").unwrap();
    assert_eq!(
        (formats.output_formats, formats.notes.len()),
        (vec!["csv".into()], 1)
    );
    for (setting, message) in [
        (
            "advanced_thread_trace: true",
            "in:1: `advanced_thread_trace` asks for thread trace",
        ),
        ("output_format: [OTF2]", "The nearest is -f pftrace"),
        ("hip_trace: maybe", "`maybe` is neither true nor false"),
        ("hip_trce: true", "Did you mean hip_trace?"),
    ] {
        assert_error(parse(&format!("jobs: [{{{setting}}}]")), message);
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn damaged_xml_is_read_or_refused_by_name(
        text in prop::sample::select(vec![INPUT, METRICS]),
        damage in prop::collection::vec((0..500usize, any::<u8>()), 1..4),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (at, byte) in damage {
            bytes[at % text.len()] = byte;
        }
        for error in [InputFile::parse("in", &bytes).err(), parse_definitions("in", &bytes).err()].into_iter().flatten() {
            prop_assert!(error.to_string().starts_with("in"), "{error}");
        }
    }
}
