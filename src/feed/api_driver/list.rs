//! Decides what a feed must list, and lists it.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures::future::OptionFuture;
use tokio::time::timeout;

use super::{Driver, Liveness, Opened};
use crate::{
    failure::Failure,
    feed::Refresh,
    informer::Listing,
    routing::Assignment,
    store::Version,
    transport::{Endpoint, Line, ListFilter, Watch},
};

/// With more namespaces than this to list, one list of everything is the cheaper way.
const MAX_PARTIAL_LISTS: usize = 32;

impl Driver {
    /// Makes the lists that are due, and answers the refreshes that were asked for before them.
    pub(crate) async fn catch_up(&mut self) -> Result<Option<Opened>, Failure> {
        let (context, feed) = (self.informer.context.clone(), self.feed.clone());
        // Only a list can tell that the items with no readable name have gone.
        if feed.state.lock().unidentified > 0 {
            self.cursors.clear();
        }
        if !self.cursors.is_empty() && !self.must_verify && !self.has_work(&self.assignment()) {
            return Ok(None);
        }
        let in_trouble = feed.state.lock().trouble.is_some();
        let informer = self.informer.clone();
        let _retry = OptionFuture::from(in_trouble.then(|| informer.retries.acquire())).await;
        let _permit = context.lists.acquire().await;
        let refreshes = std::mem::take(&mut feed.state.lock().refreshes);
        let listed = timeout(context.limits.list_timeout, self.list_due(&refreshes)).await;
        let listed = listed.unwrap_or(Err(Failure::Timeout("a whole list")));
        Refresh::answer(refreshes, &listed.as_ref().map(drop).map_err(Clone::clone));
        listed
    }

    async fn list_due(&mut self, refreshes: &[Refresh]) -> Result<Option<Opened>, Failure> {
        let Assignment {
            mut due, all_due, ..
        } = self.assignment();
        due.extend(
            refreshes
                .iter()
                .filter_map(|refresh| refresh.namespace.clone()),
        );
        due.sort();
        due.dedup();
        let can_list_apart = self.feed.key.namespace.is_none()
            && self.cursors.len() == 1
            && self.progress().is_some();
        if self.cursors.is_empty()
            || all_due
            || refreshes.iter().any(|refresh| refresh.namespace.is_none())
            || due.len() > if can_list_apart { MAX_PARTIAL_LISTS } else { 0 }
        {
            return self.list_all().await;
        }
        if self.must_verify {
            // A watch from a version that a restored server has not reached is silent, not refused.
            let horizon = self.horizon();
            let version = self.endpoint(None).version(&self.probe()).await?;
            self.check_not_rewound(&version, horizon)?;
        }
        for namespace in due {
            self.list_namespace(namespace).await?;
        }
        Ok(None)
    }

    async fn list_namespace(&mut self, namespace: Arc<str>) -> Result<(), Failure> {
        loop {
            let mut listing = Listing::begin(&self.informer, &self.feed, Some(namespace.clone()));
            let horizon = self.horizon();
            let version = self
                .paged(&self.endpoint(Some(&namespace)), &[], &mut listing)
                .await?;
            self.check_not_rewound(&version, horizon)?;
            if listing
                .commit(&self.informer, Version::parse(&version))
                .await
            {
                return Ok(());
            }
        }
    }

    async fn list_all(&mut self) -> Result<Option<Opened>, Failure> {
        self.cursors.clear();
        self.read_ahead = None;
        let endpoint = self.endpoint(None);
        let mut may_stream = self.informer.context.limits.streaming_lists && !self.unpaged;
        loop {
            let mut listing = Listing::begin(&self.informer, &self.feed, None);
            let exclusions = self.exclusions(listing.assignment());
            let selections = self.selections(&exclusions);
            // Several selections must be listed at one version, which only paged lists can.
            let (version, watch) = match &selections[..] {
                [selection] if may_stream && !self.feed.kind.cannot_stream.load(Relaxed) => {
                    match self.streamed(&endpoint, selection, &mut listing).await {
                        Ok((version, watch)) => (version, Some(watch)),
                        Err(failure) => {
                            self.fall_back(failure)?;
                            may_stream = false;
                            continue;
                        }
                    }
                }
                _ => (
                    self.paged(&endpoint, &exclusions, &mut listing).await?,
                    None,
                ),
            };
            if listing
                .commit(&self.informer, Version::parse(&version))
                .await
            {
                self.cursors = vec![version; selections.len()];
                if watch.is_some() {
                    self.liveness = Liveness::Bookmarks;
                    self.feed.recover(&self.informer);
                }
                let watch = watch.filter(|watch| !watch.is_bloated());
                return Ok(watch.map(|watch| (exclusions, vec![watch])));
            }
        }
    }

    /// Passes on a failure of a streaming list that a paged one would have too.
    fn fall_back(&self, failure: Failure) -> Result<(), Failure> {
        match (&failure, failure.code()) {
            // The feature is off, or etcd is too old for it, or the end of the list never comes.
            (Failure::Timeout(Watch::AWAITED), _) | (_, Some(400 | 405 | 422 | 500)) => {
                self.feed.kind.cannot_stream.store(true, Relaxed);
            }
            (Failure::Connection(_) | Failure::Malformed(_), _) | (_, Some(410 | 504)) => {}
            _ => return Err(failure),
        }
        tracing::debug!(kind = %self.feed.kind.served, %failure, "no streaming list; will page");
        Ok(())
    }

    async fn streamed(
        &self,
        endpoint: &Endpoint,
        selection: &ListFilter,
        listing: &mut Listing,
    ) -> Result<(String, Watch), Failure> {
        let mut watch = endpoint.watch(selection, None, false).await?;
        loop {
            match watch
                .next(self.informer.context.limits.response_timeout)
                .await?
            {
                Some(Line::Put(raw)) => listing.add(&self.informer, &raw).await?,
                Some(Line::Bookmark {
                    version,
                    ends_list: true,
                }) => return Ok((version, watch)),
                // A server that ignores the request for initial events sends a plain watch.
                Some(Line::Bookmark { .. } | Line::Delete(_)) | None => {
                    return Err(Failure::malformed("a streaming list has no end"));
                }
            }
        }
    }

    /// Lists each selection, all at the version of the first, and returns that.
    async fn paged(
        &mut self,
        endpoint: &Endpoint,
        exclusions: &[Arc<str>],
        listing: &mut Listing,
    ) -> Result<String, Failure> {
        let mut version = None;
        let paged = !std::mem::take(&mut self.unpaged);
        for selection in &self.selections(exclusions) {
            let mut list = endpoint.list(selection, version.as_deref(), paged);
            let note_expiry = |failure: &Failure| failure.code() == Some(410);
            while let Some(raw) = list
                .next()
                .await
                .inspect_err(|f| self.unpaged = note_expiry(f))?
            {
                listing.add(&self.informer, &raw).await?;
            }
            version = version.or(Some(list.version));
        }
        Ok(version.unwrap_or_default())
    }
}
