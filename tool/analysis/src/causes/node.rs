//! A moment of the run, with how much earlier it would come in each what-if.

use super::group::Change;
use super::path::Link;

/// The what-ifs that change one group, each by its position in [`Node::saved`].
pub type Changes = [(usize, Change)];

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub time: u64,
    /// The latest command on the critical path that leads here.
    pub link: Link,
    /// The first what-if is the run without wavemeter, and all the others include it.
    pub saved: Box<[f64]>,
}

impl Node {
    pub fn at(time: u64, what_ifs: usize) -> Self {
        Self {
            time,
            link: Link::NONE,
            saved: vec![0.0; what_ifs].into(),
        }
    }

    /// A moment that nothing has to wait for.
    pub fn never(what_ifs: usize) -> Self {
        let mut node = Self::at(0, what_ifs);
        node.clear();
        node
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.time, self.link) = (0, Link::NONE);
        self.saved.fill(f64::INFINITY);
    }

    #[inline]
    pub fn set(&mut self, other: &Self) {
        (self.time, self.link) = (other.time, other.link);
        self.saved.copy_from_slice(&other.saved);
    }

    /// Becomes the later of the two moments, in the run and in each what-if by itself.
    #[inline]
    pub fn join(&mut self, other: &Self) {
        self.join_by(other, u64::MAX);
    }

    /// The same, if `other` is known to have come by `limit`. Two clocks disagree by a little.
    #[inline]
    pub fn join_by(&mut self, other: &Self, limit: u64) {
        let other_time = other.time.min(limit);
        let time = self.time.max(other_time);
        let [own_slack, its_slack] = [self.time, other_time].map(|it| (time - it) as f64);
        for (own, its) in self.saved.iter_mut().zip(&other.saved) {
            let (own_saved, its_saved) = (*own + own_slack, its + its_slack);
            // Unlike `f64::min`, this compiles to one vector instruction.
            *own = if its_saved < own_saved {
                its_saved
            } else {
                own_saved
            };
        }
        if other_time > self.time {
            (self.time, self.link) = (time, other.link);
        }
    }

    /// Lets `ns` pass. Tracing caused `tracing_ns` of that, and each what-if takes `share` of the rest.
    #[inline]
    pub fn pass(
        &mut self,
        ns: u64,
        tracing_ns: u64,
        changes: &Changes,
        share: impl Fn(&Change) -> f64,
    ) {
        self.time = self.time.saturating_add(ns);
        let ours = ns.min(tracing_ns);
        if ours > 0 {
            self.saved.iter_mut().for_each(|it| *it += ours as f64);
        }
        for (what_if, change) in changes {
            self.saved[*what_if] += (ns - ours) as f64 * share(change);
        }
    }

    /// In the what-ifs that `drops` picks, nothing waits for this moment.
    #[inline]
    pub fn detach(&mut self, changes: &Changes, drops: impl Fn(&Change) -> bool) {
        for (what_if, _) in changes.iter().filter(|(_, change)| drops(change)) {
            self.saved[*what_if] = f64::INFINITY;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_what_if_saves_only_until_another_path_takes_over() {
        let changes = [(1, Change::REMOVAL)];
        let (mut kernel, mut host) = (Node::at(0, 2), Node::at(0, 2));
        kernel.pass(100, 10, &changes, |it| it.device);
        host.pass(60, 0, &[], |it| it.own_code);
        assert_eq!(*kernel.saved, [10.0, 100.0]);
        host.join(&kernel);
        assert_eq!((host.time, &*host.saved), (100, &[10.0, 40.0][..]));
        host.join(&Node::never(2));
        assert_eq!((host.time, &*host.saved), (100, &[10.0, 40.0][..]));
    }
}
