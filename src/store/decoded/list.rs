//! A whole kind, decoded and in order, for controllers that list it on every event.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::store::{Edit, Entry};

/// Past this many changes with no read between them, starting anew is quicker than following.
const MAX_UNREAD: usize = 64;

/// The ready-made list of a kind. It holds only objects that its view holds too, so it costs no
/// more than two pointers for each.
pub(crate) struct DecodedList<K>(RwLock<State<K>>);

struct State<K> {
    /// Counts changes, so that a list that was made before one is not kept after it.
    epoch: u64,
    list: Option<List<K>>,
}

struct List<K> {
    entries: Vec<Arc<Entry>>,
    /// The objects in order, with `None` where one has changed and was not read since.
    values: Vec<Option<Arc<K>>>,
    unread: usize,
}

impl<K> Default for DecodedList<K> {
    fn default() -> Self {
        Self(RwLock::new(State {
            epoch: 0,
            list: None,
        }))
    }
}

impl<K> DecodedList<K> {
    pub(crate) fn epoch(&self) -> u64 {
        self.0.read().epoch
    }

    pub(crate) fn set(&self, epoch: u64, mut entries: Vec<Arc<Entry>>, values: Vec<Arc<K>>) {
        let mut values: Vec<_> = values.into_iter().map(Some).collect();
        entries.shrink_to_fit();
        values.shrink_to_fit();
        let mut state = self.0.write();
        if state.epoch == epoch {
            state.list = Some(List {
                entries,
                values,
                unread: 0,
            });
        }
    }

    pub(crate) fn clear(&self) {
        let mut state = self.0.write();
        state.epoch += 1;
        let list = state.list.take();
        // The list is freed outside the lock, since commits wait for that while they hold the
        // informer's.
        drop(state);
        drop(list);
    }

    pub(crate) fn follow(&self, edits: &[Edit]) {
        let mut state = self.0.write();
        state.epoch += 1;
        state
            .list
            .take_if(|list| list.unread + edits.len() > MAX_UNREAD);
        if let Some(list) = &mut state.list {
            edits.iter().for_each(|edit| list.follow(edit));
        }
    }

    /// The objects, and how many of them had changed. `decode` gets each of those, and is called without the lock.
    pub(crate) fn read(
        &self,
        decode: impl Fn(&Arc<Entry>) -> Option<Arc<K>>,
    ) -> Option<(Vec<Arc<K>>, usize)> {
        let state = self.0.read();
        let list = state.list.as_ref()?;
        let (epoch, unread, total) = (state.epoch, list.unread, list.values.len());
        let (mut all, mut holes) = (Vec::with_capacity(total), Vec::new());
        for (at, value) in list.values.iter().enumerate() {
            match value {
                Some(value) => all.push(value.clone()),
                None => holes.push((at, list.entries[at].clone())),
            }
        }
        drop(state);
        if unread == 0 {
            return Some((all, 0));
        }

        for (at, entry) in &holes {
            all.insert(*at, decode(entry)?);
        }
        let mut state = self.0.write();
        if state.epoch == epoch
            && let Some(list) = &mut state.list
        {
            for &(at, _) in &holes {
                list.values[at] = Some(all[at].clone());
            }
            list.unread = 0;
        }
        Some((all, holes.len()))
    }
}

impl<K> List<K> {
    fn follow(&mut self, edit: &Edit) {
        let place = self
            .entries
            .binary_search_by(|entry| entry.order().cmp(&edit.entry().order()));
        self.unread += 1;
        match (edit, place) {
            (Edit::Put { new, .. }, Ok(at)) => {
                (self.entries[at], self.values[at]) = (new.clone(), None);
            }
            (Edit::Put { new, .. }, Err(at)) => {
                self.entries.insert(at, new.clone());
                self.values.insert(at, None);
            }
            (Edit::Remove { .. }, Ok(at)) => {
                self.entries.remove(at);
                self.values.remove(at);
            }
            (Edit::Remove { .. }, Err(_)) => {}
        }
    }
}
