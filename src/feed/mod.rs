//! The list-and-watch loops.
//!
//! A feed brings one scope of one kind from a server to a [`Destination`]. What it does next is
//! decided by [`machine`], which has no I/O and no clock. [`shell`] carries each step out, and tells
//! the machine how it went. A user's own source is read by the simpler loop in [`source`].

mod catch_up;
mod context;
mod deletes;
mod destination;
mod findings;
mod floors;
mod group;
mod handle;
mod machine;
mod matched;
mod pace;
mod permits;
mod progress;
mod rediscovery;
mod route;
mod shell;
mod source;
mod task;
mod wakeups;

pub(crate) use context::Context;
pub(crate) use destination::{Destination, Listing, Report};
pub(crate) use floors::AtFloor;
pub(crate) use group::FeedGroup;
pub(crate) use handle::{Feed, RefreshAnswer};
pub(crate) use pace::{Pace, let_others_run};
pub(crate) use permits::ListPermits;
pub(crate) use rediscovery::Rediscovery;
pub(crate) use route::{Due, FeedId, FeedKey};
pub(crate) use task::start;
