//! Works out which processes were one run. The files do not say, so their times decide.

use crate::stage::Traced;
use std::collections::BTreeMap;

/// For each pass, the positions of its processes.
pub type Passes = Vec<Vec<usize>>;

/// The runs, oldest first. Processes of one host and pass are of one run if they overlap in time.
/// Other hosts have unrelated clocks, so there the newest go together, then the next, and so on.
pub fn group(processes: &[Traced]) -> Vec<Passes> {
    let mut series = BTreeMap::<_, Vec<usize>>::new();
    for (at, it) in processes.iter().enumerate().filter(|(_, it)| it.rows > 0) {
        series.entry((it.pass, &it.host)).or_default().push(at);
    }
    let mut runs = Vec::<BTreeMap<u32, Vec<usize>>>::new();
    for ((pass, _), mut members) in series {
        members.sort_by_key(|at| (processes[*at].span, processes[*at].rows));
        // Equal to the nanosecond, they are a file and its copy.
        members.dedup_by(|a, b| {
            let [a, b] = [&processes[*a], &processes[*b]];
            a.span.is_some() && (a.span, a.rows) == (b.span, b.rows) && a.source != b.source
        });
        for (age, overlapping) in clusters(processes, members).into_iter().rev().enumerate() {
            runs.resize(runs.len().max(age + 1), BTreeMap::new());
            runs[age].entry(pass).or_default().extend(overlapping);
        }
    }
    let passes = |run: BTreeMap<_, _>| run.into_values().collect();
    runs.into_iter().rev().map(passes).collect()
}

/// `members` are in order of starting. All that one file holds is one run.
fn clusters(processes: &[Traced], members: Vec<usize>) -> Vec<Vec<usize>> {
    let mut ends = BTreeMap::new();
    for it in members.iter().map(|at| &processes[*at]) {
        let end = ends.entry(&it.source).or_insert(0);
        *end = it.span.unwrap_or_default().1.max(*end);
    }
    let (mut clusters, mut end) = (Vec::<Vec<usize>>::new(), 0);
    for at in members {
        let it = &processes[at];
        match clusters.last_mut() {
            Some(last) if it.span.unwrap_or_default().0 <= end => last.push(at),
            _ => clusters.push(vec![at]),
        }
        end = end.max(ends[&it.source]);
    }
    clusters
}
