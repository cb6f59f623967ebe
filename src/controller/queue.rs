//! Turns all that happens into requests for `applier`, and keeps its stand-ins in step.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc,
    future::BoxFuture,
    stream::{BoxStream, SelectAll},
};
use kube_runtime::controller::{ReconcileReason, ReconcileRequest};
use parking_lot::Mutex;

use super::{
    Trigger,
    error::Problem,
    gate::Gate,
    stand_in::{Key, ReconcileState, StandIn, StandIns, version},
};
use crate::{
    error::Error,
    informer::InformerState,
    read::{Event, Events, Object},
};

pub(super) type Signals = BoxStream<'static, Signal>;

/// News from anywhere but the primary kind.
pub(super) enum Signal {
    Reconcile { objects: Vec<Key>, reason: String },
    ReconcileAll,
    HealthChanged,
    Report(Problem),
}

pub(super) struct Queue<K> {
    pub(super) primary: Trigger<K>,
    /// From the first poll on.
    pub(super) events: Option<Events<K>>,
    pub(super) signals: SelectAll<Signals>,
    pub(super) added: mpsc::UnboundedReceiver<Signals>,
    pub(super) shutdown: BoxFuture<'static, ()>,
    pub(super) stand_ins: StandIns,
    pub(super) gate: Arc<Mutex<Gate>>,
    pub(super) problems: mpsc::UnboundedSender<Problem>,
    pub(super) requests: VecDeque<(Key, ReconcileReason)>,
    pub(super) all_due: bool,
    pub(super) warned: bool,
}

impl<K> Queue<K> {
    fn on_event(&mut self, event: Event<K>) {
        let object = match event {
            Event::Added(object) => {
                let notes = ReconcileState {
                    announced: version(&object),
                    ..ReconcileState::default()
                };
                self.stand_ins.insert(Key::of(&object), notes);
                object
            }
            Event::Updated { old, new } => {
                if !self.announce(&new) && !self.primary.passes(&old, &new) {
                    return;
                }
                new
            }
            Event::Resync(object) => object,
            // The request finds no stand-in, and runs nothing. But it takes the place of a requeue,
            // which the scheduler would otherwise keep until it is due.
            Event::Deleted(object) | Event::Dropped(object) => {
                self.gate.lock().forget(&Key::of(&object));
                self.stand_ins.remove(Key::of(&object));
                object
            }
            Event::Synced => return,
        };
        self.requests
            .push_back((Key::of(&object), ReconcileReason::ObjectUpdated));
    }

    /// Notes an update, and says whether it must trigger whatever the predicate thinks. That
    /// compares with the old version, which says nothing if the last reconcile did not read it.
    fn announce(&self, new: &Object<K>) -> bool {
        self.stand_ins.get(&Key::of(new)).is_none_or(|stand_in| {
            let mut notes = stand_in.notes.lock();
            notes.announced = version(new);
            let read_early = notes.read_early.take();
            notes.unreadable || read_early.is_some_and(|read| read != notes.announced)
        })
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Reconcile { objects, reason } => self.request(objects, &reason),
            Signal::ReconcileAll => self.all_due = true,
            Signal::HealthChanged => {
                self.warn_of_default_labels();
                let released = self.gate.lock().release();
                self.request(released, "cache synced");
            }
            Signal::Report(problem) => self.report(problem),
        }
    }

    /// An object without a stand-in is either not cached, or has its own event still to come.
    fn request(&mut self, objects: Vec<Key>, reason: &str) {
        for stand_in in objects.iter().filter_map(|key| self.stand_ins.get(key)) {
            let reason = reason.to_owned();
            self.requests
                .push_back((stand_in.key.clone(), ReconcileReason::Custom { reason }));
        }
    }

    fn report(&self, problem: Problem) {
        // The receiver is a part of the same stream of results.
        let _ = self.problems.unbounded_send(problem);
    }

    fn warn_of_default_labels(&mut self) {
        let informer = self.primary.reader.informer();
        if informer.read(InformerState::inherits_default_labels)
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!(
                kind = informer.read(InformerState::label),
                "a controller's primary kind inherits the default label selector, so objects \
                 without those labels are never reconciled; give the kind its own labels, or \
                 all_labels()"
            );
        }
    }

    /// Takes in one event and one signal. `false` once the primary kind's cache is gone.
    fn poll_news(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        while let Poll::Ready(Some(signals)) = self.added.poll_next_unpin(context) {
            self.signals.push(signals);
        }
        let subscribe = || self.primary.reader.subscribe();
        let events = self.events.get_or_insert_with(subscribe);
        let mut news = Poll::Pending;
        match events.poll_next_unpin(context) {
            Poll::Ready(Some(event)) => {
                self.on_event(event);
                news = Poll::Ready(true);
            }
            Poll::Ready(None) => return Poll::Ready(false),
            Poll::Pending => {}
        }
        if let Poll::Ready(Some(signal)) = self.signals.poll_next_unpin(context) {
            self.on_signal(signal);
            news = Poll::Ready(true);
        }
        news
    }
}

impl<K> Stream for Queue<K> {
    type Item = ReconcileRequest<StandIn>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        while this.shutdown.poll_unpin(context).is_pending() {
            if let Some((key, reason)) = this.requests.pop_front() {
                let obj_ref = this.stand_ins.reference(&key);
                return Poll::Ready(Some(ReconcileRequest { obj_ref, reason }));
            }
            this.requests.shrink_to(16);
            match this.poll_news(context) {
                Poll::Ready(true) => {}
                Poll::Ready(false) => {
                    this.report(Problem::Cache(Error::Closed));
                    break;
                }
                // Left until the news runs out, so that a burst of these costs one pass.
                Poll::Pending if std::mem::take(&mut this.all_due) => {
                    let all = this.stand_ins.store.state().into_iter();
                    this.requests
                        .extend(all.map(|one| (one.key.clone(), ReconcileReason::BulkReconcile)));
                }
                Poll::Pending => return Poll::Pending,
            }
        }
        this.gate.lock().close();
        this.added.close();
        Poll::Ready(None)
    }
}
