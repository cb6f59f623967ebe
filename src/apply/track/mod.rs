//! Tells whether an object changed since it was last handled.

mod essence;
mod record;
mod storage;
mod tracker;

pub use essence::Edit;
pub use record::RecordProblem;
#[cfg(any(test, fuzzing))]
pub(crate) use record::check_any_record;
pub use storage::{RecordStore, Records, StoreError};
pub use tracker::{Change, Check, Tracker};
