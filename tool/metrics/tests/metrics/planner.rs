use crate::{assert_error, catalogue, extended, job, schedule, seeded};
use proptest::prelude::*;
use proptest::sample::Index;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_metrics::catalogue::{ARCHITECTURES, Definition};
use wavemeter_metrics::input::InputFile;
use wavemeter_metrics::{Job, Mode, Schedule, plan};
use wavemeter_perfcounters::blocks::{Block, Family};
use wavemeter_recording::plan::{Accumulation, Counter, Source};

/// The groups of one architecture, pass by pass.
fn groups<'a>(schedule: &'a Schedule, arch: &str) -> Vec<&'a Vec<Counter>> {
    schedule
        .passes
        .iter()
        .filter_map(|pass| pass.groups(arch))
        .flatten()
        .collect()
}

/// How many groups the fullest register bank needs for `counters`.
fn groups_needed<'a>(arch: &str, counters: impl IntoIterator<Item = &'a Counter>) -> usize {
    let mut banks = BTreeMap::<_, BTreeSet<_>>::new();
    for counter in counters {
        let Source::Gpu {
            block,
            event,
            instances,
        } = counter.source.clone()
        else {
            panic!("{counter:?} is not a GPU's");
        };
        for instance in instances {
            let owner = Block::from_number(block).unwrap().register_owner();
            let bank = banks.entry((owner, instance)).or_default();
            bank.insert((block, event));
            bank.extend(Accumulation::unpack(event).map(|sum| (block, sum.event)));
        }
    }
    let registers = |block| Family::of(arch).unwrap().limits(block).unwrap().registers as usize;
    banks
        .iter()
        .map(|((block, _), events)| events.len().div_ceil(registers(*block)))
        .max()
        .unwrap()
}

fn raw_events(block: &str, events: std::ops::Range<u32>) -> String {
    events.map(|event| format!("{block}:0:{event} ")).collect()
}

#[test]
fn registers_are_counted_by_block_instance_and_event() {
    let passes = |names: &str| schedule("gfx90a", names).unwrap().passes.len();
    assert_eq!(passes(&raw_events("SQ", 0..8)), 1);
    assert_eq!(passes(&raw_events("SQ", 0..9)), 2);
    assert_eq!(
        passes(&(raw_events("SQ", 0..8) + "SQ_WAVES Wavefronts")),
        1,
        "one event, one register"
    );
    assert_eq!(
        passes(&(raw_events("SQ", 0..8) + "SQCS:0:20")),
        2,
        "SQCS uses SQ's registers"
    );
    assert_eq!(passes(&(raw_events("TA", 0..2) + "TA:1:7 TA:1:8")), 1);
    assert_eq!(passes(&(raw_events("TA", 0..2) + "TA_TA_BUSY")), 2);
    assert_eq!(
        passes("task-clock page-faults context-switches ipc cache-miss-rate SQ_WAVES"),
        1
    );
}

#[test]
fn on_gfx12_an_event_takes_its_register_on_both_texture_units() {
    assert_eq!(
        schedule("gfx1201", "TA:0:1 TA:1:1 TA:1:2")
            .unwrap()
            .passes
            .len(),
        1
    );
    assert_eq!(
        schedule("gfx1201", "TA:0:1 TA:1:2 TA:1:3")
            .unwrap()
            .passes
            .len(),
        2
    );
}

#[test]
fn the_search_beats_first_fit() {
    // Largest first gives 4+3, 3+2+2, 2; the best is 4+2+2, 3+3+2.
    let mut next = 0;
    let metrics = [4, 3, 3, 2, 2, 2].map(|size| {
        next += size;
        (
            format!("M{next}"),
            raw_events("SQ", next - size..next).trim().replace(' ', "+"),
        )
    });
    let names = metrics.clone().map(|(name, _)| name).join(" ");
    let schedule = plan(&[job(&names)], &[extended("gfx90a", &metrics)]).unwrap();
    assert_eq!(schedule.passes.len(), 2);
    assert!(schedule.selection.outputs().all(|output| !output.split));
}

#[test]
fn a_metric_too_large_for_one_pass_is_marked_and_cannot_rotate() {
    let selection = schedule("gfx1030", "FETCH_SIZE").unwrap().selection;
    assert!(!selection.outputs[0].split);
    let catalogues = [extended("gfx1030", &[("BOTH", "FETCH_SIZE+WRITE_SIZE")])];
    let selection = plan(&[job("BOTH")], &catalogues).unwrap().selection;
    assert_eq!(
        (selection.outputs[0].split, &selection.outputs[0].passes[..]),
        (true, &[0, 1][..])
    );
    assert!(selection.notes[0].contains("combines 2 runs"));
    let rotating = Job {
        mode: Mode::Rotate { every: 1 },
        ..job("BOTH")
    };
    assert_error(
        plan(&[rotating], &catalogues),
        "rotating groups cannot collect it",
    );
}

