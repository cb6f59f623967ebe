//! Label and field selectors: parsed, printed and matched as the API server does.

mod convert;
mod field;
mod label;
mod label_parser;
pub(crate) mod syntax;

pub use convert::IntoLabelSelector;
pub use field::{FieldSelector, IntoFieldSelector};
pub use label::LabelSelector;

/// The longest selector that is accepted. Percent-encoding can triple its length, and the server
/// refuses a request line past 1 MiB.
const MAX_BYTES: usize = 256 * 1024;

/// Why a selector was refused.
///
/// A selector may have at most 256 KiB.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SelectorError {
    /// The text does not follow the grammar.
    #[error("expected {expected} at byte {position} of the selector {selector:?}")]
    #[non_exhaustive]
    Syntax {
        /// The selector, cut short if it is long.
        selector: String,
        /// The offset of the fault, in bytes.
        position: usize,
        /// What could stand there.
        expected: &'static str,
    },
    /// No label can have this key.
    #[error(
        "{key:?} is not a label key: use up to 63 letters, digits, '-', '_' or '.', with a letter \
         or digit at each end, after an optional \"dns.prefix/\""
    )]
    #[non_exhaustive]
    InvalidKey {
        /// The key, cut short if it is long.
        key: String,
    },
    /// No label can have this value.
    #[error(
        "{value:?} is not a value for the label {key:?}: use up to 63 letters, digits, '-', '_' \
         or '.', with a letter or digit at each end"
    )]
    #[non_exhaustive]
    InvalidValue {
        /// The label's key.
        key: String,
        /// The value, cut short if it is long.
        value: String,
    },
    /// The operator is unknown, or has the wrong number or sort of values.
    #[error("the requirement on {key:?} {problem}")]
    #[non_exhaustive]
    InvalidRequirement {
        /// The label's key.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A query's field selector names a field at which no object of the kind can have a value.
    #[error(
        "{kind} has no field {field:?} that holds a string, a number or a boolean (`at` looks \
         into lists)"
    )]
    #[non_exhaustive]
    UnknownField {
        /// The kind, as in an object's `kind`.
        kind: String,
        /// The field, cut short if it is long.
        field: String,
    },
    /// The selector would not fit in a request.
    #[error("the selector has {length} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLong {
        /// Its length in bytes.
        length: usize,
        /// The most that is accepted.
        limit: usize,
    },
}

impl SelectorError {
    fn syntax(selector: &str, position: usize, expected: &'static str) -> Self {
        let selector = syntax::excerpt(selector);
        Self::Syntax {
            selector,
            position,
            expected,
        }
    }

    pub(crate) fn unknown_field(kind: &str, field: &str) -> Self {
        let (kind, field) = (kind.to_owned(), syntax::excerpt(field));
        Self::UnknownField { kind, field }
    }

    fn requirement(key: &str, problem: impl Into<String>) -> Self {
        let (key, problem) = (syntax::excerpt(key), problem.into());
        Self::InvalidRequirement { key, problem }
    }
}

fn check_length(length: usize) -> Result<(), SelectorError> {
    if length > MAX_BYTES {
        return Err(SelectorError::TooLong {
            length,
            limit: MAX_BYTES,
        });
    }
    Ok(())
}

/// The order of a selector's parts means nothing, so sorting makes equal selectors compare equal.
fn canonical<T: Ord>(mut parts: Vec<T>) -> Vec<T> {
    parts.sort_unstable();
    parts.dedup();
    parts
}

fn write_joined<T: std::fmt::Display>(
    f: &mut std::fmt::Formatter<'_>,
    parts: &[T],
) -> std::fmt::Result {
    for (index, part) in parts.iter().enumerate() {
        write!(f, "{}{part}", if index == 0 { "" } else { "," })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
