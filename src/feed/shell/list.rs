//! A feed's consistent reads: lists, probes and checks of deletes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout};

use super::{Shell, in_time};
use crate::{
    error::Failure,
    feed::{
        Destination, Feed, Listing, Report,
        deletes::{Check, UnconfirmedDeletes},
        findings::Probe,
        machine::{ListForm, Outcome},
        pace::Pace,
    },
    store::{Header, Version},
    syntax::key::Key,
    transport::{Endpoint, Line, ListFilter, Patience, Raw, Watch},
};

/// How many lists of one check of deletes run at once.
const CHECKS_IN_FLIGHT: usize = 8;
/// A streaming list that takes longer may have lost its end, and be bringing objects as they are created.
const LONG_STREAM: Duration = Duration::from_secs(2);

impl<D: Destination> Shell<D> {
    pub(super) async fn probe(&mut self, as_list: bool) -> Result<Outcome, Failure> {
        let (endpoint, feed) = (self.list_endpoint(None), &self.feed);
        let filter = ListFilter::all_of(&feed.key.spec, &[]).swap_remove(0);
        let asked_at = Instant::now();
        let version = match as_list {
            true => unrewound(feed, endpoint.version_as_list(&filter)).await?,
            false => unrewound(feed, endpoint.version(&filter, feed.spans_namespaces())).await?,
        };
        let version = Version::parse(&version);
        (feed.group).note_probe(feed.key.origin, Probe { asked_at, version });
        let findings = &feed.group.context.findings;
        findings.confirm(feed.key.origin, &feed.kind.resource.group, asked_at);
        Ok(Outcome::Done)
    }

    /// Finds the version that the feed must reach to have all that the server has now.
    ///
    /// A probe gives the version of all kinds together, which a quiet kind is always behind. But it
    /// brings the server's watch cache up to date, whose version the feed may well have reached.
    pub(super) async fn find_goal(&mut self) -> Result<Outcome, Failure> {
        let (endpoint, feed) = (self.endpoint(None), &self.feed);
        let (filter, moment) = (
            ListFilter::all_of(&feed.key.spec, &[]).swap_remove(0),
            feed.group.moment(),
        );
        let newest = unrewound(feed, endpoint.version(&filter, feed.spans_namespaces())).await?;
        let newest = Version::parse(&newest);
        let newest = newest.ok_or_else(|| Failure::malformed("a list has no resource version"))?;
        let watched = endpoint.watched_version(&filter).await.ok();
        let goal = watched
            .as_deref()
            .and_then(Version::parse)
            .map_or(newest, |own| own.min(newest));
        feed.group.note_goal(feed.key.origin, goal, moment);
        feed.set_goal(goal, moment);
        Ok(Outcome::Done)
    }

    pub(super) async fn list_all(&mut self, form: ListForm) -> Result<Outcome, Failure> {
        let feed = self.feed.clone();
        let is_short = feed.key.namespace.is_some() && feed.group.has_short_lists();
        let endpoint = self.list_endpoint(None).expecting_short_lists(is_short);
        self.deletes.clear();
        self.exclusions_version = self.destination.due(feed.id).exclusions_version;
        let (began, mut listing) = (feed.begin_list(), self.destination.begin_list(&feed, None));
        let exclusions_differ = self
            .machine
            .exclusions
            .choose(listing.exclusions(), Instant::now())
            | self.machine.exclusions.narrow_to(listing.share());
        if exclusions_differ && self.machine.is_watching() {
            // The watch that was opened for this list would not bring all that the list does.
            return Ok(Outcome::ExclusionsDiffer);
        }
        let filters = self.machine.exclusions.filters(&feed.key.spec);
        let mut bytes = 0;
        let add = |raw: &Raw| {
            bytes += raw.json.len() as u64;
            listing.add(raw)
        };
        let (version, watch) = match form {
            ListForm::Streamed(seconds) => {
                let (version, watch) = in_time(
                    &feed,
                    self.permit.as_ref(),
                    streamed(&feed, &endpoint, &filters[0], seconds, add),
                )
                .await?;
                let spec = &feed.key.spec;
                let may_go_on = !watch.is_bloated() && spec.lists_metadata == spec.metadata_only;
                (version, may_go_on.then_some(watch))
            }
            _ => (
                in_time(
                    &feed,
                    self.permit.as_ref(),
                    list(&endpoint, &filters, form == ListForm::Paged, add),
                )
                .await?,
                None,
            ),
        };
        if feed.key.namespace.is_some() {
            feed.group.note_list(bytes);
        }
        let (has_version, is_watching) = (!version.is_empty(), watch.is_some());
        listing.commit(version, filters.len()).await?;
        feed.note_reached(began);
        if let Some(watch) = watch {
            self.follow(vec![watch], None);
        }
        self.refreshed.append(&mut self.refreshes);
        Ok(Outcome::Listed {
            has_version,
            is_watching,
        })
    }

    pub(super) async fn list_namespace(&mut self, namespace: Arc<str>) -> Result<Outcome, Failure> {
        let (feed, endpoint) = (&self.feed, self.list_endpoint(Some(&namespace)));
        let mut listing = self.destination.begin_list(feed, Some(&namespace));
        let filters = ListFilter::all_of(&feed.key.spec, &[]);
        let listed = list(&endpoint, &filters, true, |raw| listing.add(raw));
        let version = unrewound(feed, in_time(feed, self.permit.as_ref(), listed)).await?;
        listing.commit(version, filters.len()).await?;
        let answered = self
            .refreshes
            .extract_if(.., |asked| asked.namespace.as_ref() == Some(&namespace));
        self.refreshed.extend(answered);
        Ok(Outcome::Done)
    }

