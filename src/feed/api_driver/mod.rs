//! The list-and-watch loop of a feed that talks to an API server.

mod list;
mod watch;

use std::{sync::Arc, time::Duration};

use kube::Client;

use super::{Feed, backoff::Backoff};
use crate::{
    failure::Failure,
    informer::Informer,
    routing::Assignment,
    store::Version,
    transport::{Endpoint, ListFilter, Watch},
};

/// The part of a URL that a catch-all's exclusions may take. The server allows 1 MiB, and a proxy
/// that allows less makes us shrink it. Namespaces that do not fit are filtered out on our side.
const EXCLUSION_BYTES: usize = 48 << 10;
/// A server with no watch cache sends no bookmarks, so silence alone proves nothing. After a silent
/// watch the next ones are brief, and their ends show that they get through.
#[derive(Clone, Copy, PartialEq)]
enum Liveness {
    Bookmarks,
    BriefWatches,
    /// Not even the end of a brief watch came. That a watch opens is then no sign of recovery.
    Nothing,
}

struct Driver {
    informer: Arc<Informer>,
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
    liveness: Liveness,
    /// The server forgot the last list before its last page, so the next has no pages.
    unpaged: bool,
    /// The last list did not begin in time, so the next is given longer.
    slow: bool,
    exclusion_bytes: usize,
    backoff: Backoff,
}

/// A short streaming list goes on as a watch, under the exclusions that it began with.
type Opened = (Vec<Arc<str>>, Vec<Watch>);

pub(crate) async fn run(informer: Arc<Informer>, feed: Arc<Feed>, client: Client) {
    let mut driver = Driver {
        informer,
        feed,
        client,
        cursors: Vec::new(),
        read_ahead: None,
        must_verify: false,
        silence: Duration::ZERO,
        liveness: Liveness::Bookmarks,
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
                .pause(&driver.informer, &mut driver.backoff, &failure)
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
            .fail(&self.informer, failure, std::mem::take(&mut self.silence));
    }

    fn endpoint(&self, namespace: Option<&str>) -> Endpoint {
        let namespace = namespace.or(self.feed.key.namespace.as_deref());
        let (limits, resource) = (
            &self.informer.context.limits,
            &self.feed.kind.served.resource,
        );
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
        self.informer.state.read().routes.assignment(&self.feed)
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
    fn selections(&self, exclusions: &[Arc<str>]) -> Vec<ListFilter> {
        let spec = &self.feed.key.spec;
        let exclude = |fields: crate::selector::FieldSelector, name: &Arc<str>| {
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
            by_name.iter().map(|fields| ListFilter {
                labels: labels.clone(),
                fields: fields.clone(),
            })
        });
        each.collect()
    }

    /// To find one item under a selector, a server may have to read them all. Only a name stays,
    /// since the rights may be limited to it.
    fn probe(&self) -> ListFilter {
        let first = Some(self.selections(&[]).swap_remove(0)).filter(ListFilter::is_by_name);
        ListFilter {
            fields: first.unwrap_or_default().fields,
            ..ListFilter::default()
        }
    }

    fn progress(&self) -> Option<Version> {
        self.cursors
            .iter()
            .map(|cursor| Version::parse(cursor))
            .min()?
    }

    fn has_work(&self, assignment: &Assignment) -> bool {
        assignment.has_work() || !self.feed.state.lock().refreshes.is_empty()
    }

    fn horizon(&self) -> Option<Version> {
        self.feed.state.lock().floors.horizon
    }

    /// `version` is that of a consistent list, and `horizon` was taken before asking for it.
    fn check_not_rewound(
        &mut self,
        version: &str,
        horizon: Option<Version>,
    ) -> Result<(), Failure> {
        let newest = self
            .cursors
            .iter()
            .filter_map(|cursor| Version::parse(cursor))
            .max();
        let version = Version::parse(version);
        let is_old = |version: Version| {
            Some(version) < newest.max(self.read_ahead) || Some(version.next()) < horizon
        };
        if version.is_some_and(is_old) {
            return Err(Failure::Rewound);
        }
        self.read_ahead = version;
        Ok(())
    }
}
