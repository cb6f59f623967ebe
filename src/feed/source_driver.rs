//! The loop of a feed that reads a user's [`Source`].

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::{Feed, Refresh, backoff::Backoff};
use crate::{
    failure::Failure,
    informer::{Informer, Listing, Pace, Report},
    store::Version,
    transport::{Endpoint, Raw, Source, SourceEvent, SourceRequest},
};

struct Driver {
    informer: Arc<Informer>,
    feed: Arc<Feed>,
    source: Arc<dyn Source>,
    backoff: Backoff,
    /// Those that the open stream's first full state will answer.
    refreshes: Vec<Refresh>,
    listing: Option<Listing>,
    /// The open stream has given a full state.
    synced: bool,
    /// The routes need a full state, and the source cannot be asked for one.
    stuck: bool,
    pace: Pace,
}

pub(crate) async fn run(informer: Arc<Informer>, feed: Arc<Feed>, source: Arc<dyn Source>) {
    let (backoff, refreshes, pace) = Default::default();
    let mut driver = Driver {
        informer,
        feed,
        source,
        backoff,
        refreshes,
        listing: None,
        synced: false,
        stuck: false,
        pace,
    };
    loop {
        let outcome = AssertUnwindSafe(driver.follow()).catch_unwind().await;
        (driver.listing, driver.synced) = (None, false);
        // A panic's message may quote an object, so it is not passed on.
        if let Err(failure) =
            outcome.unwrap_or_else(|_| Err(Failure::Source("it panicked".to_owned())))
        {
            driver.fail(&failure).await;
        }
    }
}

impl Driver {
    async fn fail(&mut self, failure: &Failure) {
        self.feed.fail(&self.informer, failure, Duration::ZERO);
        Refresh::answer(self.refreshes.drain(..), &Err(failure.clone()));
        self.feed
            .pause(&self.informer, &mut self.backoff, failure)
            .await;
        self.feed.wake.notify_one();
    }

    /// Reads one stream, until it fails or a new one is needed.
    async fn follow(&mut self) -> Result<(), Failure> {
        let feed = self.feed.clone();
        let request = SourceRequest {
            resource: feed.kind.served.resource.clone(),
            namespace: feed.key.namespace.clone(),
            spec: feed.key.spec.clone(),
        };
        self.refreshes.append(&mut feed.state.lock().refreshes);
        let mut stream = self.source.open(&request);
        let mut waiting_since = Instant::now();
        loop {
            let patience = self
                .informer
                .context
                .limits
                .list_timeout
                .saturating_sub(waiting_since.elapsed());
            let event = tokio::select! {
                biased;
                () = feed.wake.notified() => if self.needs_new_stream() { return Ok(()) } else { continue },
                event = stream.next() => event.ok_or_else(|| Failure::Source("its stream ended".to_owned()))?,
                () = tokio::time::sleep(patience), if !self.synced || self.listing.is_some() => {
                    return Err(Failure::Timeout("a source's full state"));
                }
            };
            if self.synced && self.listing.is_none() {
                waiting_since = Instant::now();
            }
            match event {
                Ok(event) => self.apply(event).await?,
                Err(error) => {
                    let object = Endpoint::object_of_right(&request.resource, request.namespace());
                    let failure =
                        Failure::from_source(&*error, &format!("list and watch {object}"));
                    self.fail(&failure).await;
                    waiting_since = Instant::now();
                }
            }
        }
    }

    fn needs_new_stream(&mut self) -> bool {
        let asked = !self.feed.state.lock().refreshes.is_empty();
        let due = self.synced
            && self.listing.is_none()
            && self
                .informer
                .state
                .read()
                .routes
                .assignment(&self.feed)
                .has_work();
        if self.source.can_reopen() {
            return asked || due;
        }
        let refused = Failure::Source("it cannot be opened again".to_owned());
        match (std::mem::replace(&mut self.stuck, due), due) {
            (false, true) => self.feed.fail(&self.informer, &refused, Duration::ZERO),
            (true, false) => self.succeed(),
            _ => {}
        }
        Refresh::answer(self.feed.state.lock().refreshes.drain(..), &Err(refused));
        false
    }

    async fn apply(&mut self, event: SourceEvent) -> Result<(), Failure> {
        let out_of_order = || Failure::Source("its stream does not begin with Init".to_owned());
        let (mut json, deleted) = match event {
            SourceEvent::Init => {
                self.listing = Some(Listing::begin(&self.informer, &self.feed, None));
                return Ok(());
            }
            SourceEvent::InitDone => {
                let listing = self.listing.take().ok_or_else(out_of_order)?;
                // Nothing says how a source's versions compare with another feed's.
                self.feed.state.lock().overtaken = false;
                if !listing.commit(&self.informer, None).await {
                    return Err(Failure::Source("its state was overtaken".to_owned()));
                }
                (self.synced, self.stuck) = (true, false);
                self.succeed();
                Refresh::answer(self.refreshes.drain(..), &Ok(()));
                self.feed.wake.notify_one();
                return Ok(());
            }
            SourceEvent::Apply(json) => (json, false),
            SourceEvent::Delete(json) => (json, true),
        };
        let limit = self.informer.context.limits.object_size;
        let truncated = json.len() > limit;
        json.truncate(limit);
        let json = Bytes::from(json);
        let raw = Raw {
            json: json.slice_ref(json.trim_ascii()),
            truncated,
        };
        match &mut self.listing {
            Some(listing) if deleted => listing.remove(&raw),
            Some(listing) => return listing.add(&self.informer, &raw).await,
            None if !self.synced => return Err(out_of_order()),
            None => match Report::read(&self.feed, &raw, deleted) {
                Ok(report) => {
                    self.informer.observe(&self.feed, &report).await?;
                    self.feed
                        .advance(&self.informer, Version::parse(&report.header.version), true);
                    self.succeed();
                }
                Err(_) => self
                    .feed
                    .update(&self.informer, |state| state.unidentified += 1),
            },
        }
        self.pace.after(&raw).await;
        Ok(())
    }

    fn succeed(&mut self) {
        if !self.stuck {
            self.feed.recover(&self.informer);
        }
        self.backoff.reset();
    }
}
