//! The list-and-watch loop of a feed that talks to an API server.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::{
    StreamExt,
    future::{OptionFuture, try_join_all},
    stream::FuturesUnordered,
};
use kube::Client;
use tokio::time::{Instant, timeout};

use super::{
    Shelf,
    backoff::Backoff,
    commit::Report,
    feed::{Feed, Refresh},
    listing::{Listing, Pace},
    routes::Assignment,
};
use crate::{
    Failure,
    source::{Endpoint, Line, Raw, Selection, Watch},
    store::{Header, Version},
};

/// With more namespaces than this to list, one list of everything is the cheaper way.
const MAX_PARTIAL_LISTS: usize = 32;
/// The part of a URL that a catch-all's exclusions may take. The server allows 1 MiB, and a proxy
/// that allows less makes us shrink it. Namespaces that do not fit are filtered out on our side.
const EXCLUSION_BYTES: usize = 48 << 10;
/// A watch that has lasted this long ends the back-off.
const STEADY: Duration = Duration::from_secs(5);
/// A watch that the server refuses in its first event does so well within this time.
const ACCEPTED: Duration = Duration::from_millis(250);

/// A server with no watch cache sends no bookmarks, so silence alone proves nothing. After a silent
/// watch the next ones are brief, and their ends show that they get through.
#[derive(Clone, Copy, PartialEq)]
enum Hearing {
    Bookmarks,
    BriefWatches,
    /// Not even the end of a brief watch came. That a watch opens is then no sign of recovery.
    Nothing,
}

struct Driver {
    shelf: Arc<Shelf>,
    feed: Arc<Feed>,
    client: Client,
    /// For each watch, the version to go on from. Empty if a list must come first.
    cursors: Vec<String>,
    /// The latest version that a list has shown since the last full one. Lists of one namespace or
    /// name put into the table what the watches have not reached.
    read_ahead: Option<Version>,
    /// The last watch broke, so the server may be another, or restored.
    must_verify: bool,
    /// For how long the last watch was silent before it was given up.
    silence: Duration,
    hearing: Hearing,
    /// The server forgot the last list before its last page, so the next has no pages.
    unpaged: bool,
    /// The last list did not begin in time, so the next is given longer.
    slow: bool,
    exclusion_bytes: usize,
    backoff: Backoff,
}

/// A streaming list goes on as a watch, under the exclusions that it began with.
type Opened = (Vec<Arc<str>>, Vec<Watch>);

pub(super) async fn run(shelf: Arc<Shelf>, feed: Arc<Feed>, client: Client) {
    let mut driver = Driver {
        shelf,
        feed,
        client,
        cursors: Vec::new(),
        read_ahead: None,
        must_verify: false,
        silence: Duration::ZERO,
        hearing: Hearing::Bookmarks,
        unpaged: false,
        slow: false,
        exclusion_bytes: EXCLUSION_BYTES,
        backoff: Backoff::default(),
    };
    loop {
        // Boxed, so that an idle feed does not hold the space that a list needs.
        let outcome = match Box::pin(driver.catch_up()).await {
            Ok(opened) => driver.watch(opened).await,
            Err(failure) => Err(failure),
        };
        if let Err(failure) = outcome {
            driver.note(&failure);
            driver
                .feed
                .pause(&driver.shelf, &mut driver.backoff, &failure)
                .await;
        }
    }
}

impl Driver {
    fn note(&mut self, failure: &Failure) {
        self.must_verify = true;
        self.slow = *failure == Failure::NO_RESPONSE;
        // After these, the changes since the cursor are not to be had, or not to be applied.
        if matches!(failure.code(), Some(404 | 410))
            || matches!(
                failure,
                Failure::Malformed(_) | Failure::MemoryLimit(_) | Failure::Rewound
            )
        {
            self.cursors.clear();
        }
        if matches!(failure.code(), Some(414 | 431)) {
            self.exclusion_bytes /= 8;
        }
        self.feed
            .fail(&self.shelf, failure, std::mem::take(&mut self.silence));
    }

