//! Writes only what changed.
//!
//! - [`Applier`] is server-side apply that sends nothing if the cache shows that nothing would
//!   change. [`compare`] is its decision as a pure function.
//! - [`Ignore`] leaves fields to others, such as the replicas that an autoscaler sets.
//! - [`Tracker`] tells whether an object changed since it was last handled, from a small record.
//!
//! This module needs the feature `apply`. The manual's page on [writes](crate::guide::writes) has
//! the details.

mod applied;
mod applier;
mod canonical;
mod compare;
mod endpoint;
mod error;
mod ignore;
mod objects;
mod owner;
mod take_over;
mod track;

pub use applied::{Applied, Outcome};
pub use applier::Applier;
pub use compare::{Comparison, Difference, Reason, compare, compare_status};
pub use error::{Error, StoreError};
pub use ignore::{Ignore, IgnoreRule};
pub use take_over::TakeOver;
#[cfg(any(test, fuzzing))]
pub(crate) use track::check_any_record;
pub use track::{Change, Check, Edit, RecordProblem, RecordStore, Records, Tracker};

/// A SHA-256.
type Fingerprint = [u8; 32];
