//! All that a feed knows of the table that it writes to.

use std::sync::Arc;

use super::{Due, Feed, FeedId};
use crate::{
    error::Failure,
    store::{Header, Version},
    syntax::kind::ServedKind,
    transport::Raw,
};

pub(crate) trait Destination: Send + Sync + 'static {
    type Listing: Listing;

    fn due(&self, feed: FeedId) -> Due;

    /// Calls `take` with the namespaces that a catch-all leaves out, in order.
    fn exclusions<T>(
        &self,
        feed: FeedId,
        take: impl FnOnce(&mut dyn Iterator<Item = &Arc<str>>) -> T,
    ) -> T;

    /// The only namespaces that a cluster-wide feed needs, if they are one replica's share; else none.
    fn share(&self, feed: FeedId) -> Vec<Arc<str>>;

    /// How many objects the table has in one namespace, or in all.
    fn count(&self, namespace: Option<&str>) -> usize;

    /// Whether the table has this object, in a namespace that this feed serves.
    fn holds(&self, feed: FeedId, namespace: &str, name: &str) -> bool;

    /// Starts to collect a list. Call it before the request is sent. `only` narrows the list to one
    /// namespace of a feed that covers more.
    fn begin_list(self: &Arc<Self>, feed: &Arc<Feed>, only: Option<&Arc<str>>) -> Self::Listing;

    /// Says that the server has gone back in time, so that a version may come to stand for another
    /// state of its object.
    fn note_rewound(&self);

    /// Applies one event.
    fn observe(
        self: &Arc<Self>,
        feed: &Feed,
        report: &Report<'_>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// A list under way. Nothing of it shows until it is committed.
pub(crate) trait Listing: Send {
    /// The namespaces that a catch-all left out when the list began, in order.
    fn exclusions(&self) -> impl Iterator<Item = &Arc<str>>;

    /// As [`Destination::share`], when the list began.
    fn share(&self) -> &[Arc<str>];

    fn add(&mut self, raw: &Raw) -> Result<(), Failure>;

    /// Takes back an object that was deleted before the list was done.
    fn remove(&mut self, raw: &Raw);

    /// Makes the list visible to readers. After a full list, each of the feed's `watches` goes on
    /// from `version`.
    fn commit(
        self,
        version: String,
        watches: usize,
    ) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// One object, as a watch or a source reports it.
pub(crate) struct Report<'a> {
    pub(crate) header: Header<'a>,
    pub(crate) raw: &'a Raw,
    pub(crate) deleted: bool,
    /// The version at which the report is known to be true. It is set for a feed of several
    /// watches, since those are not in step.
    pub(crate) as_of: Option<Version>,
}

impl<'a> Report<'a> {
    pub(super) fn read(kind: &ServedKind, raw: &'a Raw, deleted: bool) -> Result<Self, Failure> {
        let header = Header::read(&raw.json).filter(|header| kind.has_scope_of(&header.namespace));
        Ok(Self {
            header: header
                .ok_or_else(|| Failure::malformed("an object has no name or namespace"))?,
            raw,
            deleted,
            as_of: None,
        })
    }
}
