//! Runs are never reused, and the ranks of a job find each other.

use std::collections::BTreeSet;
use std::path::Path;
use wavemeter_recording::folder::{NewRun, Run};
use wavemeter_recording::{Exit, Job, Manifest, Pass, Rank};

fn join(folder: &Path, key: &str, rank: u32) -> NewRun {
    let rank = Rank { rank, size: 8 };
    NewRun::create(
        folder,
        Some(&Job {
            key: key.into(),
            rank,
        }),
    )
    .unwrap()
}

#[test]
fn the_newest_of_several_runs_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    for command in ["first", "second", "third"] {
        let run = NewRun::create(folder.path(), None).unwrap();
        run.write_manifest(&Manifest::new(vec![command.into()]))
            .unwrap();
    }
    let newest = Run::open(folder.path()).unwrap();
    assert_eq!(
        (newest.among, &*newest.manifests[0].command[0]),
        (3, "third")
    );
    let first = Run::open(&folder.path().join("run-0001")).unwrap();
    assert_eq!((first.among, &*first.manifests[0].command[0]), (1, "first"));
}

#[test]
fn an_exit_is_noted_in_the_space_that_the_manifest_already_has() {
    let folder = tempfile::tempdir().unwrap();
    let run = NewRun::create(folder.path(), None).unwrap();
    let mut manifest = Manifest::new(vec!["app".into()]);
    manifest.passes = vec![Pass::default()];
    run.write_manifest(&manifest).unwrap();
    let size = || run.path().join("manifest.json").metadata().unwrap().len();
    let before = size();
    // As on a full disk, no second copy can be written.
    std::fs::create_dir(run.path().join("manifest.draft")).unwrap();
    manifest.passes[0] = Pass {
        exit: Some(Exit::Signal(11)),
        wall_ns: u64::MAX,
    };
    run.write_manifest(&manifest).unwrap();
    assert!(size() <= before);
    assert_eq!(Run::open(folder.path()).unwrap().manifests, [manifest]);
}

#[test]
fn racing_ranks_share_a_run_for_each_job_and_command() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    // Two jobs at once, whose ranks each run two commands in turn.
    let claims = std::thread::scope(|scope| {
        let ranks = ["a", "b"]
            .into_iter()
            .flat_map(|key| (0..8).map(move |rank| (key, rank)));
        let commands = move |key, rank| {
            [1, 2].map(|step| (key, step, join(path, key, rank).path().to_owned()))
        };
        let threads =
            Vec::from_iter(ranks.map(|(key, rank)| scope.spawn(move || commands(key, rank))));
        BTreeSet::from_iter(
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap()),
        )
    });
    assert_eq!(claims.len(), 4, "{claims:#?}");
    assert_eq!(std::fs::read_dir(path).unwrap().count(), 4);
    assert!(
        claims
            .iter()
            .all(|(_, _, run)| Run::open(run).unwrap().manifests.len() == 8)
    );
}
