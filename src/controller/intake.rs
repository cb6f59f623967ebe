//! Turns the primary kind's events, and signals from other sources, into triggers in the work
//! queue.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{StreamExt, channel::mpsc, stream::SelectAll};
use kube::core::ApiResource;

use super::{
    HoldReason, Trigger,
    dispatch::Dispatch,
    error::Problem,
    finalizers::left_behind,
    queue::{Cause, Priority, Reason},
    shared_out::SharedOutKinds,
    signal::{Signal, Signals, Triggers},
    state::{SharedState, VersionId},
    trigger::SliceChange,
};
use crate::{
    Error, Events, Object,
    cache::hooks::{Delta, InformerState, MetaField, writes::Change},
    syntax::key::Key,
};

/// How many events and signals are taken in before reconciles get a chance to start.
const BATCH: usize = 256;

pub(super) struct Intake<K> {
    primary: Trigger<K>,
    resource: Arc<ApiResource>,
    /// The primary kind's events. The subscription is made on the first poll.
    events: Option<Events<K>>,
    signals: SelectAll<Signals>,
    /// Brings the streams of signals that are added while the controller runs.
    added: mpsc::UnboundedReceiver<Signals>,
    state: SharedState,
    dispatch: Dispatch,
    shared_out: SharedOutKinds,
    warned_of_labels: bool,
}

impl<K> Intake<K> {
    pub(super) fn new(
        mut primary: Trigger<K>,
        resource: Arc<ApiResource>,
        signals: SelectAll<Signals>,
        added: mpsc::UnboundedReceiver<Signals>,
        state: SharedState,
        shared_out: SharedOutKinds,
    ) -> Self {
        // kube's `finalizer` adds its finalizer, and leaves the work to the reconcile that this causes.
        primary.also_pass(MetaField::Finalizers);
        Self {
            primary,
            dispatch: Dispatch::new(resource.clone(), state.clone()),
            resource,
            events: None,
            signals,
            added,
            state,
            shared_out,
            warned_of_labels: false,
        }
    }

