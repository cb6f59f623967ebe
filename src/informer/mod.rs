//! All that the cache has of one kind: its table, its routes and its health.

mod commit;
mod ingest_rule;
mod listing;
mod ready;
mod reroute;
mod state;
mod status;
mod thrash;
mod writes;

pub(crate) use commit::Report;
pub(crate) use ingest_rule::{IngestRule, KindInfo};
pub(crate) use listing::{Listing, Pace};
pub(crate) use ready::ready;
pub(crate) use state::{Informer, InformerState, Presence};
pub(crate) use thrash::Thrash;
pub(crate) use writes::Awaited;