#[test]
fn jobs_share_passes_only_when_their_filters_agree() {
    let planned = |text: &str| {
        plan(
            &InputFile::parse("in", text.as_bytes()).unwrap().jobs,
            &[catalogue("gfx90a")],
        )
    };
    let shape = |text| {
        let passes = planned(text).unwrap().passes;
        passes
            .iter()
            .map(|pass| pass.targets[0].groups.len())
            .collect::<Vec<_>>()
    };
    assert_eq!(shape("pmc: SQ_WAVES\npmc: GRBM_COUNT"), [1]);
    assert_eq!(
        shape("jobs: [{pmc: SQ_WAVES}, {pmc: GRBM_COUNT, kernel_include_regex: k}]"),
        [1, 1]
    );
    assert_eq!(
        shape("jobs: [{pmc_groups: [[SQ_WAVES], [GRBM_COUNT]]}]"),
        [2]
    );
    assert_eq!(
        shape("pmc: GRBM:0:0 GRBM:0:1 GRBM:0:2"),
        [1, 1],
        "a line that does not fit is split"
    );
    let passes = planned("pmc: SQ_WAVES GRBM_COUNT:device=1").unwrap().passes;
    assert_eq!(
        (&passes[0].filter.gpus[..], &passes[1].filter.gpus[..]),
        (&[][..], &[1][..])
    );
    assert_error(
        planned("pmc: SQ_WAVES\npmc: SQ_WAVS"),
        "in:2: unknown counter `SQ_WAVS`",
    );
}

#[test]
fn each_gpu_gets_what_it_has_and_the_rest_is_noted() {
    let catalogues = ["gfx90a", "gfx1100", "cpu"].map(catalogue);
    let schedule = plan(&[job("L2CacheHit TCC_READ task-clock")], &catalogues).unwrap();
    let names = |arch| {
        groups(&schedule, arch)[0]
            .iter()
            .map(|c| c.name.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("gfx90a"), ["TCC_HIT", "TCC_MISS", "TCC_READ"]);
    assert_eq!(names("gfx1100"), ["GL2C_HIT", "GL2C_MISS"]);
    assert_eq!(names("cpu"), ["task-clock"]);
    assert_eq!(
        schedule.selection.notes,
        ["TCC_READ is not collected on gfx1100: there is no such counter."]
    );
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn plans_fit_the_hardware_and_cover_the_request(
        arch in prop::sample::select(&ARCHITECTURES[..ARCHITECTURES.len() - 1]),
        picks in prop::collection::vec(any::<Index>(), 1..40),
        basic_only: bool,
        rotate: bool,
    ) {
        let catalogue = catalogue(arch);
        let usable = catalogue.entries().filter(|(name, entry)| match entry.definition {
            Definition::Basic(_) => catalogue.resolve(name).is_ok(),
            _ => !basic_only && catalogue.resolve(name).is_ok(),
        });
        let usable: Vec<&str> = usable.map(|(name, _)| name).collect();
        let names: Vec<&str> = picks.iter().map(|pick| *pick.get(&usable)).collect();
        let catalogues = [catalogue.clone()];
        let schedule = plan(&[job(&names.join(" "))], &catalogues).unwrap();
        let groups = groups(&schedule, arch);

        prop_assert!(groups.iter().all(|group| groups_needed(arch, *group) == 1));
        let least = groups_needed(arch, groups.iter().copied().flatten());
        prop_assert!(groups.len() == least || !basic_only, "{} groups for {least}", groups.len());
        prop_assert_eq!(schedule.selection.outputs.len(), names.iter().collect::<BTreeSet<_>>().len());
        for output in schedule.selection.outputs() {
            let homes = output.passes.iter().flat_map(|&pass| groups[pass as usize]);
            let inputs = catalogue.resolve(&output.name).unwrap().inputs;
            let found: Vec<_> = homes.filter(|counter| inputs.contains_key(&counter.name)).collect();
            prop_assert!(inputs.keys().all(|name| found.iter().any(|counter| counter.name == *name)));
            let fits = inputs.is_empty() || groups_needed(arch, found) == 1;
            prop_assert_eq!(output.split, !fits, "{}", output.name);
        }
        if rotate && schedule.selection.outputs().all(|output| !output.split) {
            let rotating = Job { mode: Mode::Rotate { every: 2 }, ..job(&names.join(" ")) };
            let rotated = plan(&[rotating], &catalogues).unwrap();
            prop_assert_eq!(rotated.passes.len(), 1);
            prop_assert_eq!(self::groups(&rotated, arch), groups);
        }
    }

    #[test]
    fn no_assignment_of_metrics_has_fewer_passes(
        metrics in prop::collection::vec(prop::collection::btree_set(0..10u32, 1..=4), 1..7),
    ) {
        let formula = |events: &BTreeSet<u32>| events.iter().map(|e| format!("TCC:0:{e}")).collect::<Vec<_>>().join("+");
        let defined: Vec<_> = metrics.iter().enumerate().map(|(n, events)| (format!("M{n}"), formula(events))).collect();
        let names: String = defined.iter().map(|(name, _)| format!("{name} ")).collect();
        let fewer = plan(&[job(&names)], &[extended("gfx906", &defined)]).unwrap().passes.len() - 1;
        for assignment in 0..fewer.pow(metrics.len() as u32) {
            let mut passes = vec![0u32; fewer];
            for (n, events) in metrics.iter().enumerate() {
                passes[assignment / fewer.pow(n as u32) % fewer] |= events.iter().map(|e| 1 << e).sum::<u32>();
            }
            prop_assert!(passes.iter().any(|events| events.count_ones() > 4));
        }
    }
}
