//! Logs what an apply has to say beside its outcome, each thing once.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;

use crate::apply::{Applied, Fingerprint, Ignore, IgnoreRule, endpoint::Name};

/// How many ignore rules are checked for typos. There must be a bound, since a caller may make new
/// rules for each call.
const WATCHED_RULES: usize = 1024;

/// How many warnings of withheld values are remembered, before all are forgotten.
const REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Warnings {
    /// The rules that have matched something, or have been warned of.
    seen_rules: Mutex<HashSet<IgnoreRule>>,
    /// A hash of each object and desired value that was warned of.
    seen_withheld: Mutex<HashSet<u64>>,
    hasher: RandomState,
}

impl Warnings {
    pub(super) fn of_typos(&self, kind: &str, name: &Name, ignore: &Ignore, applied: &Applied) {
        // Rules that name a manager are left out, since it is usual for a manager not to have
        // touched an object yet.
        let rules = ignore.rules().iter();
        for rule in rules.filter(|rule| !matches!(rule, IgnoreRule::Manager(_))) {
            let mut seen = self.seen_rules.lock();
            let is_new =
                seen.len() < WATCHED_RULES && !seen.contains(rule) && seen.insert(rule.clone());
            if is_new && applied.unmatched.contains(rule) {
                let (namespace, name) = (name.key.namespace(), name.key.name());
                tracing::warn!(kind, namespace, name, "the {rule} matches nothing");
            }
        }
    }

    /// Warns of each withheld value once, and again whenever the desired object changes. `intent`
    /// is the fingerprint of the desired object.
    pub(super) fn of_withheld(
        &self,
        kind: &str,
        name: &Name,
        intent: Fingerprint,
        applied: &Applied,
    ) {
        let mut seen = self.seen_withheld.lock();
        if seen.len() >= REMEMBERED {
            seen.clear();
        }
        for path in &applied.withheld {
            if seen.insert(self.hasher.hash_one((name, intent, path))) {
                let (namespace, name) = (name.key.namespace(), name.key.name());
                tracing::warn!(
                    kind,
                    namespace,
                    name,
                    "the desired value of {path} was not sent, since all of it is left to another \
                     field manager"
                );
            }
        }
    }
}
