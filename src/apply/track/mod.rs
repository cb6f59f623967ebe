//! Tells whether an object changed since it was last handled.

mod annotation;
mod record;
mod storage;
mod tracked_fields;
mod tracker;

pub use record::RecordProblem;
#[cfg(any(test, fuzzing))]
pub(crate) use record::check_any_record;
pub use storage::{RecordStore, Records};
pub use tracked_fields::Edit;
pub use tracker::{Change, Check, Tracker};
