use crate::{assert_error, catalogue, extended, schedule};
use wavemeter_metrics::Catalogue;
use wavemeter_metrics::catalogue::{
    ARCHITECTURES, Basic, Definition, PRESETS, Precedence, Refusal,
};
use wavemeter_metrics::input::parse_definitions;
use wavemeter_perfcounters::blocks::Block;

fn event(catalogue: &Catalogue, name: &str) -> (Block, u32, std::ops::Range<u32>) {
    match catalogue.lookup(name).unwrap().definition {
        Definition::Basic(Basic::Gpu {
            block,
            event,
            instances,
        }) => (block, event, instances),
        other => panic!("{name} is {other:?}"),
    }
}

#[test]
fn each_architecture_has_all_its_basic_counters() {
    let counts = [
        ("gfx900 gfx902", 28),
        ("gfx906", 33),
        ("gfx908", 243),
        ("gfx90a", 261),
        ("gfx940 gfx941 gfx942", 265),
        ("gfx950", 428),
        ("gfx1010 gfx1030 gfx1035", 45),
        ("gfx1100 gfx1103 gfx1151", 40),
        ("gfx1200 gfx1201", 36),
    ];
    for (architectures, count) in counts {
        for catalogue in architectures.split(' ').map(catalogue) {
            let basic = catalogue
                .entries()
                .filter(|(_, e)| matches!(e.definition, Definition::Basic(_)));
            assert_eq!(basic.count(), count, "{}", catalogue.arch());
        }
    }
    assert!(Catalogue::new("gfx90c").is_none());
}

#[test]
fn event_ids_and_instances_follow_the_architecture() {
    assert_eq!(
        event(&catalogue("gfx900"), "TCC_HIT"),
        (Block::Tcc, 20, 0..16)
    );
    assert_eq!(
        event(&catalogue("gfx90a"), "TCC_HIT"),
        (Block::Tcc, 17, 0..32)
    );
    assert_eq!(
        event(&catalogue("gfx950"), "TCC_HIT"),
        (Block::Tcc, 21, 0..16)
    );
    assert_eq!(
        event(&catalogue("gfx90a"), "TCC_HIT[31]"),
        (Block::Tcc, 17, 31..32)
    );
    assert_eq!(
        event(&catalogue("gfx90a"), "tcc:3:0x11"),
        (Block::Tcc, 17, 3..4)
    );
}

#[test]
fn every_name_resolves_unless_it_accumulates() {
    for catalogue in ARCHITECTURES.iter().copied().map(catalogue) {
        for (name, _) in catalogue.entries() {
            let result = catalogue.resolve(name);
            assert!(
                matches!(result, Ok(_) | Err(Refusal::Accumulates(_))),
                "{name}: {result:?}"
            );
        }
    }
}

#[test]
fn every_preset_works_on_every_gpu_with_no_split_metric() {
    for arch in ARCHITECTURES.iter().filter(|arch| **arch != "cpu") {
        for preset in PRESETS {
            let outputs = schedule(arch, preset.name).unwrap().selection.outputs;
            assert!(
                outputs.iter().any(|output| output.arch == *arch),
                "{} on {arch}",
                preset.name
            );
            assert!(
                outputs.iter().all(|output| !output.split),
                "{} on {arch}",
                preset.name
            );
        }
    }
}

#[test]
fn what_cannot_be_collected_is_refused_by_name() {
    for (name, reason) in [
        (
            "LdsLatency",
            "cannot collect LdsLatency on gfx90a: it needs accumulate(SQ_INST_LEVEL_LDS)",
        ),
        ("TCC_HIT[32]", "the instances of TCC end at 31"),
        ("L2CacheHit[0]", "only basic GPU counters have instances"),
        ("SQ:0:516", "the events of SQ end at 511"),
        ("GL2C:0:1", "there is no block GL2C"),
        ("SQ:x:1", "`x` is not an instance or event number"),
        (
            "GL2C_HIT",
            "does not exist on gfx90a, only on gfx1030, gfx1100, gfx1201",
        ),
        (
            "SQ_WAVS",
            "unknown counter `SQ_WAVS`. Did you mean SQ_WAVES?",
        ),
        ("sq_waves", "Did you mean SQ_WAVES?"),
        ("TCC_HTI_sum", "Did you mean TCC_HIT_sum?"),
        ("TCC_HTI[3]", "Did you mean TCC_HIT[3]?"),
        ("page_faults", "Did you mean page-faults?"),
        ("memory", "Did you mean memory-bandwidth?"),
        ("ocupancy", "Did you mean occupancy?"),
    ] {
        assert_error(schedule("gfx90a", name), reason);
    }
    assert_error(schedule("cpu", "SQ_WAVES"), "none that can count was found");
}

#[test]
fn cycles_and_runaway_formulas_are_refused() {
    let cyclic = extended("gfx90a", &[("A", "B+1"), ("B", "2*A"), ("C", "NOPE")]);
    assert_error(cyclic.resolve("A"), "refers to itself: A -> B -> A");
    assert_error(cyclic.resolve("C"), "names NOPE, which is not defined");

    for formula in [|n: u32| format!("M{n}+M{n}"), |n: u32| format!("M{n}")] {
        let mut metrics: Vec<_> = (0..200)
            .map(|n| (format!("M{}", n + 1), formula(n)))
            .collect();
        metrics.push(("M0".into(), "SQ_WAVES".into()));
        let catalogue = extended("gfx90a", &metrics);
        assert!(catalogue.resolve("M5").is_ok());
        assert_error(
            catalogue.resolve("M30").and(catalogue.resolve("M200")),
            "exceeds 16384 bytes or 64 levels",
        );
    }
}

#[test]
fn installed_definitions_fill_gaps_and_a_users_replace() {
    // The layout of ROCm 6.
    let yaml = "SQ_WAVES:\n  architectures:\n    gfx90a/gfx10: {block: SQ, event: 9}\n\
                NEW:\n  description: A new one\n  architectures:\n    gfx9/gfx10: {block: TA, event: 7}\n    \
                gfx1031: {block: TA, event: 8}\n";
    let counters = parse_definitions("counter_defs.yaml", yaml.as_bytes()).unwrap();
    let with = |arch, precedence| {
        let mut catalogue = catalogue(arch);
        catalogue.extend(&counters, precedence);
        catalogue
    };
    assert_eq!(
        event(&with("gfx90a", Precedence::FillGaps), "SQ_WAVES").1,
        4
    );
    assert_eq!(event(&with("gfx90a", Precedence::Replace), "SQ_WAVES").1, 9);
    assert_eq!(event(&with("gfx1030", Precedence::FillGaps), "NEW").1, 7);
    assert_eq!(event(&with("gfx1031", Precedence::FillGaps), "NEW").1, 8);
    assert_eq!(
        with("gfx90a", Precedence::FillGaps).lookup("NEW"),
        Err(Refusal::Unknown)
    );
}
