//! How the program ends when it cannot finish.

use std::{io, process::ExitCode};

use kube_cache::{ConfigError, Error, apply};

pub enum Exit {
    /// The cluster or the cache cannot answer.
    NoAnswer(String),
    /// The call or the config is wrong.
    BadCall(String),
    /// Whoever read the output has had enough.
    ReaderLeft,
}

impl Exit {
    /// Lets work go on after a failure. The last is kept in `result`, and the others are printed.
    pub fn keep_last(result: &mut Result<(), Self>, outcome: Result<(), Self>) {
        if let Err(Self::NoAnswer(_) | Self::BadCall(_)) = outcome
            && let Err(earlier) = std::mem::replace(result, outcome)
        {
            earlier.report();
        }
    }

    /// Says which object a bad call is about. Other messages name theirs.
    pub fn about(self, object: &str) -> Self {
        match self {
            Self::BadCall(message) => Self::BadCall(format!("{object}: {message}")),
            other => other,
        }
    }

    /// A credential plugin's output may hold a token.
    pub fn from_kube(action: &str, error: &kube::Error) -> Self {
        Self::NoAnswer(match error {
            kube::Error::Auth(_) => format!("cannot {action}: the credentials could not be loaded"),
            kube::Error::Service(cause) if cause.is::<kube::client::AuthError>() => {
                format!("cannot {action}: the credentials could not be renewed")
            }
            error => format!("cannot {action}: {error}"),
        })
    }

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::NoAnswer(message) => (1, message),
            Self::BadCall(message) => (2, message),
            Self::ReaderLeft => return ExitCode::SUCCESS,
        };
        eprintln!("error: {message}");
        ExitCode::from(status)
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        match error {
            Error::Config(_)
            | Error::Selector(_)
            | Error::Path(_)
            | Error::NamespaceRequired { .. } => Self::BadCall(error.to_string()),
            _ => Self::NoAnswer(error.to_string()),
        }
    }
}

impl From<apply::Error> for Exit {
    fn from(error: apply::Error) -> Self {
        use apply::Error::{AmbiguousElement, InvalidObject, KeyRequired, NotAQuantity};
        match error {
            InvalidObject { .. } | KeyRequired | NotAQuantity { .. } => {
                Self::BadCall(error.to_string())
            }
            AmbiguousElement { list, .. } => Self::BadCall(format!(
                "cannot tell which live elements of {list} the desired ones are, so an ignored value \
                 could land on the wrong one; give the list a key with --list-key {list}=FIELD"
            )),
            _ => Self::NoAnswer(error.to_string()),
        }
    }
}

impl From<ConfigError> for Exit {
    fn from(error: ConfigError) -> Self {
        Self::BadCall(error.to_string())
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ReaderLeft,
            _ => Self::NoAnswer(error.to_string()),
        }
    }
}
