//! Each kind of copy by the site that made it, so that one large copy does not hide many slow ones.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use wavemeter_analysis::{Class, Command, Context, Index};

/// The sums over the copies that have times.
#[derive(Clone, Copy, Default)]
pub struct CopySums {
    pub calls: u64,
    pub ns: u64,
    /// `None` if the size of any is unknown.
    pub bytes: Option<u64>,
}

/// By subject and site.
#[derive(Default)]
pub struct CopySites(FxHashMap<(usize, Option<usize>), CopySums>);

impl CopySites {
    #[inline]
    pub fn add(&mut self, context: Context, command: &Command) {
        if context.index.subjects[command.subject].class != Class::Kernel
            && let Some(ns) = command.status.duration()
        {
            let sums = self.0.entry((command.subject, command.site)).or_default();
            let before = if sums.calls == 0 { Some(0) } else { sums.bytes };
            sums.bytes = (before.zip(command.raw.bytes)).map(|(a, b)| a.saturating_add(b));
            (sums.calls, sums.ns) = (sums.calls + 1, sums.ns.saturating_add(ns));
        }
    }

    /// The sites of one kind, the longest first.
    pub fn of(&self, index: &Index, kind: &str) -> Vec<(Option<usize>, CopySums)> {
        let its =
            (self.0.iter()).filter(|((subject, _), _)| *index.subjects[*subject].name == *kind);
        let mut sites = Vec::from_iter(its.map(|((_, site), sums)| (*site, *sums)));
        sites.sort_by_key(|(site, sums)| (Reverse(sums.ns), *site));
        sites
    }
}
