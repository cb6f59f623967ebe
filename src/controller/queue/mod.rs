//! The work queue: which object is reconciled when. It has no I/O, no clock and no randomness.
//!
//! - After a trigger, a reconcile of the object starts, unless the object goes or is held. The one
//!   exception is a resync after a final error. During a back-off, a resync waits for the retry.
//! - No two reconciles of one name run at once, even if the object was recreated in between.
//! - Whatever else keeps coming, an object that is in line gets its turn, unless reconciles that never
//!   end have taken its namespace's share of a hard limit.

mod item;
mod request;
mod rotation;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    ops::{Add, Sub},
    time::Duration,
};

use hashbrown::HashMap;

use self::{
    item::{Item, Purpose, Run, Schedule, Stage, Timer},
    request::Request,
    rotation::Rotation,
};
pub(super) use self::{
    request::{Cause, Priority},
    rotation::Concurrency,
};
use super::{HeldBack, HoldReason, Stats};
use crate::{cache::hooks::Delays, syntax::key::Key};

/// A reconcile that has run for this long may be hung.
pub(super) const LONG: Duration = Duration::from_secs(30);

/// Nanoseconds since any fixed moment. It is half the size of an `Instant`, and each key has two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(u64);

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, delay: Duration) -> Self {
        let nanos = u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// The work queue. It has an item for each object of the primary kind, with the caller's notes `T`
/// on it.
pub(super) struct Queue<T> {
    /// The items are boxed, since more than half of a hash table's slots may be empty.
    items: HashMap<Key, Box<Item<T>>>,
    schedule: Schedule,
    /// The running reconciles that have not lasted `LONG` yet, in the order in which they started.
    recent: BTreeSet<(Time, Key)>,
    debounce: Duration,
}

/// A reconcile that the caller is to start, and later to [`finish`](Queue::finish).
pub(super) struct Start {
    pub(super) key: Key,
    pub(super) cause: Cause,
    pub(super) is_retry: bool,
    /// How long the object waited in line.
    pub(super) waited: Duration,
}

/// How a reconcile ended, which decides what happens to its object next.
#[derive(Debug, Clone, Copy)]
pub(super) enum Outcome {
    /// It succeeded, and may have asked for a requeue after this delay.
    Succeeded(Option<Duration>),
    /// It failed, and an error policy may have asked for a retry after this delay.
    Failed(Option<Duration>),
    /// It failed, and the number of failures so far decides the delay. The number is the jitter,
    /// from 0 to 1.
    BackOff(Delays, f64),
    /// No retry can help until there is a trigger.
    Park(HoldReason),
    /// It did not run, and is due again once it is [released](Queue::release).
    Hold,
    /// It did not run, and does not need to.
    Skipped,
}

impl<T: Default> Queue<T> {
    pub(super) fn new(concurrency: Concurrency, debounce: Duration) -> Self {
        Self {
            items: HashMap::new(),
            schedule: Schedule {
                turns: Rotation::new(concurrency),
                timers: BTreeSet::new(),
                running: HashMap::new(),
                parked: BTreeMap::new(),
            },
            recent: BTreeSet::new(),
            debounce,
        }
    }

    /// Tells the queue whether reconciles have a timeout. If so they all end, and a namespace that
    /// has used up its share can be made to wait for its own.
    pub(super) fn with_timeout(mut self, has_timeout: bool) -> Self {
        self.schedule.turns.has_timeout = has_timeout;
        self
    }

    /// Adds an object unless the queue has it, and returns the caller's notes on it.
    pub(super) fn insert(&mut self, key: &Key) -> &mut T {
        &mut self.items.entry(key.clone()).or_default().notes
    }

    pub(super) fn notes(&mut self, key: &Key) -> Option<&mut T> {
        Some(&mut self.items.get_mut(key)?.notes)
    }

    pub(super) fn is_parked(&self, key: &Key, reason: HoldReason) -> bool {
        let item = self.items.get(key);
        item.is_some_and(|item| item.stage == Stage::Parked(reason))
    }

    /// Forgets an object with its triggers, its requeue and its back-off.
    pub(super) fn remove(&mut self, key: &Key) {
        let Some(mut item) = self.items.remove(key) else {
            return;
        };
        self.schedule.make_idle(key, &mut item);
        self.schedule.cancel_timer(key, &mut item);
        if let Some(run) = self.schedule.running.get_mut(key) {
            run.is_orphan = true;
        }
        trim(&mut self.items);
    }

    /// Asks for a reconcile. An object that the queue does not have is ignored: it is not cached,
    /// or its own event is still to come.
    pub(super) fn trigger(&mut self, key: &Key, cause: Cause, priority: Priority, now: Time) {
        if let Some((key, item)) = self.items.get_key_value_mut(key) {
            let request = Request::new(cause, priority);
            self.schedule
                .trigger(key, item, request, self.debounce, now);
        }
    }

    pub(super) fn trigger_all(&mut self, cause: &Cause, now: Time) {
        self.trigger_where(|_| true, cause, now);
    }

    pub(super) fn trigger_where(
        &mut self,
        is_due: impl Fn(&Key) -> bool,
        cause: &Cause,
        now: Time,
    ) {
        for (key, item) in self.items.iter_mut().filter(|(key, _)| is_due(key)) {
            let request = Request::new(cause.clone(), Priority::Low);
            self.schedule
                .trigger(key, item, request, self.debounce, now);
        }
    }

    /// Ends an [`Outcome::Hold`].
    pub(super) fn release(&mut self, key: &Key, now: Time) {
        if let Some((key, item)) = self.items.get_key_value_mut(key)
            && item.stage == Stage::Held
        {
            item.stage = Stage::Idle;
            self.schedule.line_up(key, item, now);
        }
    }

    /// When [`advance`](Self::advance) next has something to do.
    pub(super) fn deadline(&self) -> Option<Time> {
        let due = self.schedule.timers.first().map(|(due, _)| *due);
        let long = self.recent.first().map(|(started, _)| *started + LONG);
        due.into_iter().chain(long).min()
    }

    /// Lets time pass, and returns the objects whose reconciles have just become [`LONG`].
    pub(super) fn advance(&mut self, now: Time) -> Vec<Key> {
        while let Some((_, key)) = pop_if(&mut self.schedule.timers, |due| due <= now) {
            let Some(item) = self.items.get_mut(&key) else {
                continue;
            };
            match item.timer.take().map(|t| (t.purpose, t.priority)) {
                Some((Purpose::Requeue, priority)) => {
                    item.add(Request::new(Cause::Requeue, priority));
                }
                Some((Purpose::Retry | Purpose::BackOff, priority)) => {
                    item.add(Request::new(Cause::Retry, priority))
                }
                Some((Purpose::Debounce, _)) | None => {}
            }
            self.schedule.line_up(&key, item, now);
        }
        let mut long = Vec::new();
        while let Some((_, key)) = pop_if(&mut self.recent, |started| started + LONG <= now) {
            if let Some(run) = self.schedule.running.get_mut(&key) {
                run.is_long = true;
                self.schedule.turns.note_long(&key, run.request.priority);
                long.push(key);
            }
        }
        long
    }

    /// The next reconcile, if one is due and there is room for it.
    pub(super) fn start(&mut self, now: Time) -> Option<Start> {
        let key = self.schedule.turns.start()?;
        let item = self.items.get_mut(&key).expect("a key in line has an item");
        let request = item.request.take().expect("an item in line has a request");
        let waited = match std::mem::take(&mut item.stage) {
            Stage::InLine { since, .. } => now - since,
            _ => Duration::ZERO,
        };
        // This reconcile does the work of a requeue that is not due yet, and hands its priority on.
        let replaced = self.schedule.cancel_timer(&key, item);
        let replaced = replaced.map_or(Priority::Low, |timer| timer.priority);
        let inherited = std::mem::take(&mut item.inherited);
        let start = Start {
            key: key.clone(),
            cause: request.cause.clone(),
            is_retry: request.is_retry,
            waited,
        };
        let run = Run {
            next_priority: request.priority.max(replaced).max(inherited),
            request,
            started: now,
            is_long: false,
            is_orphan: false,
        };
        self.recent.insert((now, key.clone()));
        self.schedule.running.insert(key, run);
        Some(start)
    }

    pub(super) fn finish(&mut self, key: &Key, outcome: Outcome, now: Time) {
        let Some(run) = self.schedule.running.remove(key) else {
            return;
        };
        trim(&mut self.schedule.running);
        self.recent.remove(&(run.started, key.clone()));
        let schedule = &mut self.schedule;
        schedule
            .turns
            .finish(key, run.request.priority, run.is_long);
        let Some((key, item)) = self.items.get_key_value_mut(key) else {
            return;
        };
        let priority = run.next_priority;
        let requeue = match outcome {
            _ if run.is_orphan => None,
            Outcome::Succeeded(delay) => {
                item.failures = 0;
                delay.zip(Some(Purpose::Requeue))
            }
            Outcome::Failed(delay) => delay.zip(Some(Purpose::Retry)),
            Outcome::BackOff(delays, jitter) => {
                if run.request.is_retry || item.failures == 0 {
                    item.failures = item.failures.saturating_add(1);
                }
                if item.request.take_if(|r| r.cause == Cause::Resync).is_some() {
                    schedule.cancel_timer(key, item);
                }
                Some((delays.after(item.failures, jitter), Purpose::BackOff))
            }
            Outcome::Park(reason) => {
                item.failures = 0;
                item.request.take_if(|request| !request.ends(reason));
                if item.request.is_none() {
                    schedule.cancel_timer(key, item);
                    schedule.park(key, item, reason);
                }
                None
            }
            Outcome::Hold => {
                item.add(run.request);
                item.inherit(priority);
                item.stage = Stage::Held;
                None
            }
            Outcome::Skipped => None,
        };
        match requeue {
            None => {}
            // A debounced reconcile is already due, so it replaces the requeue and inherits its
            // priority.
            Some(_) if item.is_debounced() => item.inherit(priority),
            Some((delay, purpose)) => {
                let timer = Timer {
                    due: now + delay.max(self.debounce),
                    purpose,
                    priority,
                };
                schedule.set_timer(key, item, timer);
            }
        }
        schedule.line_up(key, item, now);
    }

    /// Fills in the figures that say how the queue is now.
    pub(super) fn describe(&self, stats: &mut Stats, now: Time) {
        let schedule = &self.schedule;
        stats.queued_high = schedule.turns.waiting(Priority::High);
        stats.queued_low = schedule.turns.waiting(Priority::Low);
        stats.delayed = schedule.timers.len();
        stats.running = schedule.running.len();
        let earliest = schedule.running.values().map(|run| run.started).min();
        stats.longest_running = earliest.map_or(Duration::ZERO, |started| now - started);
        let parked = schedule.parked.iter();
        let parked = parked.map(|((namespace, reason), objects)| HeldBack {
            namespace: namespace.clone(),
            reason: *reason,
            objects: *objects,
            waits_for: None,
        });
        stats.held_back.extend(parked);
    }
}

fn pop_if(set: &mut BTreeSet<(Time, Key)>, is_due: impl Fn(Time) -> bool) -> Option<(Time, Key)> {
    is_due(set.first()?.0).then(|| set.pop_first())?
}

/// Gives back the memory of a table that is mostly empty.
fn trim<K: Eq + Hash, V>(table: &mut HashMap<K, V>) {
    if table.capacity() > 64 && table.len() < table.capacity() / 8 {
        table.shrink_to(2 * table.len());
    }
}
