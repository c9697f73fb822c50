//! When to record, counted from the program's start.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub delay: Duration,
    pub length: Duration,
    /// 0 is for ever.
    pub repeat: u64,
}

/// Periods that follow one another.
#[derive(Debug)]
pub struct Timetable(pub Vec<Period>);

impl Timetable {
    /// Whether recording is paused at `time`, and for how much longer that holds.
    pub fn at(&self, time: Duration) -> (bool, Duration) {
        let left = |ns: u128| Duration::from_nanos(ns.try_into().unwrap_or(u64::MAX));
        let mut time = time.as_nanos();
        for period in &self.0 {
            let delay = period.delay.as_nanos();
            let round = (delay + period.length.as_nanos()).max(1);
            if period.repeat == 0 || time / round < period.repeat.into() {
                let into = time % round;
                return (
                    into < delay,
                    left(if into < delay { delay } else { round } - into),
                );
            }
            time -= round * u128::from(period.repeat);
        }
        (true, Duration::MAX)
    }
}

#[test]
fn periods_repeat_and_follow_one_another() {
    let seconds = Duration::from_secs;
    let period = |delay, length, repeat| Period {
        delay: seconds(delay),
        length: seconds(length),
        repeat,
    };
    let states = |table: &Timetable| {
        String::from_iter((0..14).map(|time| if table.at(seconds(time)).0 { '.' } else { '#' }))
    };
    let finite = Timetable(vec![period(1, 2, 2), period(3, 1, 1)]);
    assert_eq!(states(&finite), ".##.##...#....");
    assert_eq!(
        [4, 7].map(|time| finite.at(seconds(time)).1),
        [seconds(2), seconds(2)]
    );
    assert_eq!(
        states(&Timetable(vec![period(0, 1, 1), period(2, 1, 0)])),
        "#..#..#..#..#."
    );
}
