//! Chooses between a list of everything and lists of single namespaces, by what they have taken.

use std::time::Duration;

/// Up to so many namespaces are always listed one by one.
const FEW: usize = 32;

pub(super) struct ListCosts {
    of_all: Duration,
    /// A moving average.
    of_one: Duration,
}

impl ListCosts {
    pub(super) fn new() -> Self {
        Self {
            of_all: Duration::ZERO,
            of_one: Duration::from_millis(10),
        }
    }

    pub(super) fn note_all(&mut self, took: Duration) {
        // Only lists of single namespaces can correct their average, so they must get another chance.
        (self.of_all, self.of_one) = (took, self.of_one / 2);
    }

    pub(super) fn note_one(&mut self, took: Duration) {
        self.of_one = (self.of_one * 7 + took) / 8;
    }

    pub(super) fn prefers_all(&self, namespaces: usize) -> bool {
        let apart = (self.of_one).saturating_mul(namespaces.try_into().unwrap_or(u32::MAX));
        namespaces > FEW && apart >= self.of_all
    }
}
