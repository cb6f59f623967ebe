//! What has been found out about the servers of each kind, for all the informers of that kind.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::machine::Streaming;
use crate::store::Version;

/// A probe that the server has answered.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub(super) asked_at: Instant,
    pub(super) version: Option<Version>,
}

#[derive(Default)]
pub(super) struct KindFindings {
    pub(super) streaming: Mutex<Streaming>,
    /// The latest of each origin.
    pub(super) probes: Mutex<Vec<(usize, Probe)>>,
}

/// By the kind's name.
#[derive(Default)]
pub(super) struct Findings(Mutex<HashMap<String, Weak<KindFindings>>>);

impl Findings {
    pub(super) fn of(&self, kind: String) -> Arc<KindFindings> {
        let mut all = self.0.lock();
        all.get(&kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, findings| findings.strong_count() > 0);
            all.insert(kind, Arc::downgrade(&new));
            new
        })
    }
}
