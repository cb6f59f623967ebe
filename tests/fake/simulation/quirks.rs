//! What is odd about one run's cluster for all of the run, whatever the weather.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use kube::Client;
use kube_cache::testing::{ApiServer, Fault, Request};
use serde_json::Value;

use crate::middlebox::{cutting_after, cutting_idle, editing};

/// Every object matches these, so they change only what the requests look like.
pub const BOUND_LABEL: (&str, &str) = ("site", "here");
pub const BOUND_FIELD: &str = "metadata.name!=none";

#[derive(Clone, Debug)]
pub struct Quirks {
    pub memory_limit: Option<usize>,
    /// The rights hold only for requests that select by [`BOUND_LABEL`] and [`BOUND_FIELD`].
    pub binds_rights: bool,
    refuses_exclusions: bool,
    idle_limit: Option<Duration>,
    /// A proxy ends every request after this long.
    time_limit: Option<Duration>,
    /// A proxy takes this member out of each bookmark's metadata, if it comes as JSON.
    pub spoils_bookmarks: Option<&'static str>,
    /// The server cannot send the event at this version, so each watch from before it gets 500.
    unsendable: Arc<AtomicU64>,
}

impl Quirks {
    pub fn random(rng: &mut Rng, is_json: bool) -> Self {
        let (memory_limit, idle_seconds) = (rng.usize(130_000..200_000), rng.u64(30..58));
        Self {
            memory_limit: (rng.u8(..12) == 0).then_some(memory_limit),
            binds_rights: rng.u8(..5) == 0,
            refuses_exclusions: rng.u8(..8) == 0,
            idle_limit: (rng.u8(..16) == 0).then_some(Duration::from_secs(idle_seconds)),
            time_limit: (rng.u8(..16) == 0).then_some(Duration::from_secs(15)),
            spoils_bookmarks: (is_json && rng.u8(..8) == 0)
                .then(|| rng.choice(["annotations", "resourceVersion"]).unwrap()),
            unsendable: Arc::default(),
        }
    }

    pub fn client(&self, server: &ApiServer) -> Client {
        let spoil = |client, member| {
            editing(client, move |event| {
                if event["type"] == "BOOKMARK" {
                    event["object"]["metadata"][member] = Value::Null;
                }
            })
        };
        let client = (self.spoils_bookmarks.into_iter()).fold(server.client(), spoil);
        let client = (self.idle_limit.into_iter()).fold(client, cutting_idle);
        (self.time_limit.into_iter()).fold(client, cutting_after)
    }

    /// Version 0 stands for no event.
    pub fn refuse_watches_from_before(&self, version: u64) {
        self.unsendable.store(version, Relaxed);
    }

    /// Makes these the server's only faults on requests.
    pub fn impose(&self, server: &ApiServer) {
        let quirks = self.clone();
        server.clear_interceptors();
        server.intercept(move |request| quirks.refusal(request).map(Fault::status));
    }

    fn refusal(&self, request: &Request) -> Option<u16> {
        if matches!(request.resource(), "" | "namespaces") {
            return None;
        }
        let has = |selector, text: &str| {
            let given = request.parameter(selector);
            given.is_some_and(|given| given.contains(text))
        };
        let is_bound = || has("labelSelector", BOUND_LABEL.0) && has("fieldSelector", BOUND_FIELD);
        if self.binds_rights && !is_bound() {
            return Some(403);
        }
        if self.refuses_exclusions && has("fieldSelector", "metadata.namespace") {
            return Some(400);
        }
        let from: u64 = request.parameter("resourceVersion")?.parse().unwrap();
        let resumes = request.verb() == "watch" && request.parameter("sendInitialEvents").is_none();
        (resumes && from < self.unsendable.load(Relaxed)).then_some(500)
    }
}
