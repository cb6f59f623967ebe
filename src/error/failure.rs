//! Why a request or a source failed.

use std::{borrow::Cow, error::Error, time::Duration};

use kube::client::AuthError;

/// How many characters of a server's or a source's message are kept.
const MAX_MESSAGE: usize = 500;

/// Why a branch or a request failed. It never quotes an object.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The server answered 403.
    #[error("forbidden: it needs the right to {right} (403: {message})")]
    #[non_exhaustive]
    Forbidden {
        /// The verbs, the resource and the namespace.
        right: String,
        /// What the server said.
        message: String,
    },
    /// The server answered with another error: 401 for bad credentials, 404 for a kind that it
    /// does not serve, 410 for a version that it has forgotten, 429 under load.
    #[error("the server answered {code}: {message}")]
    #[non_exhaustive]
    Status {
        /// The HTTP status.
        code: u16,
        /// What the server said.
        message: String,
        /// How long the server asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The connection could not be made, or it broke.
    #[error("the connection failed: {0}")]
    Connection(Detail),
    /// One of the [`Limits`](crate::Limits) on time ran out.
    #[error("timed out waiting for {0}")]
    Timeout(Detail),
    /// The answer is not what an API server sends.
    #[error("the answer is malformed: {0}")]
    Malformed(Detail),
    /// The server is at an older resource version than the cache, as it is after etcd was restored
    /// from a backup.
    #[error("the server has gone back to an older state")]
    Rewound,
    /// The branch would take the cache past [`Limits::memory`](crate::Limits::memory).
    #[error("the cache would hold more than its memory limit of {0} bytes")]
    MemoryLimit(usize),
    /// A user's [`Source`](crate::Source) gave an error, ended or panicked.
    #[error("the source failed: {0}")]
    Source(Detail),
    /// The server has the kind, but it cannot be cached as the config says: it cannot be watched,
    /// or it has turned out to be cluster-scoped and the config gives it namespaces.
    #[error("the config does not fit the kind: {0}")]
    Misconfigured(Detail),
    /// A layer of the client panicked, or a branch's task did. The branch lists again.
    #[error("the client or the branch's task panicked")]
    Panicked,
    /// The tokio runtime that the cache was started on has shut down. Nothing tries again.
    /// Every branch reports this, and [`Cache::ready`](crate::Cache::ready) fails. Branches that
    /// had synced still give their last state.
    #[error("the runtime that the cache was started on has shut down")]
    Stopped,
    /// The replica has left its sharded group, and will never have a share again.
    #[error("the replica has left its group")]
    Left,
    /// A reconcile was aborted, and its blocking code or its tasks may still be running. So the
    /// replica has left its Lease to expire.
    #[error("a reconcile was aborted and may still be at work, so the Lease is left to expire")]
    Aborted,
}

/// What a [`Failure`] says to people. Its words may change from release to release.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Detail(Particular);

/// The failures that the cache treats in a way of their own, and all others.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Particular {
    #[error("a response")]
    NoResponse,
    #[error("a watch event")]
    SilentWatch,
    #[error("the watch ended early")]
    EndedEarly,
    #[error("its objects are not of the scope that discovery gave for the kind")]
    WrongScope,
    #[error("a streaming list has no end")]
    EndlessList,
    #[error("its protobuf cannot be read in full")]
    NeedsJson,
    #[error("the rest of a watch event")]
    HeldEvent,
    #[error("a list or another request, while the watch went unread")]
    Unwatched,
    #[error("the list gave way to a Lease")]
    GaveWay,
    #[error("{0}")]
    Other(Cow<'static, str>),
}

impl Detail {
    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self(Particular::Other(text.into()))
    }
}

impl Failure {
    pub(crate) const NO_RESPONSE: Self = Self::Timeout(Detail(Particular::NoResponse));
    pub(crate) const SILENT_WATCH: Self = Self::Timeout(Detail(Particular::SilentWatch));
    /// A part of an event has come, and the rest has not, as through a proxy that fills buffers.
    pub(crate) const HELD_EVENT: Self = Self::Timeout(Detail(Particular::HeldEvent));
    /// No request has failed, but the branch has had no watch to follow for a long time.
    pub(crate) const UNWATCHED: Self = Self::Timeout(Detail(Particular::Unwatched));
    /// The list is made again when its turn comes, so no user sees this.
    pub(crate) const GAVE_WAY: Self = Self::Connection(Detail(Particular::GaveWay));
    pub(crate) const ENDED_EARLY: Self = Self::Connection(Detail(Particular::EndedEarly));
    /// A list whose objects have namespaces though the kind had none, or the other way round.
    pub(crate) const WRONG_SCOPE: Self = Self::Malformed(Detail(Particular::WrongScope));
    pub(crate) const ENDLESS_LIST: Self = Self::Malformed(Detail(Particular::EndlessList));
    /// An answer in protobuf that must be asked for again in JSON. A feed does that at once, so no
    /// user sees it.
    pub(crate) const NEEDS_JSON: Self = Self::Malformed(Detail(Particular::NeedsJson));

