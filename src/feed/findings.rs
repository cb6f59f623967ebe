//! What has been found out about the servers of each kind, for all the informers of that kind.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::machine::Streaming;

#[derive(Default)]
pub(super) struct KindFindings {
    pub(super) streaming: Mutex<Streaming>,
    /// For each origin, when it last answered a consistent read of the kind.
    pub(super) probes: Mutex<Vec<(usize, Instant)>>,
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
