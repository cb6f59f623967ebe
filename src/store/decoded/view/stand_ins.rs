//! The last versions that fit a type, for objects whose current versions do not.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::View;
use crate::store::{Entry, Unreadable};

/// An entry that does not fit, and the version that is read in its place.
type StandIn = (Weak<Entry>, Arc<Entry>);

#[derive(Default)]
pub(in crate::store::decoded) struct StandIns {
    is_wanted: AtomicBool,
    /// By the address of the entry that does not fit, which the `Weak` keeps from being used again.
    /// A stand-in stays for as long as that entry does, since a read may have picked it already.
    by_entry: Mutex<HashMap<usize, StandIn>>,
}

impl StandIns {
    pub(in crate::store::decoded) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    fn get(&self, entry: &Entry) -> Option<Arc<Entry>> {
        let address = std::ptr::from_ref(entry).addr();
        Some(self.by_entry.lock().get(&address)?.1.clone())
    }

    /// Frees those whose entries are gone.
    pub(in crate::store::decoded) fn sweep(&self) {
        let mut all = self.by_entry.lock();
        let gone = all.extract_if(|_, (entry, _)| entry.strong_count() == 0);
        let gone: Vec<_> = gone.collect();
        all.shrink_to_fit();
        // An entry may be the last owner of a user's function, which is not dropped under a lock.
        drop(all);
        drop(gone);
    }
}

impl<K> View<K> {
    /// From here on, each update is decoded as it arrives, to see whether it needs a stand-in.
    pub(crate) fn keep_stand_ins(&self) {
        self.stand_ins.is_wanted.store(true, Relaxed);
    }

    pub(crate) fn has_stand_ins(&self) -> bool {
        !self.stand_ins.by_entry.lock().is_empty()
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> View<K> {
    /// The object as it last was before `entry`, which does not fit the type.
    pub(crate) fn last_that_fit(&self, entry: &Entry) -> Option<Arc<K>> {
        self.read(&self.stand_ins.get(entry)?).ok()
    }

    /// Gives `new` a stand-in if it needs one. Call it before reads can see `new`.
    pub(in crate::store::decoded) fn note_update(&self, old: &Arc<Entry>, new: &Arc<Entry>) {
        // After a change of the rule or of the API version, no later version would fit either.
        let may_fit = old.provenance().api_version == new.provenance().api_version;
        let is_misfit = || match self.json(new).and_then(|json| Self::parse(&json, false)) {
            Ok(_) | Err(Unreadable::MetadataOnly) => false,
            Err(Unreadable::Misfit(_) | Unreadable::Broken(_)) => true,
        };
        if old.uid() == new.uid() && may_fit && is_misfit() {
            let stand_in = self.stand_ins.get(old).unwrap_or_else(|| old.clone());
            let (address, entry) = (Arc::as_ptr(new).addr(), Arc::downgrade(new));
            let replaced = (self.stand_ins.by_entry.lock()).insert(address, (entry, stand_in));
            drop(replaced);
        }
    }
}
