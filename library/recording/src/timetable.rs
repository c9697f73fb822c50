//! When to record, for `--delay`, `--duration` and `-P`.
//!
//! Each process follows the timetable itself, so it holds for a daemon that outlives the launcher.

use crate::HostTime;
use std::fmt;

/// A wait and then a recording, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub delay: u64,
    pub length: u64,
    /// 0 is for ever.
    pub repeat: u64,
}

/// Periods that follow one another from `start`. After the last, recording is paused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timetable {
    pub start: HostTime,
    pub periods: Vec<Period>,
}

/// An interval in which recording is paused throughout, or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Phase {
    pub paused: bool,
    pub since: u64,
    /// `u64::MAX` if it never ends.
    pub until: u64,
}

impl Timetable {
    /// The phase at `time`, which is not before the start.
    pub(crate) fn at(&self, time: u64) -> Phase {
        let mut start = self.start.0;
        for period in &self.periods {
            let round = period.delay.saturating_add(period.length).max(1);
            let rounds = (time - start) / round;
            if period.repeat == 0 || rounds < period.repeat {
                let begun = start + rounds * round;
                let resumed = begun.saturating_add(period.delay);
                let paused = time < resumed;
                let (since, until) = match paused {
                    true => (begun, resumed),
                    false => (resumed, begun.saturating_add(round)),
                };
                return Phase {
                    paused,
                    since,
                    until,
                };
            }
            start += round * period.repeat;
        }
        Phase {
            paused: true,
            since: start,
            until: u64::MAX,
        }
    }

    /// Reads the value of [`crate::variables::TIMETABLE`].
    pub fn parse(text: &str) -> Option<Self> {
        let numbers = text.split([' ', ':']).map(|number| number.parse().ok());
        let numbers = numbers.collect::<Option<Vec<u64>>>()?;
        let (&start, rest) = numbers.split_first()?;
        let (periods, []) = rest.as_chunks() else {
            return None;
        };
        let periods = periods.iter().map(|&[delay, length, repeat]| Period {
            delay,
            length,
            repeat,
        });
        Some(Self {
            start: HostTime(start),
            periods: periods.collect(),
        })
    }
}

impl fmt::Display for Timetable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.start.0)?;
        let mut periods = self.periods.iter();
        periods.try_for_each(|it| write!(f, " {}:{}:{}", it.delay, it.length, it.repeat))
    }
}

#[test]
fn periods_repeat_and_follow_one_another() {
    let states = |text| {
        let table = Timetable::parse(text).unwrap();
        assert_eq!(table.to_string(), text);
        String::from_iter((100..114).map(|time| if table.at(time).paused { '.' } else { '#' }))
    };
    assert_eq!(states("100 1:2:2 3:1:1"), ".##.##...#....");
    assert_eq!(states("100 0:1:1 2:1:0"), "#..#..#..#..#.");
    assert_eq!(states("100 2:18446744073709551615:1"), "..############");
    let table = Timetable::parse("100 1:2:2 3:1:1").unwrap();
    let bounds = [105, 107, 120].map(|time| (table.at(time).since, table.at(time).until));
    assert_eq!(bounds, [(104, 106), (106, 109), (110, u64::MAX)]);
    assert_eq!(Timetable::parse("100 1:2"), None);
}
