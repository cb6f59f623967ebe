//! The work queue: which object is reconciled when. It has no I/O, no clock and no randomness.
//!
//! - After a trigger, a reconcile of the object starts, unless the object goes or is held. The
//!   exceptions are a resync and the object's own write, after a final error. During a back-off they
//!   wait for the retry.
//! - A trigger that may be part of a [loop](loops) waits, for five minutes at most.
//! - No two reconciles of one name run at once, even if the object was recreated in between.
//! - Whatever else keeps coming, an object that is in line gets its turn, unless reconciles that never
//!   end have taken its namespace's share of a hard limit.

mod item;
mod lockstep;
mod loops;
mod request;
mod rotation;
#[cfg(test)]
mod tests;
mod time;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    time::Duration,
};

use hashbrown::HashMap;

use self::{
    item::{Item, Purpose, Run, Schedule, Stage, Timer},
    lockstep::{Lockstep, PROMPT},
    loops::{Loops, ROUTINE},
    request::{Force, Request},
    rotation::{Rotation, SHARED},
    time::CoarseTime,
};
pub(super) use self::{
    loops::Origin,
    request::{Cause, Priority},
    rotation::Concurrency,
    time::Time,
};
use super::{HeldBack, HoldReason, Stats};
use crate::{cache::hooks::Delays, syntax::key::Key};

/// A reconcile that has run for this long may be hung.
pub(super) const LONG: Duration = Duration::from_secs(30);
/// After this long, a reconcile does not keep out a namespace that has none running.
const SLOW: Duration = Duration::from_secs(1);
/// Requeues and retries have high priority if they are due this soon after a change was reconciled.
const AFTERMATH: Duration = Duration::from_secs(30);

/// The work queue. It has an item for each object of the primary kind, with the caller's notes `T`
/// on it.
pub(super) struct Queue<T> {
    /// The items are boxed, since more than half of a hash table's slots may be empty.
    items: HashMap<Key, Box<Item<T>>>,
    schedule: Schedule,
    /// The running reconciles that have not lasted `LONG` yet, in the order in which they started.
    recent: BTreeSet<(Time, Key)>,
    loops: Loops,
    lockstep: Lockstep,
    debounce: Duration,
}

/// A reason to reconcile an object.
#[derive(Clone)]
pub(super) struct Reason {
    pub(super) cause: Cause,
    pub(super) priority: Priority,
    pub(super) origin: Origin,
    /// How long it waits at least.
    pub(super) delay: Duration,
}

impl Reason {
    pub(super) fn new(cause: Cause, priority: Priority) -> Self {
        Self {
            cause,
            priority,
            origin: match priority {
                Priority::High => Origin::Outside,
                Priority::Low => Origin::Routine,
            },
            delay: Duration::ZERO,
        }
    }
}

/// What has come of a trigger.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Triggered {
    /// The object is due with high priority, so no further trigger can add anything.
    Urgently,
    /// As `Urgently`, after a wait so brief that it is as good as due.
    Soon,
    InLoop,
    Otherwise,
}

