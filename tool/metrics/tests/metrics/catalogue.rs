use crate::{assert_error, catalogue, extended, schedule};
use wavemeter_metrics::Catalogue;
use wavemeter_metrics::catalogue::{
    ARCHITECTURES, Basic, Definition, PRESETS, Precedence, Refusal,
};
use wavemeter_metrics::input::{Installed, parse_definitions};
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
        ("gfx908", 261),
        ("gfx90a", 261),
        ("gfx940 gfx941 gfx942", 267),
        ("gfx950", 428),
        ("gfx1010 gfx1030 gfx1035", 47),
        ("gfx1100 gfx1103", 41),
        ("gfx1150 gfx1151 gfx1152 gfx1170 gfx1171", 255),
        ("gfx1153", 84),
        ("gfx1200 gfx1201", 46),
    ];
    for (architectures, count) in counts {
        for catalogue in architectures.split(' ').map(catalogue) {
            let basic = catalogue
                .entries()
                .filter(|(_, e)| !matches!(e.definition, Definition::Metric(_)));
            assert_eq!(basic.count(), count, "{}", catalogue.arch());
        }
    }
    for unknown in ["gfx90c", "gfx951", "gfx1180", "gfx1250", "gfx1251"] {
        assert!(Catalogue::new(unknown).is_none(), "{unknown}");
    }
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
fn every_name_resolves_but_lone_adders_and_blocks_that_we_cannot_read() {
    for catalogue in ARCHITECTURES.iter().copied().map(catalogue) {
        for (name, _) in catalogue.entries() {
            let excused = ["SQ_ACCUM_PREV", "SQG_", "WGPUtilization"];
            let is_excused = excused.iter().any(|start| name.starts_with(start));
            let result = catalogue.resolve(name);
            assert_eq!(result.is_err(), is_excused, "{name}: {result:?}");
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
            // All traffic, or all arithmetic, takes more registers than there are.
            assert!(
                outputs.iter().all(|output| !output.split) || preset.name == "speed-of-light",
                "{} on {arch}",
                preset.name
            );
        }
    }
}

#[test]
fn what_cannot_be_collected_is_refused_by_name() {
    for (name, reason) in [
        ("TCC_HIT[32]", "the instances of TCC end at 31"),
        ("L2CacheHit[0]", "only basic GPU counters have instances"),
        ("SQ:0:516", "the events of SQ end at 511"),
        ("GL2C:0:1", "there is no block GL2C"),
        ("SQ:x:1", "`x` is not an instance or event number"),
        (
            "GL2C_HIT",
            "does not exist on gfx90a, only on gfx1030, gfx1100, gfx1151, gfx1201",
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

#[test]
fn gfx115x_has_its_own_counters_and_gfx908_its_older_names() {
    let strix = catalogue("gfx1151");
    assert_eq!(event(&strix, "GL1C_REQ_READ_128B").1, 22);
    assert_error(
        schedule("gfx1151", "SQ_INST_CYCLES_VMEM"),
        "does not exist on gfx1151",
    );
    assert_error(
        schedule("gfx1153", "SQ_WAIT_ANY"),
        "does not exist on gfx1153",
    );
    assert!(schedule("gfx942", "CU_UTILIZATION TENSOR_ACTIVE L2CacheHitRate").is_ok());
    let mi100 = catalogue("gfx908");
    assert_eq!(event(&mi100, "TCC_EA_ATOMIC"), (Block::Tcc, 36, 0..32));
    assert_eq!(event(&mi100, "TCC_EA0_ATOMIC"), (Block::Tcc, 36, 0..32));
}

#[test]
fn all_bad_names_come_in_one_message() {
    let message = schedule(
        "gfx942",
        "SQ_WAVES TCC_EA_WRREQ_sum SQ_WAVS TCC_HIT[99] SQ_WAVS",
    );
    let message = message.unwrap_err().to_string();
    let lines: Vec<_> = message.lines().collect();
    assert_eq!(lines.len(), 4, "{message}");
    assert_eq!(lines[0], "3 names cannot be collected:");
    assert!(
        lines[1].ends_with("Did you mean TCC_EA0_WRREQ_sum?"),
        "{message}"
    );

    let many: String = (0..500).map(|n| format!("NOPE_{n} ")).collect();
    let message = schedule("gfx942", &many).unwrap_err().to_string();
    assert_eq!(message.matches("NOPE_").count(), 500);
    assert_eq!(message.lines().count(), 12);
}

#[test]
fn an_installed_config_wins_and_what_is_new_in_it_is_passed_over() {
    let yaml = "rocprofiler-sdk:
  counters-schema-version: 1
  new-section: [1]
  counters:
  - {name: SQ_WAVES, rank: 1, definitions: [{architectures: [gfx1151], block: SQ, event: 9, new: 1}]}
  - {name: FETCH_SIZE, definitions: [{architectures: [gfx1151], expression: 'median(SQ_WAVES)'}]}
  - {name: NEW, description: New, definitions: [{architectures: [gfx11, gfx1100], block: SQ, event: 7}]}
  fw-restriction-schema-version: 2
  firmware_restrictions:
  - {affected_architectures: [gfx942], firmware_type: CP, min_version: 200, reason: It resets.}
";
    let installed = Installed::parse("config.yaml", yaml.as_bytes()).unwrap();
    let with = |arch| {
        let mut catalogue = catalogue(arch);
        catalogue.adopt(&installed.counters);
        catalogue
    };
    let strix = with("gfx1151");
    assert_eq!(event(&strix, "SQ_WAVES").1, 9);
    assert_eq!(strix.lookup("SQ_WAVES").unwrap().unit, "waves");
    assert_eq!(
        strix.lookup("FETCH_SIZE"),
        catalogue("gfx1151").lookup("FETCH_SIZE")
    );
    assert_eq!(strix.lookup("NEW"), Err(Refusal::Unknown));
    assert_eq!(with("gfx1103").lookup("NEW").unwrap().description, "New");

    let refusal = |arch, version| installed.firmware_refusal(arch, |_| Some(version));
    assert!(refusal("gfx942", 199).unwrap().contains("It resets"));
    assert_eq!((refusal("gfx942", 200), refusal("gfx90a", 1)), (None, None));
}

#[test]
fn amounts_are_told_from_rates_and_shares() {
    let presets = Vec::from_iter(PRESETS.iter().map(|preset| preset.name)).join(" ");
    for arch in ["gfx90a", "gfx942", "gfx1201"] {
        for output in schedule(arch, &presets).unwrap().selection.outputs() {
            let is_rate = output.unit == "%" || output.unit.ends_with("/s");
            let is_amount = ["bytes", "KiB", "operations"].contains(&&*output.unit);
            if is_rate || is_amount {
                assert_eq!(output.is_amount(), is_amount, "{arch} {}", output.name);
            }
        }
    }
}
