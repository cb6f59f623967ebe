//! What the queue knows of one object, and the places where it can wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hashbrown::HashMap;

use super::{Cause, Priority, Time, request::Request, rotation::Rotation};
use crate::{controller::HoldReason, syntax::key::Key};

#[derive(Default)]
pub(super) struct Item<T> {
    pub(super) stage: Stage,
    /// The triggers that the object's next reconcile will answer.
    pub(super) request: Option<Request>,
    /// The timer is kept while the item is in line, so that a resync cannot take a requeue's
    /// priority away.
    pub(super) timer: Option<Timer>,
    /// The priority of a pending requeue that the next reconcile replaces. It is passed on to the
    /// requeue which that reconcile asks for, and does not affect which line the item joins.
    pub(super) inherited: Priority,
    /// How many steps the object's back-off has taken.
    pub(super) failures: u8,
    pub(super) notes: T,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Stage {
    /// The item is in no line. It may be running, or have a timer.
    #[default]
    Idle,
    InLine {
        priority: Priority,
        ticket: u64,
        since: Time,
    },
    /// The item may not start until it is released. It keeps its request, and collects further
    /// triggers.
    Held,
    /// Retrying cannot help, so the item has no request and waits for a trigger that may.
    Parked(HoldReason),
}

#[derive(Clone, Copy)]
pub(super) struct Timer {
    pub(super) due: Time,
    pub(super) purpose: Purpose,
    pub(super) priority: Priority,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The item has a request, and waits until triggers have stopped coming.
    Debounce,
    Requeue,
    Retry,
    /// Like `Retry`, but a resync does not start the reconcile sooner.
    BackOff,
}

/// A reconcile under way.
pub(super) struct Run {
    pub(super) request: Request,
    /// The priority to give a requeue, if this reconcile asks for one.
    pub(super) next_priority: Priority,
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
            Stage::Idle | Stage::Held => {}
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
        let backs_off = item
            .timer
            .is_some_and(|timer| timer.purpose == Purpose::BackOff);
        if backs_off && request.cause == Cause::Resync {
            return;
        }
        if let Stage::Parked(reason) = item.stage {
            if !request.ends(reason) {
                return;
            }
            self.make_idle(key, item);
        }
        if !debounce.is_zero() && item.stage == Stage::Idle {
            item.inherit(item.timer.map_or(Priority::Low, |timer| timer.priority));
            let timer = Timer {
                due: now + debounce,
                purpose: Purpose::Debounce,
                priority: request.priority,
            };
            self.set_timer(key, item, timer);
        }
        item.add(request);
        self.line_up(key, item, now);
    }
}

impl<T> Item<T> {
    pub(super) fn add(&mut self, request: Request) {
        match &mut self.request {
            Some(earlier) => earlier.merge(request),
            None => self.request = Some(request),
        }
    }

    pub(super) fn inherit(&mut self, priority: Priority) {
        self.inherited = self.inherited.max(priority);
    }

    pub(super) fn is_debounced(&self) -> bool {
        self.timer
            .is_some_and(|timer| timer.purpose == Purpose::Debounce)
    }
}
