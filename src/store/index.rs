//! Finds entries by values that were worked out when they came in.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use super::{Entry, Unreadable, objects::ByVersion};
use crate::path::Path;

type Function = dyn Fn(&[u8]) -> Result<Vec<String>, Unreadable> + Send + Sync;

/// An entry's values in one index, or why it has none that can be trusted.
pub(crate) type Values = Result<Vec<String>, Unreadable>;

/// What an index goes by.
#[derive(Clone)]
pub(crate) enum Extractor {
    Label(String),
    Path(Path),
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
            (Self::Function { call: a, .. }, Self::Function { call: b, .. }) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Extractor {
    pub(super) fn is_label(&self) -> bool {
        matches!(self, Self::Label(_))
    }

    pub(crate) fn values(&self, entry: &Entry) -> Values {
        match self {
            Self::Label(key) => Ok(entry.label(key).map(str::to_owned).into_iter().collect()),
            Self::Path(path) if super::sent::leads_to_owner_uids(path) => entry.owner_uids(),
            Self::Path(path) => {
                let json = Unreadable::unpack(entry, !path.is_in_metadata())?;
                Ok(path.values(&json).into_iter().map(String::from).collect())
            }
            Self::Function { call, needs_body } => call(&Unreadable::unpack(entry, *needs_body)?),
        }
    }
}

pub(crate) struct IndexTable {
    pub(super) extractor: Extractor,
    /// The objects that were there before it have been added.
    pub(super) complete: bool,
    by_value: HashMap<Arc<str>, BTreeSet<ByVersion>>,
    /// By the entry's address. Remembering the values means that a user's function is called once
    /// for each version, and need not give the same answer twice.
    by_entry: HashMap<usize, Box<[Arc<str>]>>,
    failed: BTreeMap<ByVersion, Unreadable>,
}

impl IndexTable {
    pub(super) fn new(extractor: Extractor) -> Self {
        let (by_value, by_entry, failed) = Default::default();
        Self {
            extractor,
            complete: false,
            by_value,
            by_entry,
            failed,
        }
    }

    /// In order of namespace and name.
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

    /// The entries that may or may not have a value.
    pub(crate) fn failed(&self) -> impl Iterator<Item = (&Arc<Entry>, &Unreadable)> {
        self.failed.iter().map(|(entry, why)| (&entry.0, why))
    }

    pub(super) fn insert(&mut self, entry: &Arc<Entry>, values: Values) {
        // Two threads that add one index both fill it.
        if self.by_entry.contains_key(&Arc::as_ptr(entry).addr()) {
            return;
        }
        let values = match values {
            Ok(values) if values.is_empty() => return,
            Ok(values) => values,
            Err(why) => {
                self.failed.insert(ByVersion(entry.clone()), why);
                return;
            }
        };
        let shared = values.into_iter().map(|value| {
            let known = self
                .by_value
                .get_key_value(&*value)
                .map(|(known, _)| known.clone());
            let value = known.unwrap_or_else(|| value.into());
            self.by_value
                .entry(value.clone())
                .or_default()
                .insert(ByVersion(entry.clone()));
            value
        });
        self.by_entry
            .insert(Arc::as_ptr(entry).addr(), shared.collect());
    }

    pub(super) fn remove(&mut self, entry: &Arc<Entry>) {
        let key = ByVersion(entry.clone());
        self.failed.remove(&key);
        for value in self
            .by_entry
            .remove(&Arc::as_ptr(entry).addr())
            .unwrap_or_default()
        {
            if let Some(entries) = self.by_value.get_mut(&value) {
                entries.remove(&key);
                if entries.is_empty() {
                    self.by_value.remove(&value);
                }
            }
        }
    }

    pub(super) fn shrink(&mut self) {
        self.by_value.shrink_to_fit();
        self.by_entry.shrink_to_fit();
    }
}
