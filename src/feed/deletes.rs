//! Deletes that wait to be confirmed, in a feed with several label selectors.
//!
//! A watch reports an object that stops matching its selector as deleted. The object may match
//! another selector, whose watch may be behind, so only a list of all of them can tell.

use std::{
    collections::BTreeMap,
    ops::Bound::{Included, Unbounded},
    time::Duration,
};

use tokio::time::Instant;

use crate::{syntax::key::Key, transport::Raw};

/// This many checks may follow each other at once. After them, deletes gather for `INTERVAL`.
const BURST: u32 = 8;
const INTERVAL: Duration = Duration::from_secs(1);
/// Deletes whose last states have this much JSON do not wait for more.
const MAX_BYTES: usize = 8 << 20;
/// Listing this many objects is taken to cost as much as one more request.
const OBJECTS_PER_REQUEST: usize = 500;

#[derive(Default)]
pub(super) struct UnconfirmedDeletes {
    last_states: BTreeMap<Key, Raw>,
    bytes: usize,
    /// Limits the rate of checks. Each one moves this time on by `INTERVAL`.
    paid_until: Option<Instant>,
    /// The earliest start of the next check. After a slow one, this leaves time to read the deletes
    /// that came meanwhile.
    not_before: Option<Instant>,
}

/// What to list: the feed's whole scope, one namespace, or one name in it.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Check {
    pub(super) namespace: Option<Box<str>>,
    pub(super) name: Option<Box<str>>,
}

impl UnconfirmedDeletes {
    pub(super) fn add(&mut self, key: Key, last_state: &Raw) {
        self.bytes += last_state.json.len();
        self.last_states.insert(key, last_state.copied());
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.last_states.contains_key(key)
    }

    pub(super) fn clear(&mut self) {
        (self.last_states, self.bytes) = (BTreeMap::new(), 0);
    }

    /// When to check them; `None` if there are none.
    pub(super) fn due_at(&self, now: Instant) -> Option<Instant> {
        if self.last_states.is_empty() {
            return None;
        }
        let allowed = self
            .paid_until
            .and_then(|until| until.checked_sub(INTERVAL * (BURST - 1)));
        let due = allowed
            .max(self.not_before)
            .filter(|_| self.bytes < MAX_BYTES);
        Some(due.map_or(now, |due| due.max(now)))
    }

    /// Notes a check that has succeeded.
    pub(super) fn end_check(&mut self, began: Instant, now: Instant) {
        self.clear();
        self.not_before = Some(now + INTERVAL.min(now - began));
    }

    /// Chooses the cheapest lists that cover all waiting deletes. `count` estimates how many
    /// objects a list of one namespace, or of all, would bring. Such a list takes `filters` times
    /// as many requests as a list by name.
    pub(super) fn begin_check(
        &mut self,
        count: impl Fn(Option<&str>) -> usize,
        filters: usize,
        now: Instant,
    ) -> Vec<Check> {
        let paid_until = self.paid_until.map_or(now, |until| until.max(now));
        self.paid_until = Some((paid_until + INTERVAL).min(now + INTERVAL * BURST));

        let mut by_namespace = BTreeMap::<&str, Vec<&str>>::new();
        for (namespace, name) in self.last_states.keys().map(Key::parts) {
            by_namespace.entry(namespace).or_default().push(name);
        }
        let check = |namespace: Option<&str>, name: Option<&str>| Check {
            namespace: namespace.filter(|text| !text.is_empty()).map(Box::from),
            name: name.map(Box::from),
        };
        let cost = |namespace| filters + count(namespace) / OBJECTS_PER_REQUEST;
        let (mut checks, mut total) = (Vec::new(), 0);
        for (namespace, names) in by_namespace {
            let whole = cost(Some(namespace));
            total += whole.min(names.len());
            if whole < names.len() {
                checks.push(check(Some(namespace), None));
            } else {
                checks.extend(names.iter().map(|name| check(Some(namespace), Some(name))));
            }
        }
        if cost(None) < total {
            checks = vec![check(None, None)];
        }
        checks
    }

    /// The deletes that a check covers.
    pub(super) fn covered_by(&self, check: &Check) -> impl Iterator<Item = (&Key, &Raw)> {
        let or_first = |part: &Option<Box<str>>| part.clone().unwrap_or_default();
        let first = check.namespace.as_ref().or(check.name.as_ref());
        let first = first.map(|_| Key::new(&or_first(&check.namespace), &or_first(&check.name)));
        let fits = |part: &Option<Box<str>>, own: &str| part.as_deref().is_none_or(|p| p == own);
        let from_first = (self.last_states).range((first.map_or(Unbounded, Included), Unbounded));
        from_first.take_while(move |(key, _)| {
            fits(&check.namespace, key.parts().0) && fits(&check.name, key.name())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deletes(keys: impl IntoIterator<Item = (usize, usize)>) -> UnconfirmedDeletes {
        let mut deletes = UnconfirmedDeletes::default();
        for (namespace, name) in keys {
            let key = Key::new(&format!("n{namespace}"), &format!("o{name}"));
            deletes.add(key, &bytes::Bytes::new().into());
        }
        deletes
    }

    #[test]
    fn the_cheapest_lists_are_chosen_and_cover_each_delete_once() {
        let large = |namespace: Option<&str>| namespace.map_or(100_000, |_| 1000);
        for (keys, by_name, by_namespace, whole) in [
            (vec![(0, 0), (0, 1), (1, 0)], 3, 0, 0),
            ((0..50).map(|n| (0, n)).chain([(1, 0)]).collect(), 1, 1, 0),
            ((0..1500).map(|n| (n, 0)).collect(), 0, 0, 1),
        ] {
            let mut deletes = deletes(keys.clone());
            let checks = deletes.begin_check(large, 1, Instant::now());
            let count = |sort| {
                let sort_of = |c: &&Check| (c.namespace.is_some(), c.name.is_some()) == sort;
                checks.iter().filter(sort_of).count()
            };
            let counts = [(true, true), (true, false), (false, false)].map(count);
            assert_eq!(counts, [by_name, by_namespace, whole]);
            let covered = checks.iter().flat_map(|check| deletes.covered_by(check));
            assert_eq!(covered.count(), keys.len());
        }
    }

    #[test]
    fn after_a_burst_of_checks_deletes_gather_for_a_second() {
        let (mut deletes, now) = (deletes([(0, 0)]), Instant::now());
        for _ in 0..BURST {
            assert_eq!(deletes.due_at(now), Some(now));
            deletes.begin_check(|_| 0, 1, now);
        }
        assert_eq!(deletes.due_at(now), Some(now + INTERVAL));
        deletes.clear();
        assert_eq!(deletes.due_at(now), None);
    }

    #[test]
    fn after_a_slow_check_deletes_gather_too() {
        let (mut deletes, began) = (deletes([(0, 0)]), Instant::now());
        deletes.begin_check(|_| 0, 1, began);
        let now = began + INTERVAL * 3;
        deletes.end_check(began, now);
        deletes.add(Key::new("n0", "o1"), &bytes::Bytes::new().into());
        assert_eq!(deletes.due_at(now), Some(now + INTERVAL));
    }
}
