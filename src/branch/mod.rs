//! Drives sources into stores.
//!
//! A [`Shelf`] is all that the cache has of one kind: one table of objects, and routes that say for
//! each namespace which [`Feed`] may write there, and under which rule. A feed is one list-and-watch
//! loop. A branch of the plan is a route; most have a feed to themselves, and those of a single
//! watch share one.

mod admission;
mod api_driver;
mod backoff;
mod commit;
mod context;
mod feed;
mod listing;
mod marks;
mod reroute;
mod routes;
mod shelf;
mod source_driver;
mod status;
mod writes;

pub(crate) use admission::KindInfo;
pub(crate) use context::Context;
pub(crate) use shelf::{Presence, Shelf, ShelfState};
pub(crate) use writes::Awaited;
