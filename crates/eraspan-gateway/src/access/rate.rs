//! A rate limit as one number: the time at which a principal will have its whole allowance again.

use std::fmt;
use std::time::Duration;

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    pub count: u32,
    period: Duration,
}

impl Rate {
    /// Reads `600/min` or `50/10s`.
    pub fn parse(text: &str) -> Option<Rate> {
        let (count, period) = text.split_once('/')?;
        let (count, period) = (count.trim().parse().ok()?, period.trim());
        let period = humantime::parse_duration(period)
            .or_else(|_| humantime::parse_duration(&format!("1{period}")))
            .ok()?;
        (count > 0 && !period.is_zero() && period <= LONGEST_PERIOD).then_some(Rate { count, period })
    }

    /// The time in which one request is earned back.
    pub fn interval(self) -> Duration {
        self.period / self.count
    }

    /// Gives the new `full_at`, or how long to wait. Both times count from the same moment.
    pub fn take(self, requests: u32, full_at: Duration, now: Duration) -> Result<Duration, Duration> {
        // A debt from a slower rate must not outlast this one's period.
        let debt = full_at.saturating_sub(now).min(self.period) + self.interval().saturating_mul(requests);
        if debt > self.period { Err(debt - self.period) } else { Ok(now + debt) }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} requests in {}", self.count, humantime::format_duration(self.period))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rate_is_a_count_and_a_time() {
        assert_eq!(Rate::parse("600/min"), Rate::parse(" 600 / 60s "));
        assert_eq!(Rate::parse("5/s").unwrap().interval(), Duration::from_millis(200));
        for wrong in ["", "600", "0/s", "-1/s", "5/0s", "5/", "5/fortnight", "1.5/s", "1/9999years"] {
            assert_eq!(Rate::parse(wrong), None, "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_stretch_of_time_gets_more_than_its_share_and_a_wait_is_enough(
            count in 1..20_u32,
            pauses in prop::collection::vec(0..300_u64, 0..80),
        ) {
            let rate = Rate { count, period: Duration::from_secs(1) };
            let (mut now, mut full_at, mut passed) = (Duration::ZERO, Duration::ZERO, Vec::new());
            for pause in pauses {
                now += Duration::from_millis(pause);
                match rate.take(1, full_at, now) {
                    Ok(later) => {
                        full_at = later;
                        passed.push(now);
                    }
                    Err(wait) => {
                        prop_assert!(passed.len() >= count as usize);
                        prop_assert!(rate.take(1, full_at, now + wait).is_ok());
                    }
                }
            }
            for (first, began) in passed.iter().enumerate() {
                for (later, ended) in passed[first..].iter().enumerate() {
                    let earned = (*ended - *began).as_nanos() / rate.interval().as_nanos();
                    prop_assert!((later as u128) < u128::from(count) + earned);
                }
            }
        }
    }
}