    fn endpoint(&self, namespace: Option<&str>) -> Endpoint {
        let namespace = namespace.or(self.feed.key.namespace.as_deref());
        let (limits, resource) = (&self.shelf.context.limits, &self.feed.kind.served.resource);
        let endpoint = Endpoint::new(
            &self.client,
            limits,
            resource,
            namespace,
            self.feed.key.spec.metadata_only,
        );
        if self.slow {
            endpoint.patient()
        } else {
            endpoint
        }
    }

    fn assignment(&self) -> Assignment {
        self.shelf.state.read().routes.assignment(&self.feed)
    }

    fn exclusions(&self, assignment: &Assignment) -> Vec<Arc<str>> {
        let mut bytes = 0;
        let fitting = assignment.exclusions().take_while(|namespace| {
            bytes += "metadata.namespace%21%3D%2C".len() + namespace.len();
            bytes <= self.exclusion_bytes
        });
        fitting.cloned().collect()
    }

    /// One for each watch.
    fn selections(&self, exclusions: &[Arc<str>]) -> Vec<Selection> {
        let spec = &self.feed.key.spec;
        let exclude = |fields: crate::FieldSelector, name: &Arc<str>| {
            fields.with_term("metadata.namespace", false, &**name)
        };
        let fields = exclusions.iter().fold(spec.fields.clone(), exclude);
        let by_name = match &spec.names {
            Some(names) => names
                .iter()
                .map(|name| fields.clone().with_term("metadata.name", true, name))
                .collect(),
            None => vec![fields],
        };
        let each = spec.labels.iter().flat_map(|labels| {
            by_name.iter().map(|fields| Selection {
                labels: labels.clone(),
                fields: fields.clone(),
            })
        });
        each.collect()
    }

    /// To find one item under a selector, a server may have to read them all. Only a name stays,
    /// since the rights may be limited to it.
    fn probe(&self) -> Selection {
        let Selection { fields, .. } = self.selections(&[]).swap_remove(0);
        let by_name = fields.fields().any(|field| field == "metadata.name");
        Selection {
            fields: if by_name { fields } else { Default::default() },
            ..Selection::default()
        }
    }

    fn progress(&self) -> Option<Version> {
        self.cursors
            .iter()
            .map(|cursor| Version::parse(cursor))
            .min()?
    }

    /// Makes the lists that are due, and answers the refreshes that were asked for before them.
    async fn catch_up(&mut self) -> Result<Option<Opened>, Failure> {
        let (context, feed) = (self.shelf.context.clone(), self.feed.clone());
        // Only a list can tell that the items with no readable name have gone.
        if feed.state.lock().unidentified > 0 {
            self.cursors.clear();
        }
        if !self.cursors.is_empty() && !self.must_verify && !self.has_work(&self.assignment()) {
            return Ok(None);
        }
        let in_trouble = feed.state.lock().trouble.is_some();
        let shelf = self.shelf.clone();
        let _retry = OptionFuture::from(in_trouble.then(|| shelf.retries.acquire())).await;
        let _permit = context.lists.acquire().await;
        let refreshes = std::mem::take(&mut feed.state.lock().refreshes);
        let listed = timeout(context.limits.list_timeout, self.list_due(&refreshes)).await;
        let listed = listed.unwrap_or(Err(Failure::Timeout("a whole list")));
        Refresh::answer(refreshes, &listed.as_ref().map(drop).map_err(Clone::clone));
        listed
    }