    /// Moves pending events and signals into the queue. It is ready only once the primary kind's
    /// cache is gone.
    pub(super) fn poll(
        &mut self,
        context: &mut Context<'_>,
        problems: &mut VecDeque<Problem>,
    ) -> Poll<()> {
        while let Poll::Ready(Some(signals)) = self.added.poll_next_unpin(context) {
            self.signals.push(signals);
            self.report_shared_out(problems);
        }
        let (mut all_due, mut has_more) = (None, true);
        for _ in 0..BATCH {
            let subscribe = || self.primary.reader.subscribe();
            let events = self.events.get_or_insert_with(subscribe);
            let event = events.poll_delta(context);
            has_more = event.is_ready();
            match event {
                Poll::Ready(Some(delta)) => self.on_event(delta, problems),
                Poll::Ready(None) => {
                    problems.push_back(Problem::Cache(Error::Closed));
                    return Poll::Ready(());
                }
                Poll::Pending => {}
            }
            if let Poll::Ready(Some(signal)) = self.signals.poll_next_unpin(context) {
                has_more = true;
                match signal {
                    Signal::Reconcile(triggers) => self.trigger(triggers, problems),
                    // This is done after the loop, so that a burst of these signals costs one pass
                    // over the objects.
                    Signal::ReconcileAll => all_due = Some(Cause::All),
                    Signal::ResyncAll => all_due = all_due.or(Some(Cause::Resync)),
                    Signal::ReconcileIn(namespaces, cause) => {
                        let is_in =
                            |key: &Key| key.namespace().is_some_and(|n| namespaces.contains(n));
                        let mut state = self.state.lock();
                        let now = state.now();
                        state.queue.trigger_where(is_in, &cause, now);
                    }
                    Signal::HealthChanged => {
                        self.report_shared_out(problems);
                        self.on_health_changed();
                    }
                    Signal::Report(problem) => problems.push_back(problem),
                }
            }
            if !has_more {
                break;
            }
        }
        self.dispatch.poll(context, problems);
        if let Some(cause) = all_due {
            let mut state = self.state.lock();
            let now = state.now();
            state.queue.trigger_all(&cause, now);
        }
        if has_more {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn on_event(&mut self, delta: Delta, problems: &mut VecDeque<Problem>) {
        let informer = self.primary.reader.informer();
        let left = left_behind(informer, &self.primary.selector, &delta);
        let change = Change::of(informer, &delta);
        let in_slice = match delta {
            // The object is forgotten whatever its last labels are, since it may have stopped
            // matching the controller's selector in an event that was merged away.
            Delta::Deleted(entry) | Delta::Dropped(entry) => {
                Some(SliceChange::Left(self.primary.reader.object(entry)))
            }
            delta => self.primary.change(delta),
        };
        let Some(in_slice) = in_slice else {
            return;
        };
        let (object, cause, priority) = match in_slice {
            SliceChange::Listed(object) => (object, Cause::FirstList, Priority::Low),
            SliceChange::Entered(object) => (object, Cause::Added, Priority::High),
            SliceChange::Resync(object) => (object, Cause::Resync, Priority::Low),
            SliceChange::Updated { old, new } => {
                if !self.announce(&new) && !self.primary.passes(&old, &new) {
                    return;
                }
                (new, Cause::Updated, Priority::High)
            }
            SliceChange::Left(object) => {
                let (key, mut state) = (object.key(), self.state.lock());
                state.gate.forget(&key);
                state.queue.remove(&key);
                state.caught_up.remove(&key);
                let left = left.filter(|_| state.gate.holder.holds(&key));
                let dependencies = state.dependencies.clone();
                drop(state);
                dependencies.inspect(|all| all.forget(&key));
                problems.extend(left.inspect(|problem| tracing::warn!("{problem}")));
                return;
            }
        };
        let (key, mut state) = (object.key(), self.state.lock());
        state.queue.insert(&key).announced = Some(VersionId::of(&object));
        if change.is_none() {
            let now = state.now();
            state.queue.trigger(&key, Reason::new(cause, priority), now);
            return;
        }
        drop(state);
        let triggers = Triggers::new(vec![key], cause, priority);
        self.dispatch
            .push(Triggers { change, ..triggers }, problems);
    }

    /// Notes an update, and says whether it must trigger a reconcile even if the predicate rejects
    /// it. A predicate compares with the old version, which proves nothing if the last reconcile
    /// did not read that version.
    fn announce(&self, new: &Object<K>) -> bool {
        let (key, version) = (new.key(), VersionId::of(new));
        let queue = &mut self.state.lock().queue;
        let notes = queue.insert(&key);
        notes.announced = Some(version);
        let read_early = notes.read_early.take();
        read_early.is_some_and(|read| read != version)
            || queue.is_parked(&key, HoldReason::Unreadable)
    }

    fn trigger(&mut self, mut triggers: Triggers, problems: &mut VecDeque<Problem>) {
        let informer = self.primary.reader.informer();
        let Some(is_namespaced) = informer.read(|state| Some(state.served()?.namespaced)) else {
            return;
        };
        triggers.objects.retain_mut(|key| {
            match (is_namespaced, key.namespace()) {
                (true, None) => {
                    problems.push_back(Problem::NamespaceMissing {
                        object: Box::new(key.to_ref(ApiResource::clone(&self.resource))),
                    });
                    return false;
                }
                (false, Some(_)) => *key = Key::new("", key.name()),
                _ => {}
            }
            true
        });
        self.dispatch.push(triggers, problems);
    }

    fn report_shared_out(&mut self, problems: &mut VecDeque<Problem>) {
        let primary = self.primary.reader.informer();
        problems.extend(self.shared_out.find_new(primary, &self.state));
    }

    fn on_health_changed(&mut self) {
        let informer = self.primary.reader.informer();
        if informer.read(InformerState::inherits_default_labels)
            && !std::mem::replace(&mut self.warned_of_labels, true)
        {
            tracing::warn!(
                kind = informer.read(InformerState::label),
                "a controller's primary kind inherits the default label selector, so objects \
                 without those labels are never reconciled; give the kind its own labels, or \
                 all_labels()"
            );
        }
        let mut state = self.state.lock();
        let now = state.now();
        if let Some(is_gained) = state.gate.holder.gained() {
            state.queue.take_over(is_gained, now);
        }
        let released = state.gate.release();
        state.queue.release(released, now);
    }
}
