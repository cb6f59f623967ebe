//! Writes only what changed.

mod canonical;
mod compare;
mod error;
mod ignore;
#[allow(dead_code)]
mod track {
    mod essence;
    mod record;
}

pub use compare::{Comparison, Difference, Reason, compare, compare_status};
pub use error::Error;
pub use ignore::{Ignore, IgnoreRule};

/// A SHA-256.
type Fingerprint = [u8; 32];
