//! What can go wrong in an apply or with a record.

use crate::{error::ObjectName, failure::Failure, path::Path};

/// Why an object could not be compared, written or tracked. No message holds a Secret's data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object that was passed in cannot be used.
    #[error("invalid object: {reason}")]
    #[non_exhaustive]
    InvalidObject {
        /// What is wrong with it.
        reason: String,
    },
    /// The desired or the live value at a grow-only path is not a quantity.
    #[error("{path} is grow-only, but its value is not a quantity such as 10Gi")]
    #[non_exhaustive]
    NotAQuantity {
        /// Where the value is.
        path: Path,
    },
    /// The server answered with an error. A conflict has code 409.
    #[error("the server refused the request for {object}: {} (HTTP {})", status.message, status.code)]
    #[non_exhaustive]
    Refused {
        /// The object.
        object: ObjectName,
        /// The answer. For a Secret, the texts that may quote a value are left out.
        status: Box<kube::core::Status>,
    },
    /// No usable answer came. A write may have landed all the same.
    #[error("the request for {object} failed: {failure}")]
    #[non_exhaustive]
    Request {
        /// The object.
        object: ObjectName,
        /// Why.
        failure: Failure,
    },
    /// Secrets are tracked without a key, or the key is empty.
    #[error("a key that is not empty is required: a Secret could be guessed from a plain digest")]
    KeyRequired,
    /// The user's [`RecordStore`](super::RecordStore) failed.
    #[error("the record store failed: {source}")]
    #[non_exhaustive]
    Store {
        /// What it said.
        source: super::StoreError,
    },
}

impl Error {
    pub(super) fn invalid(reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::InvalidObject { reason }
    }

    pub(super) fn store(source: super::StoreError) -> Self {
        Self::Store { source }
    }

    pub(super) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(status.code),
            _ => None,
        }
    }
}
