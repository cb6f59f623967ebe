//! What a feed does without, for a while, after a server has refused it.
//!
//! Nothing is given up for good, since the refusal may have been a passing one, and servers are
//! upgraded under a running cache.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    error::Failure,
    plan::WatchSpec,
    transport::{Cooldown, ListFilter, ShardSelector},
};

const FOR_A_WHILE: Duration = Duration::from_secs(10 * 60);
/// The part of a URL that a catch-all's exclusions may take. The server allows 1 MiB.
const EXCLUSION_BYTES: usize = 48 << 10;

/// What a failed streaming list says about the server, if a paged list then works.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::feed) enum StreamVerdict {
    Works,
    /// The failure may have been chance, and says nothing about streaming lists.
    Unknown,
    /// A server whose etcd is too old answers 500, but so does one that is in trouble for a moment.
    Suspected,
    /// The feature is off, or the end of the list never comes.
    Unsupported,
}

impl StreamVerdict {
    /// `None` for a failure that a paged list would have too.
    pub(super) fn of(failure: &Failure) -> Option<Self> {
        match (failure, failure.code()) {
            _ if [Failure::SILENT_WATCH, Failure::ENDLESS_LIST].contains(failure) => {
                Some(Self::Unsupported)
            }
            (_, Some(400 | 405 | 422)) => Some(Self::Unsupported),
            (_, Some(500)) => Some(Self::Suspected),
            (Failure::Connection(_) | Failure::Malformed(_), _) | (_, Some(410 | 504)) => {
                Some(Self::Unknown)
            }
            _ => None,
        }
    }
}

/// Whether to try streaming lists for one kind.
#[derive(Default)]
pub(in crate::feed) struct Streaming {
    was_suspected: bool,
    off: Cooldown,
}

impl Streaming {
    pub(in crate::feed) fn is_worth_trying(&self, now: Instant) -> bool {
        !self.off.is_on(now)
    }

    pub(in crate::feed) fn note(&mut self, verdict: StreamVerdict, now: Instant) {
        match verdict {
            StreamVerdict::Works => *self = Self::default(),
            StreamVerdict::Unknown => {}
            StreamVerdict::Suspected if !self.was_suspected => self.was_suspected = true,
            StreamVerdict::Suspected | StreamVerdict::Unsupported => {
                self.off = Cooldown::until(now + FOR_A_WHILE)
            }
        }
    }
}

/// The namespaces that a catch-all leaves out in its URL. The rest are filtered out on our side.
#[derive(Default)]
pub(in crate::feed) struct Exclusions {
    /// The exclusions that the latest list or watch sent, in order.
    sent: Vec<Arc<str>>,
    /// The selector by which the latest list or watch asked for just a replica's share.
    shard: ShardSelector,
    /// After a refusal: how many bytes of exclusions may be sent, and until when that limit holds.
    reduced: Option<(usize, Cooldown)>,
}

fn url_bytes(namespace: &str) -> usize {
    "metadata.namespace%21%3D%2C".len() + namespace.len()
}

impl Exclusions {
    /// How many selector terms the exclusions take.
    pub(super) fn count(&self) -> usize {
        self.sent.len() + self.shard.ranges()
    }

    /// The filter to send for each watch of `spec`.
    pub(in crate::feed) fn filters(&self, spec: &WatchSpec) -> Vec<ListFilter> {
        let mut filters = ListFilter::all_of(spec, &self.sent);
        for filter in &mut filters {
            filter.shard = self.shard.clone();
        }
        filters
    }

    /// Leaves out all but a replica's share, if there is one, and says whether that is a change.
    pub(in crate::feed) fn narrow_to(&mut self, share: &[Arc<str>]) -> bool {
        let room = self.reduced.map_or(EXCLUSION_BYTES, |(room, _)| room);
        let shard = ShardSelector::of(share.iter().map(|name| &**name), room);
        std::mem::replace(&mut self.shard, shard) != self.shard
    }

    pub(super) fn has(&self, namespace: &Arc<str>) -> bool {
        self.sent.binary_search(namespace).is_ok() || self.shard.leaves_out(namespace)
    }

    /// Takes as many of `all` as fit, and says whether they differ from those before.
    pub(in crate::feed) fn choose<'a>(
        &mut self,
        all: impl Iterator<Item = &'a Arc<str>>,
        now: Instant,
    ) -> bool {
        self.reduced.take_if(|(_, cooldown)| !cooldown.is_on(now));
        let (room, mut bytes) = (self.reduced.map_or(EXCLUSION_BYTES, |(room, _)| room), 0);
        let fitting = all.take_while(|namespace| {
            bytes += url_bytes(namespace);
            bytes <= room
        });
        let earlier = std::mem::replace(&mut self.sent, fitting.cloned().collect());
        earlier != self.sent
    }

    /// Says whether the exclusions may be why the server refused a request. If so, fewer are sent
    /// for a while.
    pub(super) fn give_way(&mut self, failure: &Failure, now: Instant) -> bool {
        let room = match failure.code() {
            _ if self.count() == 0 => return false,
            // Some kinds have no field `metadata.namespace` to select by.
            Some(400) => 0,
            // A proxy allows a shorter URL than the server does.
            Some(414 | 431) => {
                let names: usize = self.sent.iter().map(|name| url_bytes(name)).sum();
                (names + self.shard.ranges() * ShardSelector::RANGE_BYTES) / 8
            }
            _ => return false,
        };
        self.reduced = Some((room, Cooldown::until(now + FOR_A_WHILE)));
        true
    }
}
