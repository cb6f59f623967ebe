//! The methods that end a query by decoding its results.

use std::{ops::ControlFlow, sync::Arc};

use serde::de::DeserializeOwned;

use super::{Partial, Query};
use crate::{
    error::{Error, Result},
    informer::note_cost,
    store::decoded::Picked,
};

impl<K: DeserializeOwned + Send + Sync + 'static> Query<'_, K> {
    /// Returns the objects that pass. Only they are decoded, and all are in memory at once.
    ///
    /// If the same list is asked for again within a minute, its objects stay decoded for as long as
    /// that goes on, and each further list decodes only those that have changed. A kind keeps at
    /// most as many objects this way as its longest such list has. They count against the
    /// [budget](crate::Builder::decoded_budget) only if you have set one.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let web = pods.query().labels("app=web").list()?;
    /// assert_eq!(web[1].namespace().as_deref(), Some("team-b"));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails as [any query](Query#errors) does, and with [`Error::Decode`] if a result does not
    /// fit `K`.
    pub fn list(&self) -> Result<Vec<Arc<K>>> {
        self.decode_all(Err)
    }

    /// As [`list`](Self::list), but it leaves out the branches and objects that cannot be read, and
    /// says which those are.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// server.forbid_namespace("team-b");
    /// let builder = Cache::builder().namespaces(["team-a", "team-b"]);
    /// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
    /// assert!(cache.ready().await.is_err());
    ///
    /// let partial = cache.reader::<Pod>()?.query().list_partial()?;
    /// assert_eq!((partial.items.len(), partial.missing.len()), (2, 1));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails only for a mistake in the query, or if the kind as a whole cannot be read.
    pub fn list_partial(&self) -> Result<Partial<Arc<K>>> {
        Partial::gather(|left_out| self.decode_all(left_out))
    }

    /// The objects that pass, decoded one at a time, so that a pass over a large kind takes next to
    /// no memory. They are as they were at the moment of this call.
    ///
    /// However often it is repeated, it keeps no more than the decoded budget allows. For a scan
    /// that runs on every event, [`list`](Self::list) is quicker.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # fn count(pods: kube_cache::Reader<Pod>) -> kube_cache::Result<usize> {
    /// let mut containers = 0;
    /// for pod in pods.query().iter()? {
    ///     containers += pod?.spec.as_ref().map_or(0, |spec| spec.containers.len());
    /// }
    /// # Ok(containers)
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// The call fails if a branch cannot be read, or a filter cannot be applied to some object. An
    /// object that does not decode is an `Err` item, and the others follow it.
    pub fn iter(&self) -> Result<impl ExactSizeIterator<Item = Result<Arc<K>>> + Send + use<K>> {
        let (picked, missing) = self.pick()?;
        missing.into_iter().try_for_each(Err)?;
        Ok(self.one_at_a_time(picked))
    }

    /// As [`iter`](Self::iter), but the branches that cannot be read are `Err` items too, ahead of
    /// the objects.
    pub fn iter_partial(&self) -> Result<impl Iterator<Item = Result<Arc<K>>> + Send + use<K>> {
        let (picked, missing) = self.pick()?;
        Ok(missing
            .into_iter()
            .map(Err)
            .chain(self.one_at_a_time(picked)))
    }

    /// The first object that passes the filters and `predicate`. Those after it are not decoded,
    /// unless the whole kind is being kept decoded anyway.
    ///
    /// If it is repeated, the objects that it goes through stay decoded, as those of a
    /// [`list`](Self::list) do.
    ///
    /// # Errors
    ///
    /// It fails as a list does, except for an object after the match that does not decode.
    pub fn find(&self, predicate: impl FnMut(&K) -> bool) -> Result<Option<Arc<K>>> {
        Ok(self.decode_matches(predicate, 1, Err)?.pop())
    }

    /// As [`find`](Self::find), but it passes over the branches and objects that cannot be read, and
    /// says which those are. There is at most one item.
    pub fn find_partial(&self, predicate: impl FnMut(&K) -> bool) -> Result<Partial<Arc<K>>> {
        Partial::gather(|left_out| self.decode_matches(predicate, 1, left_out))
    }

    /// All that can be read and pass `predicate`. It never holds the others all at once.
    pub(in crate::read) fn filter_partial(
        &self,
        predicate: impl FnMut(&K) -> bool,
    ) -> Result<Partial<Arc<K>>> {
        Partial::gather(|left_out| self.decode_matches(predicate, usize::MAX, left_out))
    }

    fn one_at_a_time(
        &self,
        picked: Picked,
    ) -> impl ExactSizeIterator<Item = Result<Arc<K>>> + Send + use<K> {
        let reader = self.reader.clone();
        (picked.entries.into_iter()).map(move |entry| reader.decode(&entry))
    }

    /// Returns the view's ready-made list of all objects, if the query has no filters and there is
    /// such a list.
    fn ready_made(&self) -> Option<Vec<Arc<K>>> {
        let (informer, view) = (&self.reader.informer, &self.reader.view);
        let is_whole = self.is_unfiltered()
            && informer.is_trusted_as_a_whole()
            && !informer.read(|state| self.exceeds_share(state));
        let all = is_whole.then(|| {
            self.track();
            view.rescan()
        })??;
        note_cost(informer, view);
        Some(all)
    }

    fn decode_all(&self, left_out: impl FnMut(Error) -> Result<()>) -> Result<Vec<Arc<K>>> {
        match self.ready_made() {
            Some(all) => {
                self.reader.view.note_whole_read();
                Ok(all)
            }
            None => self.scan(|_| true, usize::MAX, left_out),
        }
    }

    fn decode_matches(
        &self,
        mut predicate: impl FnMut(&K) -> bool,
        most: usize,
        left_out: impl FnMut(Error) -> Result<()>,
    ) -> Result<Vec<Arc<K>>> {
        let Some(all) = self.ready_made() else {
            return self.scan(predicate, most, left_out);
        };
        let mut rest = all.iter();
        let matches = rest.by_ref().filter(|object| predicate(object));
        let found = matches.take(most).cloned().collect();
        // A search that ends early is no reason to keep all that comes after its match.
        if rest.len() <= all.len() / 2 {
            self.reader.view.note_whole_read();
        }
        Ok(found)
    }

    /// Decodes one object after another, until `most` have passed or `left_out` fails.
    fn scan(
        &self,
        mut predicate: impl FnMut(&K) -> bool,
        most: usize,
        mut left_out: impl FnMut(Error) -> Result<()>,
    ) -> Result<Vec<Arc<K>>> {
        let (picked, missing) = self.pick()?;
        missing.into_iter().try_for_each(&mut left_out)?;
        let (reader, mut found) = (self.reader, Vec::new());
        let ended = reader.view.scan(picked, |entry, read| {
            let object = match read.map_err(|why| left_out(reader.unreadable(entry, why))) {
                Ok(object) => Some(object),
                Err(Ok(())) if self.is_for_store => reader.view.last_that_fit(entry),
                Err(Ok(())) => None,
                Err(Err(error)) => return ControlFlow::Break(Err(error)),
            };
            found.extend(object.filter(|object| predicate(object)));
            match found.len() < most {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(Ok(())),
            }
        });
        note_cost(&reader.informer, &reader.view);
        ended.break_value().unwrap_or(Ok(())).map(|()| found)
    }
}
