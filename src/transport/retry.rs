//! The one policy for trying again: how long to wait, and when a failure counts as lasting.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use super::Delays;
use crate::error::Failure;

const FIRST: Duration = Duration::from_millis(800);
const GROWING: Delays = Delays {
    first: FIRST,
    longest: LONGEST,
};
const LONGEST: Duration = Duration::from_secs(28);
/// No wait is longer than this, whatever is added to spread it.
const CEILING: Duration = Duration::from_millis(29_900);
/// The time between two feeds' retries, so that a server which comes back sees at most about 200 a
/// second.
const SPACING: Duration = Duration::from_millis(5);
/// So many feeds may try again together after a calm.
const BURST: u32 = 64;
/// How long a failure may go on before it counts as lasting. A server answers 403 for a moment
/// after a restart.
const GRACE: Duration = Duration::from_secs(4);
/// How long a 429, or any failure that names a time to retry, may go on. A server answers 429 for
/// as long as it takes to fill its watch cache.
const GRACE_WHEN_BUSY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Retries {
    failures: u8,
}

impl Retries {
    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }

    pub(crate) fn next(&mut self, failure: &Failure, rng: &mut Rng) -> Duration {
        self.failures = self.failures.saturating_add(1);
        let grown = GROWING.after(self.failures, 0.0);
        let asked = failure.retry_after().unwrap_or_default();
        let least = grown.mul_f64(0.6).max(asked).min(LONGEST);
        let most = (least + grown.mul_f64(0.4)).min(LONGEST + Duration::from_secs(1));
        least + (most - least).mul_f64(rng.f64())
    }
}

/// Spreads the retries of many feeds, and costs a few nothing.
#[derive(Default)]
pub(crate) struct Pacer {
    next_free: Option<Instant>,
}

impl Pacer {
    /// When a feed may try again, given that it failed at `failed` and that its back-off ends
    /// `now`.
    pub(crate) fn next_start(&mut self, failed: Instant, now: Instant) -> Instant {
        let free = self.next_free.map_or(now, |free| free.max(now));
        let turn = now + (free - now).saturating_sub(SPACING * BURST);
        if turn > failed + CEILING {
            return failed + CEILING;
        }
        self.next_free = Some(free + SPACING);
        turn
    }
}

/// A run of failures with no success between them.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Trouble {
    /// The latest failure.
    pub(crate) failure: Failure,
    /// When all was last known to be well.
    pub(crate) since: Instant,
    pub(crate) attempts: u32,
}

impl Trouble {
    pub(crate) fn after(earlier: Option<Self>, failure: Failure, since: Instant) -> Self {
        Self {
            failure,
            since: earlier.as_ref().map_or(since, |earlier| earlier.since),
            attempts: earlier.map_or(1, |earlier| earlier.attempts.saturating_add(1)),
        }
    }

    /// When the failure counts as lasting, so that callers who wait for a success are told of it
    /// instead. For most failures it is `None` until there has been a second try.
    pub(crate) fn lasting_from(&self) -> Option<Instant> {
        let failure = &self.failure;
        match failure {
            Failure::Stopped | Failure::Left | Failure::Misconfigured(_) => Some(self.since),
            // The request that takes so long may well succeed.
            _ if *failure == Failure::UNWATCHED => None,
            // A time-out needs no second try, since it has been waited for already.
            Failure::Timeout(_) => Some(self.since + GRACE),
            _ if self.attempts < 2 => None,
            _ => Some(
                self.since
                    + if failure.is_busy() {
                        GRACE_WHEN_BUSY
                    } else {
                        GRACE
                    },
            ),
        }
    }
}

/// The tries of one request that may safely be repeated.
#[derive(Default)]
pub(super) struct Tries {
    backoff: Retries,
    trouble: Option<Trouble>,
}

impl Tries {
    /// Waits for the next try, or returns the failure if it is lasting.
    pub(super) async fn after(&mut self, failure: Failure) -> Result<(), Failure> {
        if matches!(failure, Failure::Timeout(_)) {
            return Err(failure);
        }
        let now = Instant::now();
        let mut next_try = now + self.backoff.next(&failure, &mut Rng::new());
        let trouble = Trouble::after(self.trouble.take(), failure, now);
        match trouble.lasting_from() {
            Some(from) if from <= now => return Err(trouble.failure),
            // The last try is made just as the failure would become lasting, unless the server has
            // said when to retry.
            Some(from) if trouble.failure.retry_after().is_none() => next_try = next_try.min(from),
            _ => {}
        }
        self.trouble = Some(trouble);
        tokio::time::sleep_until(next_try).await;
        Ok(())
    }
}

/// Makes a request that may safely be repeated, until it succeeds or its failure is lasting.
pub(crate) async fn persist<T, F>(attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut tries = Tries::default();
    loop {
        match attempt().await {
            Ok(answer) => return Ok(answer),
            Err(failure) => tries.after(failure).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(code: u16, retry_after: Option<u64>) -> Failure {
        Failure::answer(code, b"", retry_after, "")
    }

    #[test]
    fn waits_grow_to_under_30_seconds_and_allow_ten_tries_in_the_first_minute() {
        let (mut rng, failure) = (Rng::with_seed(1), status(500, None));
        for _ in 0..500 {
            let mut backoff = Retries::default();
            let waits: Vec<_> = (0..40).map(|_| backoff.next(&failure, &mut rng)).collect();
            assert!(waits.iter().all(|wait| *wait < CEILING));
            assert!(waits[39] > Duration::from_secs(15));
            assert!(waits[..9].iter().sum::<Duration>() > Duration::from_secs(60));
        }
    }

    #[test]
    fn retry_after_is_honoured_up_to_the_longest_wait() {
        let wait =
            |seconds| Retries::default().next(&status(429, Some(seconds)), &mut Rng::with_seed(1));
        assert!((7..8).contains(&wait(7).as_secs()));
        assert!((28..30).contains(&wait(u64::MAX).as_secs()));
    }

    #[test]
    fn the_pacer_delays_only_a_crowd_and_nobody_past_30_seconds() {
        let (mut pacer, now) = (Pacer::default(), Instant::now());
        let turns: Vec<_> = (0..10_000)
            .map(|_| pacer.next_start(now, now) - now)
            .collect();
        assert_eq!((turns[64], turns[264].as_secs_f64()), (Duration::ZERO, 1.0));
        assert_eq!(turns[9_999], CEILING);
        let later = now + Duration::from_secs(31);
        assert_eq!(pacer.next_start(later, later), later);
    }

    #[test]
    fn a_failure_lasts_only_after_a_second_try_and_a_busy_server_gets_longer() {
        let now = Instant::now();
        for (code, grace) in [(403, GRACE), (429, GRACE_WHEN_BUSY)] {
            let first = Trouble::after(None, status(code, None), now);
            assert_eq!(first.lasting_from(), None);
            let second = Trouble::after(Some(first), status(code, None), now + FIRST);
            assert_eq!(second.lasting_from(), Some(now + grace));
        }
    }
}
