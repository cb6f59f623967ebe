//! Finds entries by values that were worked out when they came in.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering::Relaxed},
    },
};

use foldhash::HashMap;

use super::{Entry, Gauge, Unreadable, arc_size, gauge::Footprint, objects::ByVersion};
use crate::syntax::path::{Field, Path};

type Function = dyn Fn(&[u8]) -> Result<Vec<String>, Unreadable> + Send + Sync;

/// An entry's values in one index, or why it has none that can be trusted.
pub(crate) type Values = Result<Vec<String>, Unreadable>;

/// Says how an index gets its values from an object.
#[derive(Clone)]
pub(crate) enum Extractor {
    Label(String),
    Path(Path),
    Field(Field),
    Function {
        call: Arc<Function>,
        needs_body: bool,
    },
}

impl PartialEq for Extractor {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Label(a), Self::Label(b)) => a == b,
            (Self::Path(a), Self::Path(b)) => a == b,
            (Self::Field(a), Self::Field(b)) => a == b,
            (Self::Function { call: a, .. }, Self::Function { call: b, .. }) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Extractor {
    pub(crate) fn values(&self, entry: &Entry) -> Values {
        match self {
            Self::Label(key) => Ok(entry.label(key).map(str::to_owned).into_iter().collect()),
            Self::Path(path) if super::sent::leads_to_owner_uids(path) => entry.owner_uids(),
            Self::Path(path) => {
                let json = Unreadable::unpack(entry, !path.is_in_metadata())?;
                Unreadable::check_kept(entry, path)?;
                Ok(path.values(&json).into_iter().map(String::from).collect())
            }
            Self::Field(field) => {
                let json =
                    Unreadable::unpack(entry, !field.paths.iter().all(Path::is_in_metadata))?;
                (field.paths.iter()).try_for_each(|path| Unreadable::check_kept(entry, path))?;
                Ok(vec![field.value(&json)])
            }
            Self::Function { call, needs_body } => call(&Unreadable::unpack(entry, *needs_body)?),
        }
    }
}

/// Tells the indexes of a table apart. Later ones have larger ids.
pub(crate) type IndexId = u64;

/// The bytes of the first node of a set of entries. A set that has outgrown that node takes
/// `SET_MEMBER` for each entry.
const SET_NODE: usize = 104;
const SET_MEMBER: usize = 16;
/// The bytes that it takes to remember an entry that failed, with a short reason.
const FAILURE: usize = 160;

pub(crate) struct IndexTable {
    pub(super) id: IndexId,
    pub(super) extractor: Extractor,
    /// Whether the objects that were there before the index have all been added.
    pub(super) complete: bool,
    by_value: HashMap<Arc<str>, BTreeSet<ByVersion>>,
    /// Each entry's values, by the entry's address. Remembering them means that a user's function
    /// is called once for each version, and need not give the same answer twice.
    by_entry: HashMap<usize, Box<[Arc<str>]>>,
    failed: BTreeMap<ByVersion, Unreadable>,
    /// For how many ticks no query has used it.
    pub(super) idle: AtomicU16,
    /// The bytes of the values, sets and lists that the two maps point to.
    content_bytes: usize,
    /// The index's bytes. They are charged if the user added the index, and only held if it was
    /// made on demand.
    pub(super) footprint: Footprint,
}

/// What a set of entries grows by when it gets its `len`th member.
fn growth(len: usize) -> usize {
    match len {
        0 | 2..=11 => 0,
        1 => SET_NODE,
        // The first split makes a second leaf and a root.
        12 => 3 * SET_NODE,
        _ => SET_MEMBER,
    }
}

fn table_bytes<K, V>(map: &HashMap<K, V>) -> usize {
    map.capacity() * 8 / 7 * (size_of::<(K, V)>() + 1)
}

impl IndexTable {
    pub(super) fn new(id: IndexId, extractor: Extractor, gauge: &Arc<Gauge>) -> Self {
        let (by_value, by_entry, failed) = Default::default();
        Self {
            id,
            extractor,
            complete: false,
            by_value,
            by_entry,
            failed,
            idle: AtomicU16::new(0),
            content_bytes: 0,
            footprint: Footprint::new(gauge),
        }
    }

