//! A kind's changes in the form of kube-runtime's `watcher`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::runtime::watcher;
use serde::de::DeserializeOwned;

use super::Events;
use crate::{
    error::{Error, Result},
    informer::{Availability, InformerState, Repeat, failures},
    store::{Delta, Entry},
    syntax::key::Key,
};

impl<K> Events<K> {
    /// The same changes as kube-runtime's `watcher` would give them: `Init`, `InitApply`s,
    /// `InitDone` once every branch has synced, and then `Apply` and `Delete`.
    ///
    /// Objects that only left the cache's scope get no `Delete`. The stream gives a new list without
    /// them, from `Init` to `InitDone`, which takes them out of a `Store`.
    ///
    /// While one branch cannot sync, there is no first list. For the other branches' objects, use
    /// [`into_partial_watcher_events`](Self::into_partial_watcher_events).
    ///
    /// # Errors
    ///
    /// The stream goes on after each of these:
    ///
    /// - Every 30 seconds while it lasts: [`Error::NotSynced`] for branches that keep failing to
    ///   sync, [`Error::Request`] for one that has lost its watch, and [`Error::NotInstalled`] or
    ///   [`Error::KindNotCached`] if the kind is missing.
    /// - [`Error::SharedOut`], once, if the lists have only this replica's share.
    /// - The error of an object that cannot be read.
    pub fn into_watcher_events(self) -> impl Stream<Item = Result<watcher::Event<K>>> + Send + Unpin
    where
        K: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        Watcher::stream(self, false)
    }

    /// As [`into_watcher_events`](Self::into_watcher_events), but it waits for the branches only as
    /// long as [`Reader::ready`](crate::Reader::ready) does.
    ///
    /// If some have not synced by then, it gives one [`Error::NotSynced`]
    /// that names them, and then the objects of all the others. A branch that syncs later brings its
    /// objects as `Apply`. A failure that lasts is not reported again.
    /// If the cache is dropped before that list, the stream ends without `InitDone`.
    ///
    /// ```
    /// # use futures::StreamExt;
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # async fn example(config_maps: kube_cache::Reader<ConfigMap>) {
    /// let mut events = config_maps.subscribe().into_partial_watcher_events();
    /// while let Some(event) = events.next().await {
    ///     match event {
    ///         Ok(event) => println!("{event:?}"),
    ///         Err(error) => eprintln!("left out: {error}"),
    ///     }
    /// }
    /// # }
    /// ```
    pub fn into_partial_watcher_events(
        self,
    ) -> impl Stream<Item = Result<watcher::Event<K>>> + Send + Unpin
    where
        K: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        Watcher::stream(self, true)
    }
}

/// An item that is due. Its object is decoded when its turn comes.
enum Step {
    Init,
    InitApply(Arc<Entry>),
    InitDone,
    Apply(Arc<Entry>),
    Delete(Arc<Entry>),
    Fail(Box<Error>),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The first list waits for branches to sync.
    Syncing,
    /// A list follows as soon as no change is waiting. A watcher's list cannot take an object back.
    Listing,
    Watching,
}

struct Watcher<K> {
    events: Events<K>,
    is_partial: bool,
    /// The outcome of each look at the branches.
    failures: BoxStream<'static, Option<Error>>,
    phase: Phase,
    has_listed: bool,
    due: VecDeque<Step>,
    /// What the changes so far add up to.
    objects: BTreeMap<Key, Arc<Entry>>,
    /// For an object whose latest version is not known to decode, the version that the consumer has.
    given: BTreeMap<Key, Arc<Entry>>,
}

