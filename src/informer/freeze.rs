//! Lets an informer outlive its runtime.

use super::Informer;

impl Informer {
    /// Ends every feed. What the table has stays readable, and counts as fresh.
    pub(crate) fn freeze(&self) {
        let feeds: Vec<_> = self.read(|state| state.feeds.values().cloned().collect());
        feeds.iter().for_each(|feed| feed.freeze());
    }
}
