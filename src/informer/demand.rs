//! Decides when queries have paid for an index, and when an index is no longer worth its memory.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Informer;
use crate::store::{Extractor, decoded::IDLE_TICKS};

/// How many filters are kept track of. The one that was noted first makes way.
const MAX_TRACKED: usize = 32;
/// Up to this many objects, filtering by label is as quick as keeping an index. Labels are at hand,
/// whereas any other filter must unpack each object.
const FEW_BY_LABEL: usize = 512;
const FEW: usize = 8;
/// The estimated bytes for each object in an index where no two objects have the same value.
const BYTES_EACH: usize = 320;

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
    fn note(&self, extractor: &Extractor, objects: usize, total: usize) -> bool {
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

    fn age(&self) {
        let mut all = self.0.lock();
        all.retain_mut(|tracked| {
            tracked.ticks += 1;
            tracked.ticks <= IDLE_TICKS
        });
        all.shrink_to_fit();
    }
}

impl Informer {
    /// Notes that a filter with no index is about to look at `objects` of the kind's `total`.
    /// Returns `true` if it has made an index for the filter instead.
    pub(crate) fn index_if_due(
        self: &Arc<Self>,
        extractor: &Extractor,
        objects: usize,
        total: usize,
    ) -> bool {
        let is_worth_it = match extractor {
            Extractor::Label(_) => objects >= FEW_BY_LABEL,
            _ => objects > 0 && total > FEW,
        };
        is_worth_it
            && self.demand.note(extractor, objects, total)
            && self.context().memory.room() > total * BYTES_EACH
            && self.read(|state| state.table.may_index_on_demand(extractor))
            && self.index_on_demand(extractor)
    }

    /// Call it once a tick. It frees what has been idle.
    pub(crate) fn tick(self: &Arc<Self>) {
        self.demand.age();
        self.masks.sweep();
        self.views.sweep_stand_ins();
        self.packer.rest();
        if self.read(|state| state.table.age_indexes(IDLE_TICKS)) {
            self.drop_indexes_on_demand(|index| index.idle_ticks() > IDLE_TICKS);
        }
    }

    /// Frees all that only makes queries and packing quicker.
    pub(crate) fn make_room(self: &Arc<Self>) {
        self.packer.rest();
        self.drop_indexes_on_demand(|_| true);
    }
}
