//! The loop of a feed that reads a user's [`Source`].

use std::{panic::AssertUnwindSafe, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::{Destination, Feed, Listing, Report, handle::Refresh, pace::Pace};
use crate::{
    error::Failure,
    transport::{Endpoint, Raw, Retries, Source, SourceEvent, SourceRequest, Trouble},
};

struct SourceFeed<D: Destination> {
    feed: Arc<Feed>,
    destination: Arc<D>,
    source: Arc<dyn Source>,
    backoff: Retries,
    /// The refreshes that the open stream's first full state will answer.
    refreshes: Vec<Refresh>,
    listing: Option<D::Listing>,
    /// The open stream has given a full state.
    synced: bool,
    /// The routes need a full state, and the source cannot be asked for one.
    stuck: bool,
    pace: Pace,
}

pub(super) async fn run<D: Destination>(
    feed: Arc<Feed>,
    destination: Arc<D>,
    source: Arc<dyn Source>,
) {
    let (backoff, refreshes, pace) = Default::default();
    let mut this = SourceFeed {
        feed,
        destination,
        source,
        backoff,
        refreshes,
        listing: None,
        synced: false,
        stuck: false,
        pace,
    };
    loop {
        let outcome = AssertUnwindSafe(this.follow()).catch_unwind().await;
        (this.listing, this.synced) = (None, false);
        // A panic's message may quote an object, so it is not passed on.
        let panicked = |_| Err(Failure::of_source("it panicked"));
        if let Err(failure) = outcome.unwrap_or_else(panicked) {
            this.fail(failure).await;
        }
    }
}

impl<D: Destination> SourceFeed<D> {
    fn report(&self, failure: Failure) {
        let earlier = self.feed.status(|status| status.trouble.clone());
        let mut trouble = Trouble::after(earlier, failure, Instant::now());
        // The failure is counted twice, so that callers are told without waiting for a second try,
        // which a source need not make.
        trouble.attempts += 1;
        self.feed.set_listed(0);
        self.feed.report(Some(&trouble));
    }

    async fn fail(&mut self, failure: Failure) {
        let wait = self.backoff.next(&failure, &mut Rng::new());
        self.report(failure.clone());
        if failure.code() == Some(404) {
            self.feed.group.rediscover(super::Rediscovery::Gone);
        }
        Refresh::answer(self.refreshes.drain(..), &Err(failure));
        self.feed.back_off(wait).await;
        self.feed.wake();
    }

    /// Reads one stream, until it fails or a new one is needed.
    async fn follow(&mut self) -> Result<(), Failure> {
        let feed = self.feed.clone();
        let request = SourceRequest {
            resource: feed.kind.resource.clone(),
            namespace: feed.key.namespace.clone(),
            spec: feed.key.spec.clone(),
        };
        self.refreshes.append(&mut feed.take_refreshes());
        let mut stream = self.source.open(&request);
        let mut waiting_since = Instant::now();
        loop {
            let list_timeout = feed.group.context.limits.list_timeout;
            let patience = list_timeout.saturating_sub(waiting_since.elapsed());
            let event = tokio::select! {
                biased;
                () = feed.wake.notified() => if self.needs_new_stream() { return Ok(()) } else { continue },
                event = self.pace.read(stream.next()) => event.ok_or_else(|| Failure::of_source("its stream ended"))?,
                () = tokio::time::sleep(patience), if !self.synced || self.listing.is_some() => {
                    return Err(Failure::timeout("a source's full state"));
                }
            };
            if self.synced && self.listing.is_none() {
                waiting_since = Instant::now();
            }
            match event {
                Ok(event) => self.apply(event).await?,
                Err(error) => {
                    let object = Endpoint::object_of_right(&request.resource, request.namespace());
                    let right = format!("list and watch {object}");
                    self.fail(Failure::from_source(&*error, &right)).await;
                    waiting_since = Instant::now();
                }
            }
        }
    }

    fn needs_new_stream(&mut self) -> bool {
        let mut asked = self.feed.take_refreshes();
        let due = self.destination.due(self.feed.id);
        let due = self.synced && self.listing.is_none() && (due.all || due.namespaces > 0);
        if self.source.can_reopen() {
            let is_needed = due || !asked.is_empty();
            self.refreshes.append(&mut asked);
            return is_needed;
        }
        let refused = Failure::of_source("it cannot be opened again");
        match (std::mem::replace(&mut self.stuck, due), due) {
            (false, true) => self.report(refused.clone()),
            (true, false) => self.succeed(),
            _ => {}
        }
        Refresh::answer(asked, &Err(refused));
        false
    }

    async fn apply(&mut self, event: SourceEvent) -> Result<(), Failure> {
        let out_of_order = || Failure::of_source("its stream does not begin with Init");
        let (mut json, deleted) = match event {
            SourceEvent::Init => {
                self.listing = Some(self.destination.begin_list(&self.feed, None));
                return Ok(());
            }
            SourceEvent::InitDone => {
                let listing = self.listing.take().ok_or_else(out_of_order)?;
                listing.commit(String::new(), 0).await?;
                (self.synced, self.stuck) = (true, false);
                self.succeed();
                Refresh::answer(self.refreshes.drain(..), &Ok(()));
                self.feed.wake();
                return Ok(());
            }
            SourceEvent::Apply(json) => (json, false),
            SourceEvent::Delete(json) => (json, true),
        };
        let limit = self.feed.group.context.limits.object_size;
        let truncated = json.len() > limit;
        json.truncate(limit);
        let json = Bytes::from(json);
        let raw = Raw {
            json: json.slice_ref(json.trim_ascii()),
            truncated,
        };
        match &mut self.listing {
            Some(listing) if deleted => listing.remove(&raw),
            Some(listing) => listing.add(&raw)?,
            None if !self.synced => return Err(out_of_order()),
            None => match Report::read(&self.feed.kind, &raw, deleted) {
                Ok(report) => {
                    self.destination.observe(&self.feed, &report).await?;
                    let version = &report.header.version;
                    self.feed.advance(Some(&report.header), |progress| {
                        progress.advance_source(version)
                    });
                    self.succeed();
                }
                Err(_) => self.feed.count_unidentified(),
            },
        }
        self.pace.after(&raw).await;
        Ok(())
    }

    fn succeed(&mut self) {
        if !self.stuck {
            self.feed.report(None);
        }
        self.backoff.reset();
    }
}
