//! What can go wrong in an apply or with a record.

use kube::core::response::StatusCause;

use crate::{Failure, ObjectName, Path, PathError};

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
    /// A path that was given to [`Ignore`](super::Ignore) or to a tracker does not parse.
    #[error(transparent)]
    Path(#[from] PathError),
    /// A rule reaches into a list, and it cannot be told which live element a desired one stands
    /// for. Nothing was written. [`Ignore::list_key`](super::Ignore::list_key) settles it.
    #[error(
        "cannot tell which live element of {list} the desired element {index} is, so an ignored \
         value could land on the wrong one; give the list a key with Ignore::list_key or a step such \
         as [name=web], and send each field of that key"
    )]
    #[non_exhaustive]
    AmbiguousElement {
        /// Where the list is.
        list: Path,
        /// The position of the element in the desired list, from 0.
        index: usize,
    },
    /// An [`if_absent`](super::Ignore::if_absent) rule matches nothing in the desired or the live
    /// object. Nothing was written.
    #[error(
        "the if-absent path {path} matches nothing in the desired or the live object; correct it, \
         or apply this object without the rule"
    )]
    #[non_exhaustive]
    Unmatched {
        /// The rule's path.
        path: Path,
    },
    /// The desired object has a uid or a resource version, and the object does not exist. Nothing
    /// was written. Its [`code`](Self::code) is 409, as for any precondition that fails.
    #[error(
        "{object} does not exist, and an apply with a uid or a resource version creates nothing"
    )]
    #[non_exhaustive]
    Deleted {
        /// The object.
        object: ObjectName,
    },
    /// The apply would add an owner that is gone or is being deleted to an object that exists, and
    /// the garbage collector would then delete that object. Nothing was written.
    #[error("{object} was not given the owner {owner}, which is gone or is being deleted")]
    #[non_exhaustive]
    OwnerDeleted {
        /// The object.
        object: ObjectName,
        /// The kind and name of the owner.
        owner: String,
    },
    /// The object exists and is [someone else's](super::Applier::adopt). Nothing was written.
    #[error(
        "{object} exists and is not ours: {}",
        owner.as_ref().map_or("our field manager did not make it; Applier::adopt(true) takes it".into(), |owner| format!("it belongs to {owner}"))
    )]
    #[non_exhaustive]
    NotOurs {
        /// The object.
        object: ObjectName,
        /// The kind and name of its controller, or else of its first owner.
        owner: Option<String>,
    },
    /// The desired object came from a reader that was shown only a part of it, and the apply would
    /// wipe another part. Nothing was written.
    #[error(
        "this apply would wipe {field} of {object}, which the cache hides from its readers; build \
         the desired object yourself, with every field that you want"
    )]
    #[non_exhaustive]
    WouldWipe {
        /// The object.
        object: ObjectName,
        /// A JSON Pointer to the hidden part.
        field: String,
    },
    /// The resulting object does not fit the type that was asked for. The apply itself succeeded.
    #[error("{object} does not decode at {field:?}: {reason}")]
    #[non_exhaustive]
    Decode {
        /// The object.
        object: ObjectName,
        /// A JSON Pointer to where it does not fit.
        field: String,
        /// What the type expected there.
        reason: String,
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
    /// [`Applier::prune`](super::Applier::prune) could not read the kind from the cache. Nothing was
    /// deleted.
    #[error("cannot tell what to prune: {source}")]
    #[non_exhaustive]
    Cache {
        /// Why the cache cannot answer.
        source: Box<crate::Error>,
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

    /// The causes that the server gave for a refusal.
    pub(super) fn causes(&self) -> impl Iterator<Item = &StatusCause> {
        let details = match self {
            Self::Refused { status, .. } => status.details.as_ref(),
            _ => None,
        };
        details.into_iter().flat_map(|details| &details.causes)
    }

    /// Whether the server refused a uid, because another object has taken the name.
    pub(super) fn is_replaced(&self) -> bool {
        self.causes().any(|cause| cause.field == "metadata.uid")
    }

    /// The HTTP status, if the server answered with an error or a precondition failed.
    ///
    /// ```no_run
    /// # use kube_cache::apply::{Applier, Error};
    /// # async fn f(applier: Applier, desired: serde_json::Value) -> Result<(), Error> {
    /// match applier.apply_status(&desired).await {
    ///     // The object was deleted meanwhile.
    ///     Err(error) if error.code() == Some(404) => Ok(()),
    ///     result => result.map(drop),
    /// }
    /// # }
    /// ```
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(status.code),
            Self::Request { failure, .. } => failure.code(),
            Self::Deleted { .. } => Some(409),
            _ => None,
        }
    }
}

/// What a [`RecordStore`](super::RecordStore) fails with.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;
