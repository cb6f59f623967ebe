//! Notices when the same objects are decoded again and again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);
/// A kind is thrashing if, within the window, it is decoded anew this many times over…
const PASSES: u64 = 5;
/// …and that comes to at least this many decodes, which is a good part of a second.
const LEAST_DECODES: u64 = 5000;

/// Counts one kind's repeated decodes.
#[derive(Default)]
pub(super) struct Thrash(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Quiet,
    Counting {
        since: Instant,
        repeats: u64,
    },
    Warned,
}

impl Thrash {
    /// Takes the repeated decodes of one read, in a kind of `objects`.
    pub(super) fn note(&self, repeats: u64, objects: usize, kind: impl FnOnce() -> String) {
        let mut state = self.0.lock();
        let (since, repeats) = match *state {
            State::Warned => return,
            State::Counting {
                since,
                repeats: earlier,
            } if since.elapsed() < WINDOW => (since, earlier + repeats),
            _ => (Instant::now(), repeats),
        };
        if repeats < LEAST_DECODES.max(PASSES * objects as u64) {
            *state = State::Counting { since, repeats };
            return;
        }
        *state = State::Warned;
        drop(state);
        tracing::warn!(
            kind = kind(),
            objects,
            decodes_in_a_minute = repeats,
            "objects are decoded again and again, as they do not fit the decoded budget; query an \
             index, read a slim type, raise decodedBudget, or set `storage: decoded` for the kind"
        );
    }
}
