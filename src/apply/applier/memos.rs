//! What an applier has worked out about objects, in bounded space.

use std::collections::HashMap;

use crate::{
    apply::{Applied, Fingerprint, endpoint::Name},
    cache::hooks::Sweeps,
};

/// How many memos a sweep keeps of objects that the cache does not hold.
const UNCACHED: usize = 4096;

/// What earlier applies of one object have shown. Each array has one entry for the object and one
/// for its status.
#[derive(Default)]
pub(super) struct Memo {
    pub(super) idle: [Option<Box<IdleApply>>; 2],
    /// The fingerprint of the differences for which a take-over had to be undone. It is not tried
    /// again for those: that would write twice in every reconcile, and each write would trigger
    /// another.
    pub(super) undone: [Option<Box<Fingerprint>>; 2],
    /// The uid of an object of someone else's that has had our labels. The server forgets our manager
    /// if they are edited, and they are still to be put back then.
    pub(super) labelled: Option<Box<str>>,
    /// Later memos have larger numbers.
    used: u64,
}

/// An apply that is known to change nothing.
#[derive(Clone)]
pub(super) struct IdleApply {
    /// While the object is at this resource version, an apply with the fingerprint `intent` changes
    /// nothing, and gets `answer`.
    pub(super) version: Box<str>,
    pub(super) intent: Fingerprint,
    pub(super) answer: Applied,
    /// The fingerprint of the differences that were still there after our write. They are the
    /// server's doing, so they are no reason to write again.
    pub(super) residue: Option<Fingerprint>,
}

#[derive(Default)]
pub(super) struct Memos {
    all: HashMap<Name, Memo>,
    uses: u64,
    sweeps: Sweeps,
}

impl Memos {
    pub(super) fn get(&self, name: &Name) -> Option<&Memo> {
        self.all.get(name)
    }

    /// Nothing tells us when an object is gone. So whenever the number of memos has doubled, the
    /// oldest of objects that are not cached are forgotten.
    pub(super) fn edit(&mut self, name: &Name, is_cached: impl Fn(&Name) -> bool) -> &mut Memo {
        if self.all.len() > UNCACHED && self.sweeps.is_due(self.all.len()) {
            let mut others: Vec<_> = self.all.extract_if(|name, _| !is_cached(name)).collect();
            others.sort_unstable_by_key(|(_, memo)| std::cmp::Reverse(memo.used));
            self.all.extend(others.into_iter().take(UNCACHED));
            self.sweeps.note_done(self.all.len());
            self.all.shrink_to(2 * self.all.len());
        }
        self.uses += 1;
        let memo = self.all.entry(name.clone()).or_default();
        memo.used = self.uses;
        memo
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::key::Key;

    #[test]
    fn objects_that_come_and_go_leave_a_bounded_trace() {
        let name = |name: String| Name {
            origin: 0,
            key: Key::new("", &name),
        };
        let is_cached = |name: &Name| name.key.name() == "cached";
        let mut memos = Memos::default();
        memos.edit(&name("cached".into()), is_cached);
        for number in 0..10 * UNCACHED {
            memos.edit(&name(number.to_string()), is_cached);
            assert!(memos.all.len() <= 2 * UNCACHED + 20);
        }
        assert!(memos.get(&name("cached".into())).is_some());
        assert!(memos.get(&name("0".into())).is_none());
        assert!((9 * UNCACHED..10 * UNCACHED).all(|n| memos.get(&name(n.to_string())).is_some()));
    }
}
