//! How long a feed waits before it tries again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(800);
const LONGEST: Duration = Duration::from_secs(28);
/// Each feed of the cache widens the first wait by this, so that a server that comes back sees at
/// most about 200 of them a second.
const SPREAD: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }

    pub(crate) fn next(&mut self, retry_after: Option<Duration>, feeds: usize) -> Duration {
        let grown = (FIRST * (1 << self.failures.min(6))).min(LONGEST);
        self.failures += 1;
        let least = grown
            .mul_f64(0.6)
            .max(retry_after.unwrap_or_default())
            .min(LONGEST);
        let room = grown
            .mul_f64(0.4)
            .max(SPREAD.saturating_mul(feeds.min(1 << 16) as u32));
        let most = (least + room).min(LONGEST + Duration::from_secs(1));
        least + (most - least).mul_f64(fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_under_30_seconds_and_allow_ten_tries_in_the_first_minute() {
        fastrand::seed(1);
        for feeds in [1, 50, 1000, 100_000] {
            for _ in 0..200 {
                let mut backoff = Backoff::default();
                let waits: Vec<_> = (0..40).map(|_| backoff.next(None, feeds)).collect();
                assert!(waits.iter().all(|wait| *wait < Duration::from_secs(30)));
                assert!(waits[39] > Duration::from_secs(15));
                assert!(waits[..9].iter().sum::<Duration>() > Duration::from_secs(60));
            }
        }
    }

    #[test]
    fn retry_after_is_honoured_up_to_the_longest_wait() {
        let wait = |seconds| Backoff::default().next(Some(Duration::from_secs(seconds)), 1);
        assert!((7..8).contains(&wait(7).as_secs()));
        assert!((28..30).contains(&wait(u64::MAX).as_secs()));
    }
}
