//! Says when a collection is worth searching for entries that are no longer needed.

/// A sweep is due once the collection has doubled since the last one, so that sweeps cost each entry
/// a constant time.
#[derive(Default)]
pub(crate) struct Sweeps {
    len_after_last: usize,
}

impl Sweeps {
    pub(crate) fn is_due(&self, len: usize) -> bool {
        const FEW: usize = 16;
        len > 2 * self.len_after_last + FEW
    }

    pub(crate) fn note_done(&mut self, len: usize) {
        self.len_after_last = len;
    }

    /// Notes that entries have gone in some other way.
    pub(crate) fn note_shrunk(&mut self, len: usize) {
        self.len_after_last = self.len_after_last.min(len);
    }
}
