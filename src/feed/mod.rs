//! The list-and-watch loops.

pub(crate) mod api_driver;
mod backoff;
mod context;
mod handle;
pub(crate) mod source_driver;

pub(crate) use context::Context;
pub(crate) use handle::{Feed, FeedKey, Refresh};
