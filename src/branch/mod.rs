//! Drives sources into stores.
//!
//! An [`Informer`] is all that the cache has of one kind: one table of objects, and routes that say for
//! each namespace which [`Feed`] may write there, and under which rule. A feed is one list-and-watch
//! loop. A branch of the plan is a route; most have a feed to themselves, and those of a single
//! watch share one.

mod api_driver;
mod backoff;
mod commit;
mod context;
mod feed;
mod floors;
mod informer;
mod ingest_rule;
mod listing;
mod reroute;
mod routes;
mod source_driver;
mod status;
mod writes;

pub(crate) use context::Context;
pub(crate) use informer::{Informer, InformerState, Presence};
pub(crate) use ingest_rule::KindInfo;
pub(crate) use writes::Awaited;
