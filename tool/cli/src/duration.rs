//! Lengths of time on the command line.

use std::time::Duration;

/// A number and its unit, such as `1.5s` or `20 ms`. A bare number is seconds.
pub fn parse(text: &str) -> Result<Duration, String> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let seconds = match &text.trim()[number.len()..] {
        "ns" | "nsec" => Some(1e-9),
        "us" | "µs" | "μs" | "usec" => Some(1e-6),
        "ms" | "msec" => Some(1e-3),
        "" | "s" | "sec" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" | "hour" => Some(3600.0),
        _ => None,
    };
    let seconds = seconds.zip(number.trim().parse::<f64>().ok());
    let time = seconds.and_then(|(unit, number)| Duration::try_from_secs_f64(unit * number).ok());
    time.filter(|time| u64::try_from(time.as_nanos()).is_ok())
        .ok_or("give a time such as 1.5s; the units are ns, us, ms, s, min and h".into())
}

#[test]
fn times_need_a_known_unit_and_a_possible_number() {
    let ns = |text| parse(text).map(|time| time.as_nanos()).ok();
    let known = ["1.5", "20 ms", "100µs", "2min", "0"].map(|text| ns(text).unwrap());
    assert_eq!(
        known,
        [1_500_000_000, 20_000_000, 100_000, 120_000_000_000, 0]
    );
    assert_eq!(
        ["", "s", "-1s", "1,5s", "3 days", "inf", "1e30"].map(ns),
        [None; 7]
    );
}
