//! Entries in order of namespace and name.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    ops::AddAssign,
    sync::Arc,
};

use super::Entry;

#[derive(Default)]
pub(crate) struct Objects {
    namespaces: BTreeMap<Box<str>, Namespace>,
    len: usize,
}

#[derive(Default)]
struct Namespace {
    entries: BTreeSet<ByName>,
    bytes: usize,
    json_bytes: usize,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Totals {
    pub(crate) objects: usize,
    /// Without what objects share.
    pub(crate) bytes: usize,
    pub(crate) json_bytes: usize,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
        self.json_bytes += other.json_bytes;
    }
}

impl Objects {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<&Arc<Entry>> {
        Some(
            &self
                .namespaces
                .get(namespace)?
                .entries
                .get(name.as_bytes())?
                .0,
        )
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&str, Totals)> {
        self.namespaces.iter().map(|(name, namespace)| {
            let Namespace {
                entries,
                bytes,
                json_bytes,
            } = namespace;
            (
                &**name,
                Totals {
                    objects: entries.len(),
                    bytes: *bytes,
                    json_bytes: *json_bytes,
                },
            )
        })
    }

    pub(crate) fn in_namespace(&self, name: &str) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.namespaces
            .get(name)
            .into_iter()
            .flat_map(Namespace::iter)
    }

    pub(crate) fn count_in(&self, namespace: &str) -> usize {
        self.namespaces
            .get(namespace)
            .map_or(0, |namespace| namespace.entries.len())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.namespaces.values().flat_map(Namespace::iter)
    }

    pub(super) fn insert(&mut self, entry: Arc<Entry>) {
        let namespace = match self.namespaces.get_mut(entry.namespace()) {
            Some(namespace) => namespace,
            None => self.namespaces.entry(entry.namespace().into()).or_default(),
        };
        namespace.bytes += entry.size();
        namespace.json_bytes += entry.json_len();
        match namespace.entries.replace(ByName(entry)) {
            Some(old) => namespace.discount(&old.0),
            None => self.len += 1,
        }
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        let Some(namespace) = self.namespaces.get_mut(entry.namespace()) else {
            return;
        };
        if let Some(old) = namespace.entries.take(entry.name_bytes()) {
            namespace.discount(&old.0);
            self.len -= 1;
        }
        if namespace.entries.is_empty() {
            self.namespaces.remove(entry.namespace());
        }
    }
}

impl Namespace {
    fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().map(|entry| &entry.0)
    }

    fn discount(&mut self, entry: &Entry) {
        self.bytes -= entry.size();
        self.json_bytes -= entry.json_len();
    }
}

/// Defines an entry that compares by a part of its key, which is so not held a second time.
macro_rules! ordered_entry {
    ($name:ident, $key:ident) => {
        #[derive(Clone)]
        pub(super) struct $name(pub(super) Arc<Entry>);

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                self.0.$key().cmp(&other.0.$key())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.0.$key() == other.0.$key()
            }
        }

        impl Eq for $name {}
    };
}

ordered_entry!(ByName, name_bytes);
ordered_entry!(ByKey, order);

impl Borrow<[u8]> for ByName {
    fn borrow(&self) -> &[u8] {
        self.0.name_bytes()
    }
}

impl std::hash::Hash for ByKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.order().hash(state);
    }
}
