//! A namespace and a set of labels, held once for all the objects that have them.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, Weak},
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Header, Provenance};

pub(super) struct InternedMeta {
    /// The namespace, then each label's key and value, with nothing between them. The owners
    /// follow if the transform may change them.
    text: Box<str>,
    /// Where the namespace and each key and value end.
    ends: Box<[u32]>,
    pub(super) provenance: Arc<Provenance>,
}

impl InternedMeta {
    fn new(header: &Header<'_>, provenance: &Arc<Provenance>) -> Self {
        let mut text = String::with_capacity(parts(header).map(str::len).sum());
        let mut ends = Vec::with_capacity(1 + 2 * header.labels.len());
        for part in parts(header) {
            text.push_str(part);
            ends.push(text.len() as u32);
        }
        text.push_str(&provenance.hidden.owners(header));
        let meta = Self {
            text: text.into(),
            ends: ends.into(),
            provenance: provenance.clone(),
        };
        provenance.gauge.add(meta.size());
        meta
    }

    fn size(&self) -> usize {
        super::arc_size::<Self>() + self.text.len() + size_of_val(&*self.ends)
    }

    #[inline]
    pub(super) fn namespace(&self) -> &str {
        &self.text[..self.ends[0] as usize]
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ends.windows(3).step_by(2).map(|ends| {
            let [start, middle, end] = [0, 1, 2].map(|at| ends[at] as usize);
            (&self.text[start..middle], &self.text[middle..end])
        })
    }

    pub(super) fn hidden_owners(&self) -> &str {
        &self.text[self.ends[self.ends.len() - 1] as usize..]
    }

    pub(super) fn describes(&self, header: &Header<'_>, provenance: &Arc<Provenance>) -> bool {
        Arc::ptr_eq(&self.provenance, provenance)
            && self.namespace() == header.namespace
            && self.hidden_owners() == provenance.hidden.owners(header)
            && self
                .labels()
                .eq(header.labels.iter().map(|(key, value)| (&**key, &**value)))
    }
}

impl Drop for InternedMeta {
    fn drop(&mut self) {
        self.provenance.gauge.sub(self.size());
    }
}

fn parts<'a>(header: &'a Header<'_>) -> impl Iterator<Item = &'a str> {
    let labels = header
        .labels
        .iter()
        .flat_map(|(key, value)| [&**key, &**value]);
    std::iter::once(&*header.namespace).chain(labels)
}

/// Finds shared values by hash without keeping them alive.
pub(super) struct WeakTable<T>(HashTable<(u64, Weak<T>)>);

impl<T> Default for WeakTable<T> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<T> WeakTable<T> {
    pub(super) fn get(&self, hash: u64) -> Option<Arc<T>> {
        self.0.find(hash, |slot| slot.0 == hash)?.1.upgrade()
    }

    pub(super) fn set(&mut self, hash: u64, value: &Arc<T>) {
        // Dead pointers are swept out before the table grows, so that they never outnumber the live
        // ones for long.
        if self.0.len() == self.0.capacity() {
            self.sweep();
            self.0.reserve(self.0.len() / 4 + 1, |slot| slot.0);
        }
        let slot = self.0.entry(hash, |slot| slot.0 == hash, |slot| slot.0);
        slot.insert((hash, Arc::downgrade(value)));
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.allocation_size()
    }

    pub(super) fn sweep(&mut self) {
        self.0.retain(|slot| slot.1.strong_count() > 0);
        self.0.shrink_to_fit(|slot| slot.0);
    }
}

#[derive(Default)]
pub(super) struct Interner {
    pub(super) known: WeakTable<InternedMeta>,
    hasher: RandomState,
}

impl Interner {
    pub(super) fn intern(
        &mut self,
        header: &Header<'_>,
        provenance: &Arc<Provenance>,
    ) -> Arc<InternedMeta> {
        let mut hasher = self.hasher.build_hasher();
        parts(header).for_each(|part| part.hash(&mut hasher));
        provenance.hidden.owners(header).hash(&mut hasher);
        let hash = hasher.finish();
        self.known
            .get(hash)
            .filter(|meta| meta.describes(header, provenance))
            .unwrap_or_else(|| {
                let meta = Arc::new(InternedMeta::new(header, provenance));
                self.known.set(hash, &meta);
                meta
            })
    }
}
