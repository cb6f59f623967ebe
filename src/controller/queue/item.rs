//! What the queue knows of one object, and the places where it can wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hashbrown::HashMap;

use super::{
    AFTERMATH, CoarseTime, Priority, Time,
    request::{Deferred, Force, Request},
    rotation::Rotation,
};
use crate::{controller::HoldReason, syntax::key::Key};

/// However often an object is triggered, it waits for at most this many times the debounce.
const MOST_DEBOUNCES: u32 = 4;

#[derive(Default)]
pub(super) struct Item<T> {
    pub(super) stage: Stage,
    /// The triggers that the object's next reconcile will answer.
    pub(super) request: Option<Request>,
    /// The earliest reason to run later. Any reconcile that starts before it takes its place.
    pub(super) timer: Option<Timer>,
    /// When its last reconcile for a change ended, or while it is held, when it last changed.
    pub(super) changed_at: Option<CoarseTime>,
    /// The depth of its last reconcile that wrote.
    pub(super) depth: u8,
    /// How many steps the object's back-off has taken.
    pub(super) failures: u8,
    pub(super) notes: T,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    /// The item is in no line. It may be running, or have a timer.
    #[default]
    Idle,
    /// As `Idle`, with a debounce that may be put off until then.
    Debouncing(Time),
    InLine {
        priority: Priority,
        ticket: u64,
        since: Time,
    },
    /// The item may not start until it is released. It keeps its request, and collects further
    /// triggers.
    Held,
    /// Retrying cannot help, so the item has no request and waits for a trigger that may. Its timer, if
    /// it has one, is such a trigger.
    Parked(HoldReason),
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub(super) due: Time,
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The item has a request, and waits until triggers have stopped coming.
    Debounce,
    Requeue,
    Retry,
    /// Like `Retry`, but a resync does not start the reconcile sooner.
    BackOff,
    /// A trigger that has to wait.
    Deferred(Deferred),
}

impl Purpose {
    /// Whether a request waits for a timer of this purpose.
    pub(super) fn absorbs(self, request: &Request) -> bool {
        match self {
            Self::BackOff => request.force <= Force::Resync,
            Self::Retry => request.force == Force::OwnWrite,
            _ => false,
        }
    }
}

/// A reconcile under way.
pub(super) struct Run {
    pub(super) request: Request,
    pub(super) has_written: bool,
    pub(super) started: Time,
    pub(super) is_long: bool,
    /// The object was removed during the run, so the outcome must not affect a new object of the
    /// same name.
    pub(super) is_orphan: bool,
}

/// The lines, timers and running reconciles, which all refer to items by key. Each method updates
/// both these and the item that it is given.
pub(super) struct Schedule {
    pub(super) turns: Rotation,
    pub(super) timers: BTreeSet<(Time, Key)>,
    pub(super) running: HashMap<Key, Run>,
    /// How many items are parked, by namespace and reason.
    pub(super) parked: BTreeMap<(Option<String>, HoldReason), usize>,
}

impl Schedule {
    pub(super) fn set_timer<T>(&mut self, key: &Key, item: &mut Item<T>, timer: Timer) {
        self.cancel_timer(key, item);
        self.timers.insert((timer.due, key.clone()));
        item.timer = Some(timer);
    }

    pub(super) fn cancel_timer<T>(&mut self, key: &Key, item: &mut Item<T>) -> Option<Timer> {
        let timer = item.timer.take()?;
        self.timers.remove(&(timer.due, key.clone()));
        Some(timer)
    }

    pub(super) fn park<T>(&mut self, key: &Key, item: &mut Item<T>, reason: HoldReason) {
        let place = (key.namespace().map(str::to_owned), reason);
        *self.parked.entry(place).or_default() += 1;
        item.stage = Stage::Parked(reason);
    }

    pub(super) fn make_idle<T>(&mut self, key: &Key, item: &mut Item<T>) {
        match std::mem::take(&mut item.stage) {
            Stage::InLine {
                priority, ticket, ..
            } => self.turns.remove(key, priority, ticket),
            Stage::Parked(reason) => {
                let place = (key.namespace().map(str::to_owned), reason);
                if let Some(count) = self.parked.remove(&place).filter(|count| *count > 1) {
                    self.parked.insert(place, count - 1);
                }
            }
            Stage::Idle | Stage::Debouncing(_) | Stage::Held => {}
        }
    }