    /// The HTTP status, if the server answered with one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Forbidden { .. } => Some(403),
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Connection(_)) || matches!(self.code(), Some(401 | 410 | 429 | 500..))
    }

    /// Whether a request that had been under way for a while may have run into a limit on its time.
    pub(crate) fn may_be_time_limit(&self) -> bool {
        matches!(self, Self::Connection(_) | Self::Timeout(_)) || self.code() == Some(504)
    }

    /// Whether a write that met it may have been carried out.
    pub(crate) fn leaves_doubt(&self) -> bool {
        matches!(self.code(), None | Some(500..))
    }

    /// Whether the server asks for patience.
    pub(crate) fn is_busy(&self) -> bool {
        self.code() == Some(429) || self.retry_after().is_some()
    }

    /// Whether the server turned the caller away, without a look at its storage.
    pub(crate) fn is_turned_away(&self) -> bool {
        matches!(self.code(), Some(401 | 403 | 429))
    }

    /// Whether it is about the server or the client as a whole, so that no other list or watch would
    /// fare better.
    pub(crate) fn is_general(&self) -> bool {
        matches!(self.code(), Some(401 | 429 | 502 | 503))
    }

    /// Whether it is about the way to the server, and not about one of the APIs behind it.
    pub(crate) fn is_about_access(&self) -> bool {
        matches!(self, Self::Connection(_)) || matches!(self.code(), Some(401 | 429))
    }

    /// Whether the server does not take the request as it is.
    pub(crate) fn is_refusal_of_form(&self) -> bool {
        matches!(self.code(), Some(400 | 405 | 406 | 422 | 500))
    }

    /// Whether a watch cannot go on from where it was.
    pub(crate) fn loses_cursor(&self) -> bool {
        matches!(self.code(), Some(404 | 410))
            || matches!(
                self,
                Self::Malformed(_) | Self::MemoryLimit(_) | Self::Rewound | Self::Panicked
            )
    }

    /// The same failure without the texts that may name a namespace or an object, which a server
    /// or a client wrote. `right` takes the place of the right that a 403 lacks.
    pub(crate) fn redacted(mut self, right: impl FnOnce() -> String) -> Self {
        const ELSEWHERE: &str = "the cache's health has the details";
        match &mut self {
            Self::Forbidden {
                right: lacking,
                message,
            } => (*lacking, *message) = (right(), ELSEWHERE.into()),
            Self::Status { message, .. } => *message = ELSEWHERE.into(),
            Self::Connection(detail) | Self::Source(detail) => *detail = Detail::new(ELSEWHERE),
            _ => {}
        }
        self
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Makes a failure from the body of an error, which is a `Status` or plain text. An error event
    /// inside a watch has no HTTP status, so `code` is 0 for it, and the body's own code counts.
    pub(crate) fn answer(code: u16, body: &[u8], retry_after: Option<u64>, right: &str) -> Self {
        let status = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) => excerpt(message),
            // JSON without a message is not a `Status`. It could be an object, so it is not quoted.
            None if body.trim_ascii_start().starts_with(b"{") => "no message".to_owned(),
            None => excerpt(&String::from_utf8_lossy(body)),
        };
        let inner = status["code"]
            .as_u64()
            .and_then(|code| u16::try_from(code).ok());
        let retry_after = retry_after.or(status["details"]["retryAfterSeconds"].as_u64());
        match if code == 0 {
            inner.unwrap_or(500)
        } else {
            code
        } {
            403 => Self::Forbidden {
                right: right.to_owned(),
                message,
            },
            code => Self::Status {
                code,
                message,
                retry_after: retry_after.map(Duration::from_secs),
            },
        }
    }

    pub(crate) fn from_kube(error: &kube::Error, right: &str) -> Self {
        match error {
            kube::Error::Api(status) => {
                let body = serde_json::to_vec(status).unwrap_or_default();
                Self::answer(status.code, &body, None, right)
            }
            error => Self::connection(describe(error)),
        }
    }

    pub(crate) fn from_source(error: &(dyn Error + 'static), right: &str) -> Self {
        let from_kube = chain(error).find_map(|error| match error.downcast_ref() {
            Some(error @ kube::Error::Api(_)) => Some(Self::from_kube(error, right)),
            _ => None,
        });
        from_kube.unwrap_or_else(|| Self::of_source(describe(error)))
    }

    pub(crate) fn from_join(error: tokio::task::JoinError) -> Self {
        if error.is_cancelled() {
            Self::Stopped
        } else {
            Self::Panicked
        }
    }

    pub(crate) fn malformed(how: impl Into<Cow<'static, str>>) -> Self {
        Self::Malformed(Detail::new(how))
    }

    pub(crate) fn connection(how: impl Into<Cow<'static, str>>) -> Self {
        Self::Connection(Detail::new(how))
    }

    pub(crate) fn timeout(awaited: impl Into<Cow<'static, str>>) -> Self {
        Self::Timeout(Detail::new(awaited))
    }

    pub(crate) fn of_source(how: impl Into<Cow<'static, str>>) -> Self {
        Self::Source(Detail::new(how))
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source()).take(16)
}

/// What to give in place of an error that may quote a credential plugin's output, and so its token.
pub(crate) fn without_plugin_output(error: &(dyn Error + 'static)) -> Option<AuthError> {
    let words = chain(error).find_map(|cause| match cause.downcast_ref()? {
        AuthError::AuthExecRun { .. } => Some("the credential plugin failed"),
        AuthError::AuthExec(words) if words.starts_with("Result is not a string") => {
            Some("the credential plugin's output is not text")
        }
        AuthError::AuthExecParse(_) => Some("the credential plugin's output does not parse"),
        _ => None,
    });
    words.map(|words| AuthError::AuthExec(words.to_owned()))
}

/// Joins the messages of an error and its causes. If one of them may quote a Secret or a token, it
/// gives a fixed text instead.
fn describe(error: &(dyn Error + 'static)) -> String {
    if let Some(AuthError::AuthExec(words)) = without_plugin_output(error) {
        return words;
    }
    let mut text = String::new();
    for cause in chain(error) {
        if cause.is::<serde_json::Error>() {
            return "something did not decode or encode as JSON".to_owned();
        }
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = if text.is_empty() {
                cause
            } else {
                format!("{text}: {cause}")
            };
        }
    }
    excerpt(&text)
}

fn excerpt(text: &str) -> String {
    let chars = text.trim().chars().take(MAX_MESSAGE);
    chars
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect()
}
