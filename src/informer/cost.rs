//! Tells the user, once, when reading a kind costs much memory or much time.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Informer, InformerState};
use crate::store::decoded::{DEFAULT_BUDGET, View};

const WINDOW: Duration = Duration::from_secs(60);
/// A kind is thrashing if, within the window, more repeated reads find no room than it has objects,
/// and at least this many, which take a good part of a second.
const LEAST_DECODES: u64 = 2000;

#[derive(Default)]
pub(super) struct CostWarnings {
    thrash: Mutex<Thrash>,
    has_told_of_lists: AtomicBool,
}

/// Counts repeated decodes, to tell when a kind is thrashing.
#[derive(Default)]
enum Thrash {
    #[default]
    Quiet,
    Counting {
        since: Instant,
        repeats: u64,
    },
    Warned,
}

impl Thrash {
    /// Returns the decodes within the window, the first time that they are too many.
    fn note(&mut self, repeats: u64, objects: usize) -> Option<u64> {
        let (since, repeats) = match *self {
            Self::Warned => return None,
            Self::Counting {
                since,
                repeats: earlier,
            } if since.elapsed() < WINDOW => (since, earlier + repeats),
            _ => (Instant::now(), repeats),
        };
        let is_too_many = repeats > LEAST_DECODES.max(objects as u64);
        *self = match is_too_many {
            true => Self::Warned,
            false => Self::Counting { since, repeats },
        };
        is_too_many.then_some(repeats)
    }
}

/// Warns the user if reading this kind has become costly. Call it after a read that may have
/// decoded something.
pub(crate) fn note_cost<K>(informer: &Informer, view: &View<K>) {
    let objects = || informer.read(|state| state.table.objects().len());
    let has_told = &informer.warnings.has_told_of_lists;
    if view.listed_bytes() > DEFAULT_BUDGET
        && !has_told.load(Relaxed)
        && !has_told.swap(true, Relaxed)
    {
        tracing::warn!(
            kind = informer.read(InformerState::label),
            objects = objects(),
            decoded_bytes = view.listed_bytes(),
            "a long list repeats, so its objects stay decoded until it has stopped for a \
             minute; to save that memory, query by label, `at` or an index, read \
             `without_managed_fields()` or a slim type, use `iter()`, or set decodedBudget"
        );
    }
    let repeats = view.take_repeats();
    if repeats > 0 {
        let objects = objects();
        let decodes = informer.warnings.thrash.lock().note(repeats, objects);
        if let Some(decodes_in_a_minute) = decodes {
            tracing::warn!(
                kind = informer.read(InformerState::label),
                objects,
                decodes_in_a_minute,
                "objects are decoded again and again, as they do not fit the decoded budget \
                 or the memory limit; query an index, read `without_managed_fields()` or a \
                 slim type, raise decodedBudget, or set `storage: decoded` for the kind"
            );
        }
    }
}