/// A reconcile that the caller is to start, and later to [`finish`](Queue::finish).
pub(super) struct Start {
    pub(super) key: Key,
    pub(super) cause: Cause,
    pub(super) is_retry: bool,
    pub(super) depth: u8,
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
            loops: Loops::default(),
            lockstep: Lockstep::default(),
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
        self.loops.forget(key);
        self.lockstep.forget(key);
        trim(&mut self.items);
    }

    /// Asks for a reconcile. An object that the queue does not have is ignored: it is not cached,
    /// or its own event is still to come.
    pub(super) fn trigger(&mut self, key: &Key, reason: Reason, now: Time) -> Triggered {
        let Some((key, item)) = self.items.get_key_value_mut(key) else {
            return Triggered::Otherwise;
        };
        let running = self.schedule.running.get(key).map(|run| &run.request);
        let last = running.map_or(item.depth, |running| running.depth);
        let verdict = self.loops.judge(key, reason.origin, last, now);
        let delay = reason.delay.max(verdict.pause);
        let mut request = Request::new(reason.cause, reason.priority);
        request.depth = match reason.origin {
            // What has had to wait is not fresh, or it would set the loops of this process going again.
            Origin::Outside if !delay.is_zero() => ROUTINE,
            _ => verdict.depth,
        };
        // An object's own write is as urgent as a requeue would be.
        if let Origin::Reconcile { is_own: true, .. } = reason.origin {
            let follows_change = running.is_some_and(|running| running.is_change);
            request.priority = if follows_change {
                request.priority
            } else {
                item.priority_at(now)
            };
            (request.force, request.is_change) = (Force::OwnWrite, false);
        }
        if delay >= AFTERMATH {
            request.priority = Priority::Low;
        }
        let priority = request.priority;
        let is_urgent =
            verdict.pause.is_zero() && (priority, request.force) == (Priority::High, Force::Full);
        match delay {
            Duration::ZERO => self
                .schedule
                .trigger(key, item, request, self.debounce, now),
            _ => self.schedule.defer(key, item, request, now + delay),
        }
        match verdict.is_loop {
            true => Triggered::InLoop,
            false if is_urgent && delay.is_zero() => Triggered::Urgently,
            false if is_urgent && delay <= PROMPT => Triggered::Soon,
            false => Triggered::Otherwise,
        }
    }

    /// Takes an outside change of `object` that concerns these readers. It gives how long they are to
    /// wait, and whether that is for a certain loop.
    pub(super) fn judge_outside(
        &mut self,
        object: u64,
        readers: &[Key],
        now: Time,
    ) -> (Duration, bool) {
        let is_prompt = readers.iter().any(|key| {
            let item = self.items.get(key).filter(|item| item.stage != Stage::Held);
            let ended = item.and_then(|item| item.changed_at).map(CoarseTime::time);
            (self.schedule.running.get(key)).is_some_and(|run| run.request.is_change)
                || ended.is_some_and(|ended| now <= ended + PROMPT)
        });
        self.lockstep.judge(object, (readers, is_prompt), now)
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

    /// Makes objects due that have come to this replica. All have low priority, since their last
    /// holder will have answered nearly all the changes that they have collected.
    pub(super) fn take_over(&mut self, is_gained: impl Fn(&Key) -> bool, now: Time) {
        for (key, item) in self.items.iter_mut().filter(|(key, _)| is_gained(key)) {
            item.request = None;
            let request = Request::new(Cause::TakenOver, Priority::Low);
            self.schedule
                .trigger(key, item, request, self.debounce, now);
        }
    }

    /// Ends an [`Outcome::Hold`]. Those objects that changed last go first.
    pub(super) fn release(&mut self, mut keys: Vec<Key>, now: Time) {
        keys.sort_by_cached_key(|key| {
            Reverse(self.items.get(key).and_then(|item| item.changed_at))
        });
        for key in keys {
            if let Some(item) = self
                .items
                .get_mut(&key)
                .filter(|item| item.stage == Stage::Held)
            {
                item.stage = Stage::Idle;
                self.schedule.line_up(&key, item, now);
            }
        }
    }

    /// When [`advance`](Self::advance) next has something to do.
    pub(super) fn deadline(&self) -> Option<Time> {
        let due = self.schedule.timers.first().map(|(due, _)| *due);
        let long = self.recent.first().map(|(started, _)| *started + LONG);
        due.into_iter().chain(long).min()
    }

    /// When [`start`](Self::start) next has something to give, though no reconcile ends.
    pub(super) fn next_room(&self) -> Option<Time> {
        self.schedule.turns.awaits_slow().then(|| self.room_at())?
    }

    /// From when fewer than [`SHARED`] of the running reconciles are not yet [`SLOW`].
    fn room_at(&self) -> Option<Time> {
        Some(self.recent.iter().nth_back(SHARED - 1)?.0 + SLOW)
    }

    /// Lets time pass, and returns the objects whose reconciles have just become [`LONG`].
    pub(super) fn advance(&mut self, now: Time) -> Vec<Key> {
        while let Some((due, key)) = pop_if(&mut self.schedule.timers, |due| due <= now) {
            let Some(item) = self.items.get_mut(&key) else {
                continue;
            };
            let priority = item.priority_at(due);
            match item.timer.take().map(|timer| timer.purpose) {
                Some(Purpose::Requeue) => item.add(Request::new(Cause::Requeue, priority)),
                Some(Purpose::Retry | Purpose::BackOff) => {
                    item.add(Request::new(Cause::Retry, priority))
                }
                Some(Purpose::Deferred(deferred)) => item.add(deferred.into()),
                Some(Purpose::Debounce) | None => {}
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
        let beside_slow =
            self.schedule.turns.awaits_slow() && self.room_at().is_none_or(|at| at <= now);
        let key = self.schedule.turns.start(beside_slow)?;
        let item = self.items.get_mut(&key).expect("a key in line has an item");
        let mut request = item.request.take().expect("an item in line has a request");
        let waited = match std::mem::take(&mut item.stage) {
            Stage::InLine { since, .. } => now - since,
            _ => Duration::ZERO,
        };
        self.schedule.cancel_timer(&key, item);
        request.depth = self.loops.start(&key, request.depth, now);
        let start = Start {
            key: key.clone(),
            cause: request.cause.clone(),
            is_retry: request.is_retry,
            depth: request.depth,
            waited,
        };
        let run = Run {
            request,
            has_written: false,
            started: now,
            is_long: false,
            is_orphan: false,
        };
        self.recent.insert((now, key.clone()));
        self.schedule.running.insert(key, run);
        Some(start)
    }

    /// Notes that a running reconcile has changed something.
    pub(super) fn note_write(&mut self, key: &Key) {
        if let Some(run) = self.schedule.running.get_mut(key) {
            run.has_written = true;
        }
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
        if !run.is_orphan && !matches!(outcome, Outcome::Skipped) {
            item.changed_at = (run.request.is_change.then(|| now.into())).or(item.changed_at);
            if !matches!(outcome, Outcome::Hold) {
                let written_at = run.has_written.then_some(run.request.depth);
                item.depth = written_at.unwrap_or(item.depth);
                self.loops.finish(key, written_at);
            }
        }
        let mut drop_request_if = |item: &mut Item<T>, test: &dyn Fn(&Request) -> bool| {
            let is_dropped = item.request.take_if(|request| test(request)).is_some();
            let is_moot = match item.timer.map(|timer| timer.purpose) {
                Some(Purpose::Deferred(deferred)) => test(&deferred.into()),
                _ => is_dropped,
            };
            if is_moot {
                schedule.cancel_timer(key, item);
            }
        };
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
                Some((delays.after(item.failures, jitter), Purpose::BackOff))
            }
            Outcome::Park(reason) => {
                item.failures = 0;
                drop_request_if(item, &|request| !request.ends(reason));
                None
            }
            Outcome::Hold => {
                item.add(run.request);
                item.stage = Stage::Held;
                None
            }
            Outcome::Skipped => None,
        };
        if let Some((delay, purpose)) = requeue {
            drop_request_if(item, &|request| purpose.absorbs(request));
            let due = now + delay.max(self.debounce);
            // A debounce or a deferred trigger may bring a reconcile sooner, which then does the work.
            match item.timer {
                _ if item.is_debounced() => {}
                Some(sooner) if sooner.due <= due && purpose == Purpose::Requeue => {}
                // After a failure the timer must also hold the object's own writes back.
                sooner => {
                    let due = sooner.map_or(due, |sooner| sooner.due.min(due));
                    schedule.set_timer(key, item, Timer { due, purpose });
                }
            }
        }
        if let (Outcome::Park(reason), false, None) = (outcome, run.is_orphan, &item.request) {
            schedule.park(key, item, reason);
        }
        schedule.line_up(key, item, now);
    }

    /// Fills in the figures that say how the queue is now.
    pub(super) fn describe(&self, stats: &mut Stats, now: Time) {
        let schedule = &self.schedule;
        stats.queued_high = schedule.turns.waiting(Priority::High);
        stats.queued_low = schedule.turns.waiting(Priority::Low);
        stats.delayed = schedule.timers.len();
        stats.looping = self.loops.count(now) + self.lockstep.count(now);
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
