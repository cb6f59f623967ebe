//! Why a manager has ended.

use std::io;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why [`Manager::run`](super::Manager::run) has failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address for probes and metrics cannot be used.
    #[error("cannot listen on {address}: {source}")]
    #[non_exhaustive]
    Listen {
        /// The address, as it was given.
        address: String,
        /// What the system said.
        source: io::Error,
    },

    /// The process cannot listen for signals.
    #[error("cannot listen for signals: {0}")]
    Signals(#[source] io::Error),

    /// There is no kubeconfig and no service account, or they cannot be used. This is text, since
    /// kube's own error may quote a credential.
    #[error("cannot make a client: {0}")]
    Client(String),

    /// The cache's config has a mistake that no wait can mend, or the Lease could not be released.
    #[error(transparent)]
    Cache(#[from] crate::Error),

    /// The function that was given to `run` has returned this.
    #[error("cannot set up the controllers: {0}")]
    Setup(#[source] BoxError),

    /// A controller has shut down by itself, or its task has panicked.
    #[error("the controller of {controller} has ended")]
    #[non_exhaustive]
    Ended {
        /// Its name, as in the metrics.
        controller: String,
    },
}