    /// Puts an item with a request into the line of its priority, unless it must wait for something.
    pub(super) fn line_up<T>(&mut self, key: &Key, item: &mut Item<T>, now: Time) {
        let Some(wanted) = item.request.as_ref().map(|request| request.priority) else {
            return;
        };
        let since = match item.stage {
            Stage::Held => return,
            Stage::InLine { priority, .. } if priority == wanted => return,
            Stage::InLine { since, .. } => since,
            _ if item.is_debounced() || self.running.contains_key(key) => return,
            _ => now,
        };
        self.make_idle(key, item);
        item.stage = Stage::InLine {
            priority: wanted,
            ticket: self.turns.push(key, wanted),
            since,
        };
    }

    pub(super) fn trigger<T>(
        &mut self,
        key: &Key,
        item: &mut Item<T>,
        request: Request,
        debounce: Duration,
        now: Time,
    ) {
        let waits = item
            .timer
            .is_some_and(|timer| timer.purpose.absorbs(&request));
        if waits || !self.unpark(key, item, &request) {
            return;
        }
        let latest = match item.stage {
            Stage::Debouncing(latest) if item.is_debounced() => Some(latest),
            Stage::Idle | Stage::Debouncing(_) => {
                Some(now + debounce.saturating_mul(MOST_DEBOUNCES))
            }
            _ => None,
        };
        if let Some(latest) = latest.filter(|_| !debounce.is_zero()) {
            // The timer that this replaces may have stood for a trigger.
            if let Some(Purpose::Deferred(deferred)) = item.timer.map(|timer| timer.purpose) {
                item.add(deferred.into());
            }
            let (due, purpose) = ((now + debounce).min(latest), Purpose::Debounce);
            self.set_timer(key, item, Timer { due, purpose });
            item.stage = Stage::Debouncing(latest);
        }
        if item.stage == Stage::Held && request.is_change {
            item.changed_at = Some(now.into());
        }
        item.add(request);
        self.line_up(key, item, now);
    }

    /// Sees to it that a reconcile starts from now on, and is due by `due` at the latest.
    pub(super) fn defer<T>(
        &mut self,
        key: &Key,
        item: &mut Item<T>,
        mut request: Request,
        mut due: Time,
    ) {
        if !self.unpark(key, item, &request) {
            return;
        }
        match item.timer.map(|timer| (timer.due, timer.purpose)) {
            Some((_, Purpose::Debounce)) => return item.add(request),
            Some((_, purpose)) if purpose.absorbs(&request) => return,
            Some((earlier, Purpose::Deferred(other))) => {
                due = due.min(earlier);
                request.merge(other.into());
            }
            Some((earlier, _)) if earlier <= due => return,
            _ => {}
        }
        let purpose = Purpose::Deferred(request.into());
        self.set_timer(key, item, Timer { due, purpose });
    }

    /// It gives `false` if the item stays parked in spite of the request.
    fn unpark<T>(&mut self, key: &Key, item: &mut Item<T>, request: &Request) -> bool {
        match item.stage {
            Stage::Parked(reason) if !request.ends(reason) => return false,
            Stage::Parked(_) => self.make_idle(key, item),
            _ => {}
        }
        true
    }
}

impl<T> Item<T> {
    pub(super) fn add(&mut self, request: Request) {
        match &mut self.request {
            Some(earlier) => earlier.merge(request),
            None => self.request = Some(request),
        }
    }

    /// The priority of work that follows from the item's last reconcile.
    pub(super) fn priority_at(&self, due: Time) -> Priority {
        match self.changed_at {
            Some(changed) if due < changed.time() + AFTERMATH => Priority::High,
            _ => Priority::Low,
        }
    }

    pub(super) fn is_debounced(&self) -> bool {
        self.timer
            .is_some_and(|timer| timer.purpose == Purpose::Debounce)
    }
}
