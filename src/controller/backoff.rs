//! How long an object that keeps failing waits.

use std::{fmt, time::Duration};

use crate::cache::hooks::Delays;

/// A ready-made error policy, for [`Controller::run_with_backoff`](super::Controller::run_with_backoff).
///
/// Each object has its own delay. It doubles with each retry that fails, and starts afresh after a
/// success or when the object goes. Up to a quarter is taken off at random, so that objects which
/// failed together do not come back together.
///
/// A change does not wait for the delay. If the reconcile that it causes fails too, the delay stays
/// as long as it was, so a burst of changes cannot put the next retry minutes away. A resync
/// does wait for the delay, and so does a change that the object's own reconcile made.
///
/// ```
/// use std::time::Duration;
///
/// use kube_cache::controller::Backoff;
///
/// #[derive(Debug, thiserror::Error)]
/// enum Error {
///     #[error("the spec is invalid")]
///     Invalid,
///     #[error(transparent)]
///     Kube(#[from] kube::Error),
/// }
///
/// let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(60))
///     .final_when(|error: &Error| matches!(error, Error::Invalid));
/// ```
#[doc(alias("RateLimiter", "error_policy"))]
#[must_use]
pub struct Backoff<E> {
    pub(super) delays: Delays,
    is_final: Box<dyn Fn(&E) -> bool + Send + Sync>,
}

impl<E> Backoff<E> {
    /// Makes a back-off that waits for `first` after one failure, and never for more than
    /// `longest`. Either counts as a millisecond if it is less. `Backoff::default()` has one second
    /// and five minutes.
    pub fn new(first: Duration, longest: Duration) -> Self {
        let [first, longest] = [first, longest].map(|delay| delay.max(Duration::from_millis(1)));
        Self {
            delays: Delays { first, longest },
            is_final: Box::new(|_| false),
        }
    }

    /// Says which errors no retry can mend, such as an invalid spec. By default there are none.
    ///
    /// After such an error the object is not retried, and resyncs pass it over. It is reconciled
    /// again when it or an object that it depends on changes, or when an outside trigger asks for it.
    #[doc(alias = "TerminalError")]
    pub fn final_when(mut self, is_final: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.is_final = Box::new(is_final);
        self
    }

    pub(super) fn is_final(&self, error: &E) -> bool {
        (self.is_final)(error)
    }
}

impl<E> Default for Backoff<E> {
    fn default() -> Self {
        Self::new(Delays::DEFAULT.first, Delays::DEFAULT.longest)
    }
}

impl<E> fmt::Debug for Backoff<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backoff")
            .field("first", &self.delays.first)
            .field("longest", &self.delays.longest)
            .finish_non_exhaustive()
    }
}