    /// Finds out which of the reported deletes are real. It uses lists, since GETs would need a
    /// right that the feed may lack.
    pub(super) async fn check_deletes(&mut self) -> Result<Outcome, Failure> {
        let (feed, destination) = (&self.feed, &self.destination);
        let names = feed.key.spec.names.as_ref().map_or(1, |names| names.len());
        let count = |namespace: Option<&str>| {
            destination.count(namespace.or(feed.key.namespace.as_deref()))
        };
        let began = Instant::now();
        let checks = self.deletes.begin_check(count, names, began);
        let checks = checks
            .into_iter()
            .map(|check| (self.endpoint(check.namespace.as_deref()), check));
        let deletes = &self.deletes;
        let checks: Vec<_> = checks
            .map(|(endpoint, check)| survivors(feed, deletes, endpoint, check))
            .collect();
        let checked: Vec<_> = futures::stream::iter(checks)
            .buffered(CHECKS_IN_FLIGHT)
            .try_collect()
            .await?;
        for (check, as_of, survivors) in &checked {
            for (key, last_state) in deletes.covered_by(check) {
                let survivor = survivors.get(key);
                let raw = survivor.unwrap_or(last_state);
                let mut report = Report::read(&feed.kind, raw, survivor.is_none())?;
                report.as_of = *as_of;
                destination.observe(feed, &report).await?;
                self.pace.after(raw).await;
            }
        }
        self.deletes.end_check(began, Instant::now());
        feed.advance(None, |progress| progress.release());
        Ok(Outcome::Done)
    }
}

/// Those of the objects reported as deleted that still match some selector, and as of which version.
async fn survivors(
    feed: &Feed,
    deletes: &UnconfirmedDeletes,
    endpoint: Endpoint,
    check: Check,
) -> Result<(Check, Option<Version>, BTreeMap<Key, Raw>), Failure> {
    let filters = match &check.name {
        Some(name) => ListFilter::all_named(&feed.key.spec, name),
        None => ListFilter::all_of(&feed.key.spec, &[]),
    };
    let mut found = BTreeMap::new();
    let keep = |raw: &Raw| {
        // An item with no readable name may be one of the objects in question.
        let Header {
            namespace, name, ..
        } = Report::read(&feed.kind, raw, false)?.header;
        let key = Key::new(&namespace, &name);
        found.extend(deletes.has(&key).then(|| (key, raw.copied())));
        Ok(())
    };
    let version = unrewound(
        feed,
        in_time(feed, None, list(&endpoint, &filters, false, keep)),
    )
    .await?;
    Ok((check, Version::parse(&version), found))
}

/// Makes a consistent read, and fails if its version is older than one that the server had before.
async fn unrewound(
    feed: &Feed,
    read: impl Future<Output = Result<String, Failure>>,
) -> Result<String, Failure> {
    let reached = feed.progress(|progress| progress.reached());
    let text = read.await?;
    let version = Version::parse(&text);
    if version.is_some() && version < reached {
        return Err(Failure::Rewound);
    }
    feed.progress(|progress| progress.note_reached(version));
    Ok(text)
}

async fn streamed(
    feed: &Feed,
    endpoint: &Endpoint,
    filter: &ListFilter,
    seconds: u64,
    mut add: impl FnMut(&Raw) -> Result<(), Failure>,
) -> Result<(String, Watch), Failure> {
    let (mut watch, mut pace) = (
        endpoint.watch(filter, None, seconds).await?,
        Pace::default(),
    );
    let patience = feed.group.context.limits.response_timeout;
    // No object of the list is newer than a probe that is sent after the first has come.
    let (mut first_at, mut newest) = (None, None);
    loop {
        match pace.read(watch.next(Patience::of(patience))).await? {
            Some(Line::Added(raw)) => {
                if let Some(Some(newest)) = newest
                    && Header::read(&raw.json)
                        .is_some_and(|header| Version::parse(&header.version) > Some(newest))
                {
                    return Err(Failure::ENDLESS_LIST);
                }
                if newest.is_none()
                    && first_at.get_or_insert_with(Instant::now).elapsed() >= LONG_STREAM
                {
                    let probe = timeout(
                        LONG_STREAM,
                        endpoint.version(filter, feed.spans_namespaces()),
                    )
                    .await;
                    newest = Some(
                        probe
                            .ok()
                            .and_then(|version| Version::parse(&version.ok()?)),
                    );
                }
                add(&raw)?;
                pace.after(&raw).await;
            }
            Some(Line::Bookmark {
                version,
                ends_list: true,
            }) if !version.is_empty() => return Ok((version, watch)),
            // A server that ignores the request for initial events sends a plain watch, and some
            // proxies drop the closing bookmark.
            Some(_) => return Err(Failure::ENDLESS_LIST),
            None => return Err(Failure::malformed("a streaming list was cut short")),
        }
    }
}

/// Lists each filter, all at the version of the first, and returns that.
async fn list(
    endpoint: &Endpoint,
    filters: &[ListFilter],
    paged: bool,
    mut add: impl FnMut(&Raw) -> Result<(), Failure>,
) -> Result<String, Failure> {
    let (mut version, mut pace) = (None, Pace::default());
    for filter in filters {
        let mut list = endpoint.list(filter, version.as_deref(), paged);
        while let Some(raw) = pace.read(list.next()).await? {
            add(&raw)?;
            pace.after(&raw).await;
        }
        version = version.or(Some(list.version));
    }
    Ok(version.unwrap_or_default())
}
