//! Decides when queries have paid for an index, and when an index is no longer worth its memory.

use parking_lot::Mutex;

use crate::store::{Extractor, decoded::IDLE_TICKS};

/// How many filters are kept track of. The one that was noted first makes way.
const MAX_TRACKED: usize = 32;
/// Up to this many objects, filtering by label is as quick as keeping an index. Labels are at hand,
/// whereas any other filter must unpack each object.
const FEW_BY_LABEL: usize = 512;
const FEW: usize = 8;
/// The filters that have lately had to look at object after object.
#[derive(Default)]
pub(super) struct Demand(Mutex<Vec<Tracked>>);

struct Tracked {
    extractor: Extractor,
    looked_at: usize,
    /// The age of the count. It begins anew each minute, or a trickle of small queries would add up
    /// in the end.
    ticks: u16,
    /// An index is tried only once a minute, since one that did not fit would not fit again.
    was_due: bool,
}

impl Demand {
    /// Notes that a filter is about to look at so many objects, and says whether an index of all
    /// `total` would by now have been cheaper. One query alone never says so.
    pub(super) fn note(&self, extractor: &Extractor, objects: usize, total: usize) -> bool {
        let is_worth_it = match extractor {
            Extractor::Label(_) => objects >= FEW_BY_LABEL,
            _ => objects > 0 && total > FEW,
        };
        if !is_worth_it {
            return false;
        }
        let mut all = self.0.lock();
        let Some(at) = all.iter().position(|known| known.extractor == *extractor) else {
            if all.len() == MAX_TRACKED {
                all.remove(0);
            }
            all.push(Tracked {
                extractor: extractor.clone(),
                looked_at: objects,
                ticks: 0,
                was_due: false,
            });
            return false;
        };
        let tracked = &mut all[at];
        tracked.looked_at += objects;
        tracked.looked_at >= total + total / 2 && !std::mem::replace(&mut tracked.was_due, true)
    }

    pub(super) fn age(&self) {
        let mut all = self.0.lock();
        all.retain_mut(|tracked| {
            tracked.ticks += 1;
            tracked.ticks <= IDLE_TICKS
        });
        all.shrink_to_fit();
    }
}
