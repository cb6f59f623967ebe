//! What a writer remembers of objects, in bounded space.

use std::collections::HashMap;

use tokio::time::Instant;

use super::endpoint::Name;

/// How many notes a sweep keeps of objects that the cache does not hold.
const UNCACHED: usize = 4096;

/// What was last heard from the server about one object.
pub(super) struct Note<T> {
    /// The object's resource version. It is `None` if the object was not found, or the outcome of a
    /// write is unknown.
    pub(super) version: Option<Box<str>>,
    pub(super) time: Instant,
    pub(super) extra: T,
}

pub(super) struct LastWrites<T> {
    notes: HashMap<Name, Note<T>>,
    sweep_at: usize,
}

impl<T: Default> LastWrites<T> {
    pub(super) fn new() -> Self {
        Self {
            notes: HashMap::new(),
            sweep_at: 2 * UNCACHED,
        }
    }

    pub(super) fn get(&self, name: &Name) -> Option<&Note<T>> {
        self.notes.get(name)
    }

    pub(super) fn extra(&mut self, name: &Name) -> Option<&mut T> {
        self.notes.get_mut(name).map(|note| &mut note.extra)
    }

    pub(super) fn names(&self, wanted: impl Fn(&T) -> bool) -> Vec<Name> {
        let notes = self.notes.iter().filter(|(_, note)| wanted(&note.extra));
        notes.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn remove(&mut self, name: &Name) {
        self.notes.remove(name);
    }

    pub(super) fn set(
        &mut self,
        name: &Name,
        version: Option<&str>,
        is_cached: impl Fn(&Name) -> bool,
    ) {
        let extra = self.notes.remove(name).map(|note| note.extra);
        if self.notes.len() >= self.sweep_at {
            self.sweep(is_cached);
        }
        let note = Note {
            version: version.map(Into::into),
            time: Instant::now(),
            extra: extra.unwrap_or_default(),
        };
        self.notes.insert(name.clone(), note);
    }

    /// Forgets the oldest notes of objects that are not cached. Nothing tells us when an object is
    /// gone, so this runs whenever the number of notes has doubled.
    fn sweep(&mut self, is_cached: impl Fn(&Name) -> bool) {
        let mut others: Vec<_> = self.notes.extract_if(|name, _| !is_cached(name)).collect();
        others.sort_unstable_by_key(|(_, note)| std::cmp::Reverse(note.time));
        self.notes.extend(others.into_iter().take(UNCACHED));
        self.sweep_at = 2 * self.notes.len().max(UNCACHED);
        self.notes.shrink_to(self.sweep_at);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn objects_that_come_and_go_leave_a_bounded_trace() {
        let name = |name: String| Name {
            origin: 0,
            namespace: None,
            name: name.into(),
        };
        let is_cached = |name: &Name| name.name.starts_with("cached");
        let mut notes = LastWrites::<()>::new();
        notes.set(&name("cached".into()), Some("1"), is_cached);
        for number in 0..10 * UNCACHED {
            tokio::time::advance(Duration::from_micros(1)).await;
            notes.set(&name(number.to_string()), Some("1"), is_cached);
            assert!(notes.notes.len() <= 2 * (UNCACHED + 1));
        }
        assert!(notes.get(&name("cached".into())).is_some());
        assert!(notes.get(&name("0".into())).is_none());
        assert!((9 * UNCACHED..10 * UNCACHED).all(|n| notes.get(&name(n.to_string())).is_some()));
    }
}
