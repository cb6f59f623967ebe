//! Refuses labels that would make series invalid, or mix them up.

/// The labels that a series may have beside that of its namespace.
const TAKEN: [&str; 5] = ["cache", "controller", "kind", "reason", "state"];

/// A label that [`Metrics`](super::Metrics) cannot give its series.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LabelError {
    /// Prometheus does not take this as the name of a label.
    #[error(
        "{0:?} is no name for a label; use ASCII letters, digits and `_`, and begin with neither a \
         digit nor `__`"
    )]
    Invalid(String),
    /// The series have a label of this name already.
    #[error("the series have a label {0:?} already; choose another name, such as \"tenant\"")]
    Taken(String),
    /// Another controller has this name.
    #[error("two controllers are called {0:?}; give each its own name")]
    DuplicateController(String),
}

pub(super) fn check(name: String) -> Result<String, LabelError> {
    let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
        && !name.starts_with("__")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_valid {
        Err(LabelError::Invalid(name))
    } else if TAKEN.contains(&&*name) {
        Err(LabelError::Taken(name))
    } else {
        Ok(name)
    }
}
