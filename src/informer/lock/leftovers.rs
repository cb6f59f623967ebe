//! Frees what a commit has replaced.

use std::sync::Arc;

use crate::{feed::let_others_run, informer::Informer, store::Edit};

/// How many entries are freed at a time. That takes about a third of a millisecond.
const SLICE: usize = 512;

/// What a commit has replaced. Dropping it frees everything at once.
pub(super) struct Leftovers {
    pub(super) informer: Arc<Informer>,
    /// The edits hold the last references to the old entries, apart from those of subscribers.
    pub(super) edits: Vec<Edit>,
    /// The number of edits, if they removed so much that spare capacity should be freed.
    pub(super) shrunk_by: Option<usize>,
}

impl Leftovers {
    /// Frees them on the async worker, which allocated them. If another thread freed them all at
    /// once, glibc would leave the tidying up to that worker's next large allocation, which then
    /// takes 10 ms for 50,000 objects. Each slice is such an allocation, so that work is spread too.
    pub(super) async fn free_in_slices(mut self) {
        while self.edits.len() > SLICE {
            drop(self.edits.split_off(self.edits.len() - SLICE));
            let_others_run().await;
        }
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        self.edits = Vec::new();
        if let Some(gone) = self.shrunk_by {
            let informer = self.informer.clone();
            let left = informer.read(|state| state.table.objects().len());
            self.informer
                .in_background_if_many(left + gone, move || informer.give_back_memory(left == 0));
        }
    }
}
