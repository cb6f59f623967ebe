//! What can go wrong in an apply or with a record.

use crate::Path;

/// Why an object could not be compared, written or tracked. No message holds a Secret's data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object that was passed in cannot be used.
    #[error("invalid object: {0}")]
    InvalidObject(String),
    /// The desired or the live value at a grow-only path is not a quantity.
    #[error("{0} is grow-only, but its value is not a quantity such as 10Gi")]
    NotAQuantity(Path),
}

impl Error {
    pub(super) fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidObject(reason.into())
    }
}