    pub(crate) fn id(&self) -> IndexId {
        self.id
    }

    pub(crate) fn idle_ticks(&self) -> u16 {
        self.idle.load(Relaxed)
    }

    pub(super) fn is_on_demand(&self) -> bool {
        !self.footprint.is_charged()
    }

    pub(super) fn note_use(&self) {
        if self.idle.load(Relaxed) != 0 {
            self.idle.store(0, Relaxed);
        }
    }

    /// How many entries it has.
    pub(crate) fn len(&self) -> usize {
        self.by_entry.len() + self.failed.len()
    }

    fn measure(&mut self) {
        let tables = table_bytes(&self.by_value) + table_bytes(&self.by_entry);
        (self.footprint).set(tables + self.content_bytes + self.failed.len() * FAILURE);
    }

    /// The entries that have this value, in order of namespace and name.
    pub(crate) fn get(&self, value: &str) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.by_value
            .get(value)
            .into_iter()
            .flatten()
            .map(|entry| &entry.0)
    }

    pub(crate) fn count(&self, value: &str) -> usize {
        self.by_value.get(value).map_or(0, BTreeSet::len)
    }

    pub(crate) fn has(&self, value: &str, entry: &Arc<Entry>) -> bool {
        let values = self.by_entry.get(&Arc::as_ptr(entry).addr());
        values.is_some_and(|values| values.iter().any(|known| **known == *value))
    }

    /// Why it cannot tell the entry's values, if it cannot.
    pub(crate) fn failure(&self, entry: &Arc<Entry>) -> Option<&Unreadable> {
        (!self.failed.is_empty()).then(|| self.failed.get(&ByVersion(entry.clone())))?
    }

    /// The entries whose values could not be worked out, and which may therefore match any query.
    pub(crate) fn failed(&self) -> impl ExactSizeIterator<Item = &Arc<Entry>> {
        self.failed.keys().map(|entry| &entry.0)
    }

    #[expect(
        clippy::mutable_key_type,
        reason = "an entry's atomics have no part in its order"
    )]
    pub(super) fn insert(&mut self, entry: &Arc<Entry>, values: Values) {
        // The entry may be there already, since two threads that add the same index both fill it.
        if self.by_entry.contains_key(&Arc::as_ptr(entry).addr()) {
            return;
        }
        let values = match values {
            Ok(values) if values.is_empty() => return,
            Ok(values) => values,
            Err(why) => {
                self.failed.insert(ByVersion(entry.clone()), why);
                return self.measure();
            }
        };
        self.content_bytes += values.len() * size_of::<Arc<str>>();
        let shared = values.into_iter().map(|value| {
            let known = self.by_value.get_key_value(&*value);
            let value = known.map(|(known, _)| known.clone()).unwrap_or_else(|| {
                self.content_bytes += arc_size::<()>() + value.len();
                value.into()
            });
            let members = self.by_value.entry(value.clone()).or_default();
            if members.insert(ByVersion(entry.clone())) {
                self.content_bytes += growth(members.len());
            }
            value
        });
        let shared = shared.collect();
        self.by_entry.insert(Arc::as_ptr(entry).addr(), shared);
        self.measure();
    }

    pub(super) fn remove(&mut self, entry: &Arc<Entry>) {
        let key = ByVersion(entry.clone());
        self.failed.remove(&key);
        let values = self.by_entry.remove(&Arc::as_ptr(entry).addr());
        for value in values.unwrap_or_default() {
            self.content_bytes -= size_of::<Arc<str>>();
            if let Some(entries) = self.by_value.get_mut(&value)
                && entries.remove(&key)
            {
                self.content_bytes -= growth(entries.len() + 1);
                if entries.is_empty() {
                    self.content_bytes -= arc_size::<()>() + value.len();
                    self.by_value.remove(&value);
                }
            }
        }
        self.measure();
    }

    pub(super) fn shrink(&mut self) {
        self.by_value.shrink_to_fit();
        self.by_entry.shrink_to_fit();
        self.measure();
    }
}
