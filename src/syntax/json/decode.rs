//! Decodes JSON text, with errors that name the field and never quote a value.

use serde::de::DeserializeOwned;

use super::walk::pointer_at;

/// Why an object does not fit a type.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Misfit {
    /// A JSON Pointer; empty for the whole object.
    pub(crate) field: String,
    pub(crate) reason: String,
}

pub(crate) fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Misfit> {
    serde_json::from_str(Misfit::utf8(json)?).map_err(|error| Misfit::new(json, &error))
}

impl Misfit {
    /// Checking the whole text at once is quicker than letting serde check each string.
    pub(crate) fn utf8(json: &[u8]) -> Result<&str, Self> {
        std::str::from_utf8(json).map_err(|error| Self {
            field: pointer_at(json, error.valid_up_to()),
            reason: "the text is not UTF-8".to_owned(),
        })
    }

    pub(crate) fn new(json: &[u8], error: &serde_json::Error) -> Self {
        let lines_before = json.split_inclusive(|&byte| byte == b'\n');
        let line_start: usize = lines_before
            .take(error.line().saturating_sub(1))
            .map(<[u8]>::len)
            .sum();
        let message = error.to_string();
        let message = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(message, _)| message);
        Self {
            field: pointer_at(json, line_start + error.column()),
            reason: if error.is_data() {
                without_values(message)
            } else {
                message.to_owned()
            },
        }
    }
}

/// Serde quotes the value that it refuses, and that may be a Secret's. Only the parts of its
/// messages that come from the type are passed on.
fn without_values(message: &str) -> String {
    const OF_THE_TYPE: [&str; 2] = ["missing field `", "duplicate field `"];
    const OF_A_VALUE: [&str; 5] = [
        "invalid type",
        "invalid value",
        "invalid length",
        "unknown variant",
        "unknown field",
    ];
    if OF_THE_TYPE.iter().any(|start| message.starts_with(start)) {
        return message.to_owned();
    }
    let what = OF_A_VALUE
        .into_iter()
        .find(|start| message.starts_with(start));
    match (what, message.rsplit_once(", expected ")) {
        (Some(what), Some((_, expected))) => format!("{what}, expected {expected}"),
        _ => "the type refuses the value".to_owned(),
    }
}

impl std::fmt::Display for Misfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.reason),
            field => write!(f, "{field}: {}", self.reason),
        }
    }
}
