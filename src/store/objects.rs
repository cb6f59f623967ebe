//! Entries in order of namespace and name.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    ops::AddAssign,
    sync::Arc,
};

use super::{Edit, Entry};

/// The bytes that a namespace costs: its name, its place in the map, and the first node of its set.
const NAMESPACE_BYTES: usize = 224;

/// The entries of a kind. Cloning is cheap, since the clones share each namespace's entries until
/// one of them changes these.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    namespaces: BTreeMap<Arc<str>, Arc<NamespaceObjects>>,
    len: usize,
}

#[derive(Clone, Default)]
pub(crate) struct NamespaceObjects {
    entries: BTreeSet<ByName>,
    bytes: usize,
    json_bytes: usize,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Totals {
    pub(crate) objects: usize,
    /// The sum of the entries' sizes, without what they share.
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

    /// The bytes of bookkeeping that are not counted in any entry's size.
    pub(crate) fn own_bytes(&self) -> usize {
        self.namespaces.len() * NAMESPACE_BYTES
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

    /// Whether this very entry is there.
    pub(crate) fn holds(&self, entry: &Arc<Entry>) -> bool {
        let held = self.get(entry.namespace(), entry.name());
        held.is_some_and(|held| Arc::ptr_eq(held, entry))
    }

    pub(crate) fn namespace(&self, name: &str) -> Option<&Arc<NamespaceObjects>> {
        self.namespaces.get(name)
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&Arc<str>, &Arc<NamespaceObjects>)> {
        self.namespaces.iter()
    }

    pub(crate) fn in_namespace(&self, name: &str) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.namespaces
            .get(name)
            .into_iter()
            .flat_map(|namespace| namespace.iter())
    }

    pub(crate) fn count_in(&self, namespace: &str) -> usize {
        self.namespaces
            .get(namespace)
            .map_or(0, |namespace| namespace.entries.len())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.namespaces
            .values()
            .flat_map(|namespace| namespace.iter())
    }

    pub(crate) fn edit(&mut self, edits: &[Edit]) {
        for edit in edits {
            match edit {
                Edit::Put { new, .. } => self.insert(new.clone()),
                Edit::Remove { old, .. } => self.remove(old),
            }
        }
    }

    fn insert(&mut self, entry: Arc<Entry>) {
        let namespace = match self.namespaces.get_mut(entry.namespace()) {
            Some(namespace) => namespace,
            None => self.namespaces.entry(entry.namespace().into()).or_default(),
        };
        let namespace = Arc::make_mut(namespace);
        namespace.bytes += entry.size();
        namespace.json_bytes += entry.json_len();
        match namespace.entries.replace(ByName(entry)) {
            Some(old) => namespace.discount(&old.0),
            None => self.len += 1,
        }
    }

    fn remove(&mut self, entry: &Entry) {
        let Some(namespace) = self.namespaces.get_mut(entry.namespace()) else {
            return;
        };
        let namespace = Arc::make_mut(namespace);
        if let Some(old) = namespace.entries.take(entry.name_bytes()) {
            namespace.discount(&old.0);
            self.len -= 1;
        }
        if namespace.entries.is_empty() {
            self.namespaces.remove(entry.namespace());
        }
    }
}

impl NamespaceObjects {
    pub(crate) fn totals(&self) -> Totals {
        Totals {
            objects: self.entries.len(),
            bytes: self.bytes,
            json_bytes: self.json_bytes,
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().map(|entry| &entry.0)
    }

    fn discount(&mut self, entry: &Entry) {
        self.bytes -= entry.size();
        self.json_bytes -= entry.json_len();
    }
}

/// Defines a wrapper that orders entries by a part of their key, so that a set need not store the
/// key again.
macro_rules! ordered_entry {
    ($name:ident, $key:expr) => {
        #[derive(Clone)]
        pub(super) struct $name(pub(super) Arc<Entry>);

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                $key(&self.0).cmp(&$key(&other.0))
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                $key(&self.0) == $key(&other.0)
            }
        }

        impl Eq for $name {}
    };
}

ordered_entry!(ByName, Entry::name_bytes);
ordered_entry!(ByKey, Entry::order);
ordered_entry!(ByVersion, key_and_address);

/// During a large commit an index has two versions of an object, and must tell them apart.
fn key_and_address(entry: &Entry) -> ((&str, &[u8]), *const Entry) {
    (entry.order(), entry)
}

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
