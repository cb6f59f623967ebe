//! Writes only what changed.
//!
//! - [`Applier`] is server-side apply that sends nothing if the cache shows that nothing would
//!   change. [`compare`] is its decision as a pure function.
//! - [`Ignore`] leaves fields to others, such as the replicas that an autoscaler sets.
//! - [`Tracker`] tells whether an object changed since it was last handled, from a small record.
//!
//! This module needs the feature `apply`. The manual's page on [writes](crate::guide::writes) shows
//! how to use it.
//!
//! # From the command line
//!
//! The program [`examples/inspect`](crate::guide::operating) can run an applier and a tracker. It
//! starts a cache from a config file, and asks the server about objects that the config leaves out.
//!
//! ```sh
//! cargo run --example inspect -- --config cache.yaml apply -f app.yaml --manager me \
//!     --ignore /spec/replicas --ignore-manager resizer --grow-only /spec/resources/requests/storage \
//!     --if-absent /data/password --list-key /spec/rules=path --adopt --take-over
//! cargo run --example inspect -- --config cache.yaml changes secrets --storage digest --key-file key
//! ```
//!
//! `apply` has the applier's defaults. `--adopt` stands for `adopt(true)`, and `--take-over` for
//! `TakeOver::OnFirstApply`. An `--if-absent` path must match in some object of the file.
//!
//! - `apply` prints a line for each object of a YAML or JSON file, ending in `created`, `patched`
//!   or `unchanged`. A file with a mistake is not applied at all, but an object that the server
//!   refuses does not stop the others.
//! - `changes` prints a line of JSON for each changed object, with `namespace`, `name` and `change`
//!   (`created` or `updated`). It then marks the object in the annotation
//!   `kube-cache/last-handled`. If that fails for one, the others go on.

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
