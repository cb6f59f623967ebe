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
    /// The server answered with an error. A conflict has code 409.
    #[error("the server refused the request for {object}: {} (HTTP {})", status.message, status.code)]
    #[non_exhaustive]
    Refused {
        /// Its kind, namespace and name.
        object: String,
        /// The answer. For a Secret, the texts that may quote a value are left out.
        status: Box<kube::core::Status>,
    },
    /// No usable answer came. A write may have landed all the same.
    #[error("the request for {object} failed: {source}")]
    #[non_exhaustive]
    Request {
        /// Its kind, namespace and name.
        object: String,
        /// What the client said.
        source: Box<kube::Error>,
    },
    /// Secrets are tracked without a key, or the key is empty.
    #[error("a key that is not empty is required: a Secret could be guessed from a plain digest")]
    KeyRequired,
    /// The user's [`RecordStore`](super::RecordStore) failed.
    #[error("the record store failed: {0}")]
    Store(#[source] super::StoreError),
}

impl Error {
    pub(super) fn invalid(reason: impl Into<String>) -> Self {
        Self::InvalidObject(reason.into())
    }

    pub(super) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(status.code),
            _ => None,
        }
    }
}
