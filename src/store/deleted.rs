//! The last versions of deleted objects, each with the time of its deletion.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use super::{Entry, Gauge, gauge::Footprint};
use crate::syntax::key::{Key, Span};

/// What keeping an object costs beside its entry: its key, and its place in the map.
const BOOKKEEPING: usize = 170;

pub(crate) type Deletion = (Arc<Entry>, Instant);

#[derive(Default)]
pub(crate) struct Deleted {
    /// One name may have had several objects, which the hash of the uid tells apart.
    objects: BTreeMap<(Key, u64), Deletion>,
    footprint: Option<Footprint>,
}

fn place_of(entry: &Entry) -> (Key, u64) {
    (entry.key(), entry.uid())
}

impl Deleted {
    pub(crate) fn len(&self) -> usize {
        self.objects.len()
    }

    /// When this very entry was deleted, if it is here.
    pub(crate) fn time_of(&self, entry: &Arc<Entry>) -> Option<Instant> {
        let found = (!self.objects.is_empty()).then(|| self.objects.get(&place_of(entry)))?;
        found
            .filter(|(own, _)| Arc::ptr_eq(own, entry))
            .map(|(_, at)| *at)
    }

    /// Those of the span, or those with one name in its namespace.
    pub(crate) fn within(
        &self,
        span: Span<'_>,
        name: Option<&str>,
    ) -> impl Iterator<Item = &Deletion> + use<'_> {
        let range = match (span, name) {
            (Span::All, _) => self.objects.range(..),
            (Span::Namespace(namespace), Some(name)) => {
                let key = Key::new(namespace, name);
                self.objects.range((key.clone(), 0)..=(key, u64::MAX))
            }
            (Span::Namespace(namespace), None) => {
                let [first, last] = ["", "\u{10ffff}"].map(|name| (Key::new(namespace, name), 0));
                self.objects.range(first..last)
            }
        };
        range.map(|(_, deletion)| deletion)
    }

    /// Gives the version of the same object that it replaces, if there was one.
    pub(super) fn insert(&mut self, entry: &Arc<Entry>, gauge: &Arc<Gauge>) -> Option<Arc<Entry>> {
        let earlier = (self.objects).insert(place_of(entry), (entry.clone(), Instant::now()));
        let footprint = self.footprint.get_or_insert_with(|| Footprint::new(gauge));
        footprint.set(self.objects.len() * BOOKKEEPING);
        Some(earlier?.0)
    }

    /// Says whether this very entry was here.
    pub(super) fn remove(&mut self, entry: &Arc<Entry>) -> bool {
        let was_here =
            self.time_of(entry).is_some() && self.objects.remove(&place_of(entry)).is_some();
        let bytes = self.objects.len() * BOOKKEEPING;
        self.footprint.iter_mut().for_each(|own| own.set(bytes));
        was_here
    }
}
