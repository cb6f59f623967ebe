//! All the views of one kind.

use std::{
    any::{Any, TypeId},
    sync::{Arc, OnceLock, atomic::Ordering::Relaxed},
};

use parking_lot::RwLock;
use serde::de::DeserializeOwned;

use super::{
    budget::Budget,
    view::{View, ViewKey, stand_ins::StandIns},
};
use crate::store::{Edit, Entry};

/// What a kind's views have done and hold.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) hits: u64,
    pub(crate) misses: u64,
    /// The bytes of the decoded objects that are not pinned.
    pub(crate) decoded_bytes: usize,
    /// The bytes of the views' own bookkeeping.
    pub(crate) own_bytes: usize,
}

trait AnyView: Any + Send + Sync {
    fn retire(&self, entry: &Arc<Entry>);
    fn changed(&self, edits: Option<&[Edit]>);
    fn warm(&self, entry: &Arc<Entry>);
    fn shrink(&self);
    fn has_decoded(&self) -> bool;
    fn stand_ins(&self) -> &StandIns;
    fn note_update(&self, old: &Arc<Entry>, new: &Arc<Entry>);
    fn add_usage(&self, usage: &mut Usage);
}

impl<K: DeserializeOwned + Send + Sync + 'static> AnyView for View<K> {
    fn retire(&self, entry: &Arc<Entry>) {
        self.forget(entry);
    }

    fn changed(&self, edits: Option<&[Edit]>) {
        match edits {
            Some(edits) => self.lists.whole.follow(edits),
            None => self.lists.whole.clear(),
        }
    }

    fn warm(&self, entry: &Arc<Entry>) {
        // Whoever reads an object that does not decode gets the error.
        let _ = self.read(entry);
    }

    fn shrink(&self) {
        self.slots.shrink();
    }

    fn has_decoded(&self) -> bool {
        self.misses.load(Relaxed) > 0
    }

    fn stand_ins(&self) -> &StandIns {
        &self.stand_ins
    }

    fn note_update(&self, old: &Arc<Entry>, new: &Arc<Entry>) {
        self.note_update(old, new);
    }

    fn add_usage(&self, usage: &mut Usage) {
        usage.hits += self.slots.hits();
        usage.misses += self.misses.load(Relaxed);
        usage.decoded_bytes += self.budgeted.load(Relaxed) + self.listed_bytes();
        usage.own_bytes += size_of::<Self>() + size_of::<Registered>();
    }
}

type Registered = (TypeId, ViewKey, Arc<dyn AnyView>);

pub(crate) struct Views {
    all: RwLock<Vec<Registered>>,
    primary: OnceLock<Arc<dyn AnyView>>,
    budget: Arc<Budget>,
}

impl Views {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self {
            all: RwLock::default(),
            primary: OnceLock::new(),
            budget,
        }
    }

    pub(crate) fn view<K>(&self, key: ViewKey) -> Arc<View<K>>
    where
        K: DeserializeOwned + Send + Sync + 'static,
    {
        let mut all = self.all.write();
        let known = all
            .iter()
            .find(|(id, known, _)| *id == TypeId::of::<K>() && *known == key);
        known
            .and_then(|(.., view)| (view.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
            .unwrap_or_else(|| {
                let view = View::new(key.clone(), &self.budget);
                all.reserve_exact(1);
                all.push((TypeId::of::<K>(), key, view.clone()));
                view
            })
    }

    fn each(&self, mut visit: impl FnMut(&dyn AnyView)) {
        self.all.read().iter().for_each(|(.., view)| visit(&**view));
    }

    /// Frees the decoded copies of an entry that is about to leave the table, and lets no view keep
    /// another.
    pub(crate) fn retire(&self, entry: &Arc<Entry>) {
        if entry.retire() {
            self.each(|view| view.retire(entry));
        }
    }

    pub(crate) fn changed(&self, edits: &[Edit]) {
        self.each(|view| view.changed(Some(edits)));
    }

    /// Drops the ready-made lists, so that the next list of the whole kind checks again whether it
    /// may be answered.
    pub(crate) fn forget_lists(&self) {
        self.each(|view| view.changed(None));
    }

    pub(crate) fn shrink(&self) {
        self.each(|view| view.shrink());
    }

    /// The views that keep stand-ins. They are cloned, since a user's type may ask for a view while
    /// it is decoded.
    fn with_stand_ins(&self) -> Vec<Arc<dyn AnyView>> {
        let all = self.all.read();
        let views = all.iter().map(|(.., view)| view);
        let wanted = views.filter(|view| view.stand_ins().is_wanted());
        wanted.cloned().collect()
    }

    /// Whether some view is read as a `Store`.
    pub(crate) fn has_store(&self) -> bool {
        !self.with_stand_ins().is_empty()
    }

    /// Lets each view that is read as a `Store` keep the old version if the new one does not fit.
    /// It says whether there was such a view.
    pub(crate) fn note_update(&self, edit: &Edit) -> bool {
        let Some((old, new)) = edit.leaving().zip(edit.arriving()) else {
            return false;
        };
        let views = self.with_stand_ins();
        views.iter().for_each(|view| view.note_update(old, new));
        !views.is_empty()
    }

    pub(crate) fn sweep_stand_ins(&self) {
        (self.with_stand_ins().iter()).for_each(|view| view.stand_ins().sweep());
    }

    /// Makes this the type that pinned entries are decoded as on arrival; `false` if one was set.
    pub(crate) fn prefer<K>(&self, view: &Arc<View<K>>) -> bool
    where
        K: DeserializeOwned + Send + Sync + 'static,
    {
        self.primary.set(view.clone()).is_ok()
    }

    /// Decodes an entry ahead of its first read, if it is pinned, and says whether it did.
    pub(crate) fn warm(&self, entry: &Arc<Entry>) -> bool {
        let view = self.primary.get().filter(|_| entry.provenance().pinned);
        view.inspect(|view| view.warm(entry)).is_some()
    }

    /// Shows `visit` each view's key, and whether the view has ever decoded an object.
    pub(crate) fn each_key(&self, mut visit: impl FnMut(&ViewKey, bool)) {
        for (_, key, view) in self.all.read().iter() {
            visit(key, view.has_decoded());
        }
    }

    pub(crate) fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.each(|view| view.add_usage(&mut usage));
        usage
    }
}
