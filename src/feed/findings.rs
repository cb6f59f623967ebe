//! What has been found out about the servers of each kind, for all the informers of that kind.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::machine::Streaming;
use crate::{store::Version, syntax::kind::is_built_in, transport::Delays};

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

#[derive(Default)]
pub(super) struct Findings {
    /// By the kind's name.
    kinds: Mutex<HashMap<String, Weak<KindFindings>>>,
    /// When the last probe that succeeded was sent, by origin and API group. The built-in groups count
    /// as one, whose name is empty.
    confirmed: Mutex<HashMap<(usize, String), Instant>>,
}

impl Findings {
    pub(super) fn confirm(&self, origin: usize, group: &str, at: Instant) {
        let group = if is_built_in(group) { "" } else { group };
        let mut all = self.confirmed.lock();
        if all.insert((origin, group.to_owned()), at).is_none() {
            all.retain(|_, at| at.elapsed() < Delays::DEFAULT.longest);
        }
    }

    /// When a server last showed that it has its storage, as far as that matters to a group. Another
    /// group that is not built in proves nothing, since it may be served from elsewhere.
    pub(super) fn confirmed_at(&self, origin: usize, group: &str) -> Option<Instant> {
        let all = self.confirmed.lock();
        let times = ["", group].map(|group| all.get(&(origin, group.to_owned())).copied());
        times.into_iter().max()?
    }

    pub(super) fn of(&self, kind: String) -> Arc<KindFindings> {
        let mut all = self.kinds.lock();
        all.get(&kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, findings| findings.strong_count() > 0);
            all.insert(kind, Arc::downgrade(&new));
            new
        })
    }
}
