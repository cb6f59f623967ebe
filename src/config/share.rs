//! A group of replicas, and the names that one of them holds.

use std::{collections::BTreeSet, sync::Arc};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Mistake;

/// The replicas that a cache is one of.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Group {
    /// Where its Leases are.
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// Whether they share the namespaces out. If not, they elect a leader.
    pub(crate) is_sharded: bool,
    pub(crate) mistakes: Vec<Mistake>,
}

/// Some replicas, each by the hash of its Lease's name.
pub(crate) type Members = BTreeSet<u64>;

/// The names of namespaces and of cluster-scoped objects that one replica holds. The default has none.
///
/// A name goes to the member with the highest hash of the two together (rendezvous hashing), so a
/// member that comes or goes moves only its own names. Replicas of different versions must agree on
/// this function.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Share {
    pub(crate) own: u64,
    /// Empty unless this replica is one of them.
    pub(crate) members: Members,
    /// The members that have not made room for this one yet, each with the members that it goes by.
    pub(crate) rivals: Vec<(u64, Members)>,
}

fn wins(member: u64, among: &Members, name: &str) -> bool {
    let score = |member: u64| (xxh3_64_with_seed(name.as_bytes(), member), member);
    let own = score(member);
    among.iter().all(|other| score(*other) <= own)
}

impl Share {
    /// A leader's.
    pub(crate) fn all() -> Arc<Self> {
        Arc::new(Self {
            members: [0].into(),
            ..Self::default()
        })
    }

    pub(crate) fn holds(&self, name: &str) -> bool {
        let is_taken = |(rival, among): &(u64, Members)| wins(*rival, among, name);
        self.is_member() && !self.is_foreign(name) && !self.rivals.iter().any(is_taken)
    }

    /// Whether the name is known to belong to another member.
    pub(crate) fn is_foreign(&self, name: &str) -> bool {
        !wins(self.own, &self.members, name)
    }

    pub(crate) fn is_member(&self) -> bool {
        !self.members.is_empty()
    }

    /// Whether it is certain to hold no name that `other` lacks.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        !self.is_member() || other.is_whole() && self.members.is_superset(&other.members)
    }

    /// Whether it holds every name that falls to it.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_member() && self.rivals.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The holder of each of a thousand names that differ only in their last digits.
    fn holders(members: &[u64]) -> Vec<u64> {
        let among = Members::from_iter(members.iter().copied());
        let holder = |number| {
            let name = format!("team-{number:05}");
            let mut winners = members.iter().filter(|own| wins(**own, &among, &name));
            let first = *winners.next().unwrap();
            assert_eq!(winners.next(), None);
            first
        };
        (0..1000).map(holder).collect()
    }

    #[test]
    fn similar_names_spread_evenly_and_only_a_newcomers_move() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let members = [(); 5].map(|()| rng.u64(..));
            let (before, after) = (holders(&members[..4]), holders(&members));
            for member in &members[..4] {
                assert!(before.iter().filter(|holder| *holder == member).count() <= 325);
            }
            let moved: Vec<_> = before.iter().zip(&after).filter(|(a, b)| a != b).collect();
            assert!(moved.len() <= 300 && moved.iter().all(|(_, to)| **to == members[4]));
        }
    }

    #[test]
    fn the_hash_never_changes() {
        assert_eq!(
            holders(&[1, 2, 3])[..12],
            [3, 2, 2, 3, 1, 3, 3, 3, 3, 1, 2, 3]
        );
    }
}