    fn has_work(&self, assignment: &Assignment) -> bool {
        assignment.has_work() || !self.feed.state.lock().refreshes.is_empty()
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
            let version = self.endpoint(None).version(&self.probe()).await?;
            self.check_not_rewound(&version)?;
        }
        for namespace in due {
            self.list_namespace(namespace).await?;
        }
        Ok(None)
    }

    fn check_not_rewound(&mut self, version: &str) -> Result<(), Failure> {
        let newest = self
            .cursors
            .iter()
            .filter_map(|cursor| Version::parse(cursor))
            .max();
        let version = Version::parse(version);
        if version.is_some() && version < newest.max(self.read_ahead) {
            return Err(Failure::Rewound);
        }
        self.read_ahead = version;
        Ok(())
    }

    async fn list_namespace(&mut self, namespace: Arc<str>) -> Result<(), Failure> {
        loop {
            let mut listing = Listing::begin(&self.shelf, &self.feed, Some(namespace.clone()));
            let version = self
                .paged(&self.endpoint(Some(&namespace)), &[], &mut listing)
                .await?;
            self.check_not_rewound(&version)?;
            if listing.commit(&self.shelf, Version::parse(&version)).await {
                return Ok(());
            }
        }
    }

    async fn list_all(&mut self) -> Result<Option<Opened>, Failure> {
        self.cursors.clear();
        self.read_ahead = None;
        let endpoint = self.endpoint(None);
        let mut may_stream = self.shelf.context.limits.streaming_lists && !self.unpaged;
        loop {
            let mut listing = Listing::begin(&self.shelf, &self.feed, None);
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
            if listing.commit(&self.shelf, Version::parse(&version)).await {
                self.cursors = vec![version; selections.len()];
                if watch.is_some() {
                    self.hearing = Hearing::Bookmarks;
                    self.feed.recover(&self.shelf);
                }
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
        selection: &Selection,
        listing: &mut Listing,
    ) -> Result<(String, Watch), Failure> {
        let mut watch = endpoint.watch(selection, None, false).await?;
        loop {
            match watch
                .next(self.shelf.context.limits.response_timeout)
                .await?
            {
                Some(Line::Put(raw)) => listing.add(&self.shelf, &raw).await?,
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
                listing.add(&self.shelf, &raw).await?;
            }
            version = version.or(Some(list.version));
        }
        Ok(version.unwrap_or_default())
    }

    async fn open(&self) -> Result<Opened, Failure> {
        let exclusions = self.exclusions(&self.assignment());
        let (endpoint, selections) = (self.endpoint(None), self.selections(&exclusions));
        let each = selections.iter().zip(&self.cursors);
        let brief = self.hearing != Hearing::Bookmarks;
        let watches = try_join_all(
            each.map(|(selection, from)| endpoint.watch(selection, Some(from), brief)),
        );
        Ok((exclusions, watches.await?))
    }

    /// Applies events until a watch ends, or there is something to list.
    async fn watch(&mut self, opened: Option<Opened>) -> Result<(), Failure> {
        let (exclusions, watches) = match opened {
            Some(opened) => opened,
            None => Box::pin(self.open()).await?,
        };
        (self.must_verify, self.silence) = (false, Duration::ZERO);
        let events = |driver: &Self| driver.feed.state.lock().events;
        let (began, before) = (Instant::now(), events(self));
        let outcome = self.follow(&exclusions, watches).await;
        let made_headway = events(self) > before && matches!(outcome, Err(Failure::Connection(_)));
        if made_headway || began.elapsed() >= STEADY {
            self.backoff.reset();
        }
        match outcome {
            // A server ends a watch that has fallen behind in a burst. Waiting would make that worse.
            Err(Failure::Connection(how)) if made_headway && how == Watch::ENDED_EARLY => {
                self.must_verify = true;
                Ok(())
            }
            outcome => outcome,
        }
    }

    async fn follow(
        &mut self,
        exclusions: &[Arc<str>],
        watches: Vec<Watch>,
    ) -> Result<(), Failure> {
        let (feed, patience) = (self.feed.clone(), self.shelf.context.limits.watch_silence);
        let next = |(index, mut watch): (usize, Watch)| async move {
            (watch.next(patience).await, index, watch)
        };
        let mut lines: FuturesUnordered<_> = watches.into_iter().enumerate().map(next).collect();
        let mut accepted = std::pin::pin!(tokio::time::sleep(ACCEPTED));
        let (mut in_trouble, mut pace) = (feed.state.lock().trouble.is_some(), Pace::default());
        // The routes may have changed during the list, and the back-off may have taken the signal.
        feed.wake.notify_one();
        loop {
            tokio::select! {
                biased;
                () = feed.wake.notified() => {
                    let assignment = self.assignment();
                    if self.has_work(&assignment) || self.exclusions(&assignment) != exclusions {
                        return Ok(());
                    }
                }
                () = &mut accepted, if in_trouble && self.hearing != Hearing::Nothing => {
                    feed.recover(&self.shelf);
                    in_trouble = false;
                }
                Some((line, index, watch)) = lines.next() => {
                    if line.is_ok() && self.hearing == Hearing::Nothing {
                        self.hearing = Hearing::BriefWatches;
                        feed.recover(&self.shelf);
                    }
                    match line {
                        Ok(Some(line)) => self.apply(index, line, &mut pace).await?,
                        Ok(None) => return Ok(()),
                        Err(Failure::Timeout(Watch::AWAITED)) => return self.note_silence(patience),
                        Err(failure) => return Err(failure),
                    }
                    lines.push(next((index, watch)));
                }
            }
        }
    }

    fn note_silence(&mut self, silence: Duration) -> Result<(), Failure> {
        (self.must_verify, self.silence) = (true, silence);
        if self.hearing == Hearing::Bookmarks {
            self.hearing = Hearing::BriefWatches;
            return Ok(());
        }
        self.hearing = Hearing::Nothing;
        Err(Failure::Timeout(Watch::AWAITED))
    }

    async fn apply(&mut self, index: usize, line: Line, pace: &mut Pace) -> Result<(), Failure> {
        let (raw, deleted) = match line {
            Line::Put(raw) => (raw, false),
            Line::Delete(raw) => (raw, true),
            Line::Bookmark { version, .. } => {
                self.hearing = Hearing::Bookmarks;
                self.cursors[index] = version;
                self.feed.advance(&self.shelf, self.progress(), false);
                return Ok(());
            }
        };
        let mut report = Report::read(&self.feed, &raw, deleted)?;
        let Header {
            namespace,
            name,
            version,
            ..
        } = &report.header;
        if version.is_empty() {
            return Err(Failure::malformed("an object has no resource version"));
        }
        let overlapping = self.feed.key.spec.labels.len() > 1;
        report.as_of = Version::parse(version).filter(|_| self.cursors.len() > 1);
        if !(deleted && overlapping) {
            self.shelf.observe(&self.feed, &report).await?;
        } else if !self
            .feed
            .state
            .lock()
            .marks
            .is_past(namespace, name, report.as_of)
        {
            Box::pin(self.confirm_delete(&raw)).await?;
        }
        report
            .header
            .version
            .as_ref()
            .clone_into(&mut self.cursors[index]);
        self.feed.advance(&self.shelf, self.progress(), true);
        pace.after(&raw).await;
        Ok(())
    }

    /// An object that has left one selector may match another, whose watch may be behind. A list by
    /// name tells, and unlike a GET it needs no further right.
    async fn confirm_delete(&mut self, raw: &Raw) -> Result<(), Failure> {
        let deletion = Report::read(&self.feed, raw, true)?;
        let Header {
            namespace, name, ..
        } = &deletion.header;
        if self
            .shelf
            .state
            .read()
            .routes
            .place(namespace)
            .served_by(&self.feed)
            .is_none()
        {
            return Ok(());
        }
        let spec = self.feed.key.spec.clone();
        let endpoint = self.endpoint(Some(&**namespace).filter(|name| !name.is_empty()));
        let fields = spec
            .fields
            .clone()
            .with_term("metadata.name", true, &**name);
        let selection = Selection {
            fields,
            ..Selection::default()
        };
        let (mut list, mut live) = (endpoint.list(&selection, None, false), None);
        while let Some(item) = list.next().await? {
            live = Some(item);
        }
        self.check_not_rewound(&list.version)?;
        let live = live
            .as_ref()
            .map(|live| Report::read(&self.feed, live, false))
            .transpose()?;
        let matching = live.filter(|live| {
            spec.labels
                .iter()
                .any(|selector| selector.matches_with(|key| live.header.label(key)))
        });
        let report = Report {
            as_of: Version::parse(&list.version),
            ..matching.unwrap_or(deletion)
        };
        self.shelf.observe(&self.feed, &report).await
    }
}
