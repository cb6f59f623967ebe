//! Why a real server could not be started or used.

use std::io;

/// What went wrong with a [`RealServer`](super::RealServer).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not installed, and could not be installed.
    #[error(
        "cannot find {program}:\n{reasons}Install micromamba and call Search::install_into, or \
         install it yourself and put its folder in KUBEBUILDER_ASSETS or PATH."
    )]
    #[non_exhaustive]
    NotFound {
        /// What was looked for.
        program: &'static str,
        /// A line for each place that was tried, which says why it failed.
        reasons: String,
    },
    /// A program ended while it was starting, as it does on a flag that it does not know.
    #[error("{program} ended with these last words:\n{log}")]
    #[non_exhaustive]
    Exited {
        /// The program's name.
        program: &'static str,
        /// The end of its output.
        log: String,
    },
    /// Something did not happen within 90 seconds.
    #[error("waited in vain until {awaited}")]
    #[non_exhaustive]
    Timeout {
        /// What was to happen.
        awaited: String,
    },
    /// The server was not started with this user.
    #[error("the server has no user {name:?}; add it with Builder::user")]
    #[non_exhaustive]
    UnknownUser {
        /// The name that was asked for.
        name: String,
    },
    /// A `CustomResourceDefinition` is not valid, or one of its names is taken.
    #[error("cannot install {name}: {reason}")]
    #[non_exhaustive]
    CrdRefused {
        /// The definition's name.
        name: String,
        /// What the server said.
        reason: String,
    },
    /// A request failed, or no client can be made, as when kube has no TLS feature.
    #[error("cannot use the server: {0}")]
    Client(#[source] Box<kube::Error>),
    /// A file, a port or a process could not be used.
    #[error("cannot {action}: {source}")]
    #[non_exhaustive]
    Io {
        /// What was being done.
        action: &'static str,
        /// What the system said.
        source: io::Error,
    },
}

impl Error {
    pub(super) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, source }
    }

    pub(super) fn client(error: kube::Error) -> Self {
        Self::Client(Box::new(error))
    }
}
