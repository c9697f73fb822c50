//! The one place where another clock's time becomes host time.

use crate::{ClockPair, DeviceTime, HostTime};

/// Clocks drift by less than a part in this many. A pair whose host time is earlier than that can
/// explain was taken with a delay between its two readings, and is left out.
const MAX_DRIFT_DIVISOR: u64 = 1000;

/// Interpolates between a clock's pairs, which follows its drift. Before the first pair and after
/// the last, the two clocks are taken to run at the same rate. The conversion never reverses the
/// order of two times.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// (reading, host), rising in both.
    points: Vec<(u64, u64)>,
}

impl Timeline {
    pub fn new(pairs: &[ClockPair]) -> Self {
        let mut points: Vec<_> = pairs
            .iter()
            .map(|pair| (pair.reading.0, pair.host.0))
            .collect();
        points.sort_unstable();
        // Going backwards, each pair is judged by the next one that was kept.
        points.reverse();
        points.dedup_by(|(reading, host), (next_reading, next_host)| {
            let elapsed = *next_reading - *reading;
            let plausible = 0..=elapsed.saturating_add(elapsed / MAX_DRIFT_DIVISOR);
            elapsed == 0
                || next_host
                    .checked_sub(*host)
                    .is_none_or(|passed| !plausible.contains(&passed))
        });
        points.reverse();
        Self { points }
    }

    /// Without pairs, the clock is taken to be the host's.
    #[inline]
    pub fn to_host(&self, DeviceTime(time): DeviceTime) -> HostTime {
        let next = self.points.partition_point(|(reading, _)| *reading <= time);
        let before = next.checked_sub(1).map(|index| self.points[index]);
        HostTime(match (before, self.points.get(next)) {
            (None, None) => time,
            (None, Some((reading, host))) => host.saturating_sub(reading - time),
            (Some((reading, host)), None) => host.saturating_add(time - reading),
            (Some((reading, host)), Some((next_reading, next_host))) => {
                let scaled = u128::from(time - reading) * u128::from(next_host - host);
                host + (scaled / u128::from(next_reading - reading)) as u64
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Clock;

    fn convert(pairs: &[(u64, u64)], times: [u64; 4]) -> [u64; 4] {
        let pair = |&(reading, host)| ClockPair {
            clock: Clock::Boottime,
            reading: DeviceTime(reading),
            host: HostTime(host),
        };
        let timeline = Timeline::new(&pairs.iter().map(pair).collect::<Vec<_>>());
        times.map(|time| timeline.to_host(DeviceTime(time)).0)
    }

    #[test]
    fn follows_drift_between_pairs_and_keeps_the_rate_outside() {
        let pairs = [(90_000, 10_108), (80_000, 100)];
        let times = [79_950, 80_000, 85_000, 90_010];
        assert_eq!(convert(&pairs, times), [50, 100, 5_104, 10_118]);
    }

    #[test]
    fn ignores_pairs_that_were_delayed_or_would_turn_time_back() {
        let pairs = [(100, 300), (110, 1110), (150, 1050), (200, 1100)];
        let times = [100, 110, 150, 200];
        assert_eq!(convert(&pairs, times), [1000, 1010, 1050, 1100]);
    }
}
