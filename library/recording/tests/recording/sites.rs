//! The table of sites is bounded, and recursion does not exhaust it.

use crate::{read, recorder};
use wavemeter_recording::{ModuleId, Site};

#[test]
fn beyond_the_room_for_sites_a_path_keeps_its_inner_frames() {
    let (_folder, recorder) = recorder();
    let site = |path: u64| {
        let recursion = (0..17).map(|level| (path >> level & 1) + 1);
        let frames = [100].into_iter().chain(recursion);
        recorder.site(&Site {
            frames: frames.map(|address| (ModuleId(1), address)).collect(),
            script: Vec::new(),
        })
    };
    let ids = Vec::from_iter((0..70_000).map(site));
    let sites = read(recorder.path()).definitions.sites;
    assert!(sites.len() <= 65_536);
    assert!(ids.iter().all(|id| sites[id].frames[0].1 == 100));
}
