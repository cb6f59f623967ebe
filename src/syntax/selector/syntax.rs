//! Kubernetes' rules for spelling names, label keys and label values.

/// Whether a namespace can have this name: an RFC 1123 label.
pub(crate) fn is_namespace_name(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub(super) fn is_label_key(text: &str) -> bool {
    let name = match text.split_once('/') {
        None => text,
        Some((prefix, name)) if prefix.len() <= 253 && prefix.split('.').all(is_dns_part) => name,
        Some(_) => return false,
    };
    !name.is_empty() && is_label_value(name)
}

pub(super) fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_."))
}

pub(crate) fn is_dns_part(text: &str) -> bool {
    is_word(text, |b| b.is_ascii_lowercase() || b.is_ascii_digit(), b"-")
}

fn is_word(text: &str, anywhere: fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(anywhere)
        && bytes.last().is_some_and(anywhere)
        && bytes.iter().all(|b| anywhere(b) || inside.contains(b))
}

/// As much of a user's text as an error should quote.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
