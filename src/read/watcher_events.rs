//! A kind's changes in the form of kube-runtime's `watcher`.

use std::{collections::BTreeMap, sync::Arc, task::Poll};

use futures::{FutureExt, Stream, StreamExt, stream};
use kube_runtime::watcher;
use serde::de::DeserializeOwned;

use super::{Event, Events, Object};
use crate::{
    error::{Error, Result},
    informer::InformerState,
};

impl<K> Events<K> {
    /// The same changes as kube-runtime's `watcher` would give them: `Init`, `InitApply`s,
    /// `InitDone` once every branch has synced, and then `Apply` and `Delete`. `Dropped` becomes
    /// `Delete`. An object that cannot be read gives an error, and the stream goes on.
    ///
    /// While one branch cannot sync, it gives nothing after `Init`. For the other branches' objects,
    /// use [`into_partial_watcher_events`](Self::into_partial_watcher_events).
    pub fn into_watcher_events(self) -> impl Stream<Item = Result<watcher::Event<K>>> + Send + Unpin
    where
        K: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        convert(self.map(Ok))
    }

    /// As [`into_watcher_events`](Self::into_watcher_events), but it waits for the branches only as
    /// long as [`Reader::ready`](crate::Reader::ready) does.
    ///
    /// If some have not synced by then, it gives one [`Error::NotSynced`]
    /// that names them, and then the objects of all the others. A branch that syncs later brings its
    /// objects as `Apply`. So do not take an object for deleted because the first list lacks it.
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
        mut self,
    ) -> impl Stream<Item = Result<watcher::Event<K>>> + Send + Unpin
    where
        K: DeserializeOwned + Clone + Send + Sync + 'static,
    {
        let reader = self.reader.clone();
        let mut ready = Some(async move { reader.ready().await }.boxed());
        let mut is_synced = false;
        convert(stream::poll_fn(move |context| {
            if let Some(waiting) = &mut ready
                && let Poll::Ready(outcome) = waiting.poll_unpin(context)
            {
                ready = None;
                if let Err(error) = outcome {
                    return Poll::Ready(Some(Err(error)));
                }
            }
            let next = if ready.is_none() && !is_synced {
                match self.queue.poll(context) {
                    Poll::Ready(next) => next.map(|delta| self.event(delta)),
                    Poll::Pending if self.is_ending() => return Poll::Pending,
                    // The events so far add up to all that can be read now.
                    Poll::Pending => Some(Event::Synced),
                }
            } else {
                std::task::ready!(self.poll_next_unpin(context))
            };
            if matches!(next, Some(Event::Synced)) {
                (ready, is_synced) = (None, true);
            }
            Poll::Ready(next.map(Ok))
        }))
    }

    /// Whether the kind was removed or the cache dropped. `ready` may notice that before the stream
    /// of events ends.
    fn is_ending(&self) -> bool {
        let presence = self.reader.informer.read(InformerState::check_presence);
        matches!(presence, Err(Error::Closed | Error::KindNotCached { .. }))
    }
}

/// Turns the cache's events into a watcher's. The first `Synced` ends the initial list.
fn convert<K: DeserializeOwned + Clone + Send + Sync + 'static>(
    events: impl Stream<Item = Result<Event<K>>> + Send + 'static,
) -> impl Stream<Item = Result<watcher::Event<K>>> + Send + Unpin {
    let mut synced = false;
    let mut initial = BTreeMap::new();
    let owned = |object: Object<K>| object.decode().map(Arc::unwrap_or_clone);
    let events = events.flat_map(move |event| {
        let (object, exists) = match event {
            Ok(Event::Added(o) | Event::Updated { new: o, .. } | Event::Resync(o)) => (o, true),
            Ok(Event::Deleted(o) | Event::Dropped(o)) => (o, false),
            Ok(Event::Synced) if synced => return stream::empty().boxed(),
            Ok(Event::Synced) => {
                synced = true;
                let all = std::mem::take(&mut initial).into_values();
                let all = all.map(move |object| owned(object).map(watcher::Event::InitApply));
                return stream::iter(all.chain([Ok(watcher::Event::InitDone)])).boxed();
            }
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        // A watcher's initial list cannot take an object back, so objects are held until the list
        // is complete.
        let converted = match (synced, exists) {
            (true, true) => Some(owned(object).map(watcher::Event::Apply)),
            (true, false) => Some(owned(object).map(watcher::Event::Delete)),
            (false, true) => initial.insert(object.entry.key(), object).and(None),
            (false, false) => initial.remove(&object.entry.key()).and(None),
        };
        stream::iter(converted).boxed()
    });
    stream::iter([Ok(watcher::Event::Init)])
        .chain(events)
        .boxed()
}
