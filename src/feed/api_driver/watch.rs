//! Follows a feed's watches, and applies their events.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::try_join_all, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{Driver, Liveness, Opened};
use crate::{
    failure::Failure,
    informer::{Pace, Report},
    store::{Header, Version},
    transport::{Line, ListFilter, Raw, Watch},
};

/// A watch that has lasted this long ends the back-off.
const STEADY: Duration = Duration::from_secs(5);
/// A watch that the server refuses in its first event does so well within this time.
const ACCEPTED: Duration = Duration::from_millis(250);

impl Driver {
    async fn open(&self) -> Result<Opened, Failure> {
        let exclusions = self.exclusions(&self.assignment());
        let (endpoint, selections) = (self.endpoint(None), self.selections(&exclusions));
        let each = selections.iter().zip(&self.cursors);
        let brief = self.liveness != Liveness::Bookmarks;
        let watches = try_join_all(
            each.map(|(selection, from)| endpoint.watch(selection, Some(from), brief)),
        );
        Ok((exclusions, watches.await?))
    }

    /// Applies events until a watch ends, or there is something to list.
    pub(crate) async fn watch(&mut self, opened: Option<Opened>) -> Result<(), Failure> {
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
        let (feed, patience) = (
            self.feed.clone(),
            self.informer.context.limits.watch_silence,
        );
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
                () = &mut accepted, if in_trouble && self.liveness != Liveness::Nothing => {
                    feed.recover(&self.informer);
                    in_trouble = false;
                }
                Some((line, index, watch)) = lines.next() => {
                    if line.is_ok() && self.liveness == Liveness::Nothing {
                        self.liveness = Liveness::BriefWatches;
                        feed.recover(&self.informer);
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
        if self.liveness == Liveness::Bookmarks {
            self.liveness = Liveness::BriefWatches;
            return Ok(());
        }
        self.liveness = Liveness::Nothing;
        Err(Failure::Timeout(Watch::AWAITED))
    }

    async fn apply(&mut self, index: usize, line: Line, pace: &mut Pace) -> Result<(), Failure> {
        let (raw, deleted) = match line {
            Line::Put(raw) => (raw, false),
            Line::Delete(raw) => (raw, true),
            Line::Bookmark { version, .. } => {
                self.liveness = Liveness::Bookmarks;
                self.cursors[index] = version;
                self.feed.advance(&self.informer, self.progress(), false);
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
            self.informer.observe(&self.feed, &report).await?;
        } else if !self
            .feed
            .state
            .lock()
            .floors
            .is_past(namespace, name, report.as_of)
        {
            Box::pin(self.confirm_delete(&raw)).await?;
        }
        report
            .header
            .version
            .as_ref()
            .clone_into(&mut self.cursors[index]);
        self.feed.advance(&self.informer, self.progress(), true);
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
            .informer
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
        let selection = ListFilter {
            fields,
            ..ListFilter::default()
        };
        let horizon = self.horizon();
        let (mut list, mut live) = (endpoint.list(&selection, None, false), None);
        while let Some(item) = list.next().await? {
            live = Some(item);
        }
        self.check_not_rewound(&list.version, horizon)?;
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
        self.informer.observe(&self.feed, &report).await
    }
}
