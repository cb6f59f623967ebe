//! Which bodies a kind holds, and when each goes. It has no I/O, lock or clock.

use std::sync::Arc;

use foldhash::HashMap;
use futures::future::{BoxFuture, WeakShared};

use crate::{store::Entry, syntax::key::Key};

/// A body that has not been used for more ticks than this goes.
pub(in crate::informer) const IDLE_TICKS: u16 = 60;
/// Its keepers are asked on each of the last few ticks, since a record is empty while its reconcile
/// starts.
const ASKING_TICKS: u16 = 3;
/// What was read ahead goes once none of it has been asked for in more ticks than this.
const AHEAD_TICKS: u16 = 2;
/// The most bytes of bodies that were read ahead, and that nobody has asked for.
const AHEAD_BYTES: usize = 32 << 20;
/// A slot with its key, in a table that is half full.
const SLOT_BYTES: usize = 130;

pub(super) type Fetch = BoxFuture<'static, Option<Arc<Entry>>>;

/// A name that is wanted. It outlasts its object, so that one which is created anew needs no request.
#[derive(Default)]
pub(super) struct Slot {
    body: Option<Arc<Entry>>,
    pub(super) fetch: Option<WeakShared<Fetch>>,
    idle_ticks: u16,
    /// It was read ahead, and nobody has asked for it so far.
    is_ahead: bool,
}

#[derive(Default)]
pub(super) struct HeldBodies {
    slots: HashMap<Key, Slot>,
    bodies: usize,
    bytes: usize,
    ahead_bytes: usize,
    /// For how many ticks nothing has been read ahead, and nothing of that has been asked for.
    ahead_idle_ticks: u16,
}

impl Slot {
    fn bytes(&self) -> usize {
        self.body.as_ref().map_or(0, |body| body.footprint())
    }
}

impl HeldBodies {
    /// How many bodies there are, and their bytes.
    pub(super) fn totals(&self) -> (usize, usize) {
        (self.bodies, self.bytes)
    }

    pub(super) fn own_bytes(&self) -> usize {
        self.slots.len() * SLOT_BYTES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn is_wanted(&self, key: &Key) -> bool {
        self.slots.get(key).is_some_and(|slot| !slot.is_ahead)
    }

    /// The body of an entry, without counting as a use.
    pub(super) fn peek(&self, key: &Key, entry: &Entry) -> Option<&Arc<Entry>> {
        let body = self.slots.get(key)?.body.as_ref();
        body.filter(|body| body.is_body_of(entry))
    }

    /// The body of an entry, which counts as used.
    pub(super) fn get(&mut self, key: Key, entry: &Entry) -> Option<Arc<Entry>> {
        let body = self.peek(&key, entry)?.clone();
        self.want(key);
        Some(body)
    }

    /// Notes that a name is asked for.
    pub(super) fn want(&mut self, key: Key) -> &mut Slot {
        let slot = self.slots.entry(key).or_default();
        if std::mem::take(&mut slot.is_ahead) {
            self.ahead_bytes -= slot.bytes();
            self.ahead_idle_ticks = 0;
        }
        slot.idle_ticks = 0;
        slot
    }

    /// Replaces the body of a name that has a slot, and gives the old one.
    pub(super) fn replace(&mut self, key: &Key, body: Option<Arc<Entry>>) -> Option<Arc<Entry>> {
        let slot = self.slots.get_mut(key)?;
        let (before, old) = (slot.bytes(), std::mem::replace(&mut slot.body, body));
        self.bodies = self.bodies + usize::from(slot.body.is_some()) - usize::from(old.is_some());
        self.bytes = self.bytes + slot.bytes() - before;
        if slot.is_ahead {
            self.ahead_bytes = self.ahead_bytes + slot.bytes() - before;
        }
        old
    }

    pub(super) fn has_room_ahead(&self) -> bool {
        self.ahead_bytes < AHEAD_BYTES
    }

    /// Makes a slot for a body that nobody has asked for.
    pub(super) fn expect_ahead(&mut self, key: Key) {
        self.ahead_idle_ticks = 0;
        self.slots.entry(key).or_insert_with(|| Slot {
            is_ahead: true,
            ..Slot::default()
        });
    }

    /// Lets a tick pass. It gives the slots that go, and the names that soon will unless they are
    /// [wanted](Self::want) again.
    pub(super) fn tick(&mut self) -> (Vec<Slot>, Vec<Key>) {
        self.ahead_idle_ticks = self.ahead_idle_ticks.saturating_add(1);
        let (is_ahead_over, mut expiring) = (self.ahead_idle_ticks > AHEAD_TICKS, Vec::new());
        let gone = self.remove_where(|key, slot| {
            slot.idle_ticks += 1;
            if !slot.is_ahead && slot.idle_ticks > IDLE_TICKS - ASKING_TICKS {
                expiring.push(key.clone());
            }
            slot.idle_ticks > IDLE_TICKS + 1 || slot.is_ahead && is_ahead_over
        });
        (gone, expiring)
    }

    /// Takes out bodies of so many bytes: first those that nobody has asked for, and then those that
    /// have been idle for longest.
    pub(super) fn shed(&mut self, bytes: usize) -> Vec<Slot> {
        let rank = |slot: &Slot| {
            if slot.is_ahead {
                u16::MAX
            } else {
                slot.idle_ticks
            }
        };
        let mut sizes: Vec<_> = self
            .slots
            .values()
            .map(|slot| (rank(slot), slot.bytes()))
            .collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let mut freed = 0;
        let last = sizes.into_iter().find(|(_, size)| {
            freed += size;
            freed >= bytes
        });
        let least = last.unwrap_or_default();
        let mut left = bytes;
        self.remove_where(|_, slot| {
            let goes = left > 0 && (rank(slot), slot.bytes()) >= least;
            left = left.saturating_sub(if goes { slot.bytes() } else { 0 });
            goes
        })
    }

    pub(super) fn remove_where(&mut self, goes: impl FnMut(&Key, &mut Slot) -> bool) -> Vec<Slot> {
        let gone: Vec<_> = self.slots.extract_if(goes).map(|(_, slot)| slot).collect();
        for slot in &gone {
            self.bodies -= usize::from(slot.body.is_some());
            self.bytes -= slot.bytes();
            self.ahead_bytes -= if slot.is_ahead { slot.bytes() } else { 0 };
        }
        self.slots
            .shrink_to(self.slots.len() + self.slots.len() / 2);
        gone
    }

    /// The bodies that are held, each with its name.
    pub(super) fn all(&self) -> Vec<(Key, Arc<Entry>)> {
        let slots = self.slots.iter();
        (slots.filter_map(|(key, slot)| Some((key.clone(), slot.body.clone()?)))).collect()
    }
}