impl<K: DeserializeOwned + Clone + Send + Sync + 'static> Watcher<K> {
    fn stream(
        events: Events<K>,
        is_partial: bool,
    ) -> BoxStream<'static, Result<watcher::Event<K>>> {
        let repeat = if is_partial {
            Repeat::OnChange
        } else {
            Repeat::Always
        };
        let mut this = Self {
            failures: failures(events.reader.informer.clone(), repeat)
                .fuse()
                .boxed(),
            events,
            is_partial,
            phase: Phase::Syncing,
            has_listed: false,
            due: [Step::Init].into(),
            objects: BTreeMap::new(),
            given: BTreeMap::new(),
        };
        stream::poll_fn(move |context| this.poll(context)).boxed()
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<watcher::Event<K>>>> {
        loop {
            if let Some(step) = self.due.pop_front() {
                return Poll::Ready(Some(self.take(step)));
            }
            self.due.shrink_to(16);
            if let Poll::Ready(Some(failure)) = self.failures.poll_next_unpin(context) {
                if self.is_partial && self.phase == Phase::Syncing {
                    self.phase = Phase::Listing;
                }
                self.due.extend(failure.map(Box::new).map(Step::Fail));
                continue;
            }
            // A long backlog must not keep its task from ever yielding.
            let budget = ready!(tokio::task::coop::poll_proceed(context));
            match self.events.queue.poll(context) {
                Poll::Ready(Some(delta)) => self.note(delta),
                Poll::Pending if self.phase == Phase::Listing && !self.is_ending() => self.list(),
                Poll::Pending => return Poll::Pending,
                Poll::Ready(None) => return Poll::Ready(None),
            }
            budget.made_progress();
        }
    }

    /// Whether the cache was dropped, or the kind was removed before the first list. The queue may
    /// not have heard of that yet.
    fn is_ending(&self) -> bool {
        match (self.events.reader.informer).read(InformerState::availability_of_kind) {
            Availability::KindNotCached => !self.has_listed,
            availability => availability == Availability::Closed,
        }
    }

    fn note(&mut self, delta: Delta) {
        match delta {
            Delta::Added(new)
            | Delta::Listed(new)
            | Delta::Updated(_, new)
            | Delta::Resync(new) => {
                let old = self.objects.insert(new.key(), new.clone());
                if let Some(old) = old.filter(|_| self.has_listed) {
                    self.given.entry(new.key()).or_insert(old);
                }
                if self.phase == Phase::Watching {
                    self.due.push_back(Step::Apply(new));
                }
            }
            Delta::Deleted(last) => {
                let old = self.objects.remove(&last.key());
                if let Some(old) = old.filter(|_| self.has_listed) {
                    self.given.entry(last.key()).or_insert(old);
                    self.due.push_back(Step::Delete(last));
                }
            }
            Delta::Dropped(last) => {
                self.objects.remove(&last.key());
                self.given.remove(&last.key());
                if self.has_listed {
                    self.phase = Phase::Listing;
                }
            }
            Delta::Synced if self.has_listed => {}
            Delta::Synced => self.list(),
        }
    }

    fn list(&mut self) {
        if std::mem::replace(&mut self.has_listed, true) {
            self.due.push_back(Step::Init);
        } else {
            let shared_out = |state: &InformerState| state.is_shared_out().then(|| state.label());
            let kind = self.events.reader.informer.read(shared_out);
            (self.due).extend(kind.map(|kind| Step::Fail(Box::new(Error::SharedOut { kind }))));
        }
        (self.due).extend(self.objects.values().cloned().map(Step::InitApply));
        self.due.push_back(Step::InitDone);
        self.phase = Phase::Watching;
    }

    fn take(&mut self, step: Step) -> Result<watcher::Event<K>> {
        type Again = Option<fn(Arc<Entry>) -> Step>;
        let (entry, event, again): (_, fn(K) -> _, Again) = match step {
            Step::Init => return Ok(watcher::Event::Init),
            Step::InitDone => return Ok(watcher::Event::InitDone),
            Step::Fail(error) => return Err(*error),
            Step::Apply(entry) => (entry, watcher::Event::Apply, None),
            Step::InitApply(entry) => (entry, watcher::Event::InitApply, Some(Step::InitApply)),
            Step::Delete(entry) => (entry, watcher::Event::Delete, Some(Step::Delete)),
        };
        let decoded = self.events.reader.decode(&entry);
        let key = entry.key();
        let is_current = |latest: &Arc<Entry>| decoded.is_ok() && Arc::ptr_eq(latest, &entry);
        match (again, self.given.get(&key)) {
            (_, None) => {}
            // The version that the consumer has takes the place of one that does not decode, so
            // that a list does not lose the object and a deletion is not lost.
            (Some(again), Some(given)) if decoded.is_err() && !Arc::ptr_eq(given, &entry) => {
                self.due.push_front(again(given.clone()));
            }
            _ if self.objects.get(&key).is_none_or(is_current) => drop(self.given.remove(&key)),
            _ => {}
        }
        decoded.map(Arc::unwrap_or_clone).map(event)
    }
}
