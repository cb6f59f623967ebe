//! Which updates are worth a reconcile.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use crate::{
    json,
    read::{Object, Reader},
};

/// Picks the updates that trigger a reconcile; see [`Reader::when`].
///
/// It is asked about updates only. An object that appears, goes, is recreated or resynced, or gets a
/// deletion timestamp, always triggers. The built-in predicates decode nothing.
pub struct Predicate<K>(Vec<Test<K>>);

type Function<K> = dyn Fn(&Object<K>, &Object<K>) -> bool + Send + Sync;

enum Test<K> {
    Generation,
    Labels,
    /// A member of `metadata` changed.
    Member(&'static str),
    Function(Box<Function<K>>),
}

/// A kind whose changes trigger a controller: a [`Reader`], or what [`Reader::when`] makes of one.
pub struct Trigger<K> {
    pub(super) reader: Reader<K>,
    pub(super) predicate: Option<Predicate<K>>,
}

impl<K> Reader<K> {
    /// For a [`Controller`](super::Controller): only the updates that pass `predicate` trigger it.
    pub fn when(&self, predicate: Predicate<K>) -> Trigger<K> {
        Trigger {
            reader: self.clone(),
            predicate: Some(predicate),
        }
    }
}

impl<K> Predicate<K> {
    /// The generation changed. Every update passes for an object that has none, such as a ConfigMap.
    pub fn generation() -> Self {
        Self(vec![Test::Generation])
    }

    /// The labels changed.
    pub fn labels() -> Self {
        Self(vec![Test::Labels])
    }

    /// The annotations changed.
    pub fn annotations() -> Self {
        Self::member("annotations")
    }

    /// The finalizers changed.
    pub fn finalizers() -> Self {
        Self::member("finalizers")
    }

    /// `passes(old, new)` says so, or panics.
    pub fn function(
        passes: impl Fn(&Object<K>, &Object<K>) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self(vec![Test::Function(Box::new(passes))])
    }

    /// Passes what either of the two passes.
    #[must_use]
    pub fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn member(name: &'static str) -> Self {
        Self(vec![Test::Member(name)])
    }

    fn passes(&self, old: &Object<K>, new: &Object<K>) -> bool {
        // A new rule changed what is cached of it, which the metadata need not show.
        let reshaped = old.resource_version() == new.resource_version()
            || old.is_metadata_only() != new.is_metadata_only();
        if reshaped {
            return true;
        }
        let (Ok(old_json), Ok(new_json)) = (old.json(), new.json()) else {
            return true;
        };
        let [before, after] =
            [&old_json, &new_json].map(|json| json::member(json, "metadata").unwrap_or_default());
        let changed = |name| json::member(before, name) != json::member(after, name);
        let passes = |test: &Test<K>| match test {
            Test::Generation => {
                changed("generation") || json::member(after, "generation").is_none()
            }
            Test::Labels => old.labels().ne(new.labels()),
            Test::Member(name) => changed(name),
            Test::Function(passes) => {
                catch_unwind(AssertUnwindSafe(|| passes(old, new))).unwrap_or(true)
            }
        };
        changed("deletionTimestamp") || self.0.iter().any(passes)
    }
}

impl<K> Trigger<K> {
    pub(super) fn passes(&self, old: &Object<K>, new: &Object<K>) -> bool {
        self.predicate
            .as_ref()
            .is_none_or(|predicate| predicate.passes(old, new))
    }
}

impl<K> From<Reader<K>> for Trigger<K> {
    fn from(reader: Reader<K>) -> Self {
        Self {
            reader,
            predicate: None,
        }
    }
}

impl<K> From<&Reader<K>> for Trigger<K> {
    fn from(reader: &Reader<K>) -> Self {
        reader.clone().into()
    }
}

impl<K> fmt::Debug for Predicate<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.0.iter().map(|test| match test {
            Test::Generation => "generation",
            Test::Labels => "labels",
            Test::Member(name) => name,
            Test::Function(_) => "function",
        });
        f.debug_list().entries(names).finish()
    }
}

impl<K> fmt::Debug for Trigger<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trigger")
            .field("reader", &self.reader)
            .field("predicate", &self.predicate)
            .finish()
    }
}
