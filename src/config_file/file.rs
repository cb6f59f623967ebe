//! Turns the bytes of a config or manifest file into its documents.

use encoding_rs::UTF_8;

use super::{at, json, node::Node, syntax, yaml};
use crate::error::{Mistake, Problem};

/// Reads a YAML or JSON file of up to `limit` bytes, and leaves out its empty documents.
pub(super) fn documents(bytes: &[u8], limit: usize) -> Result<Vec<Node>, Mistake> {
    if bytes.len() > limit {
        let problem = format!("the file is larger than {} MiB", limit >> 20);
        return Err(at(None, Problem::TooLarge(problem)));
    }
    // A byte-order mark may make it UTF-16.
    let (text, _, has_errors) = UTF_8.decode(bytes);
    // The YAML parser would take a zero byte for the end of the file, and lose the rest.
    if let Some(at) = text.find(|c| c == '\0' || has_errors && c == char::REPLACEMENT_CHARACTER) {
        let cause = match text[at..].starts_with('\0') {
            true => "the text has a zero byte: save the file as UTF-8",
            false => "the text is not valid Unicode: save the file as UTF-8",
        };
        return Err(syntax(Some(text[..at].matches('\n').count() + 1), cause));
    }
    // `decode` removes one byte-order mark, but a file that was converted may have two.
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = json::documents(text).unwrap_or_else(|| yaml::documents(text))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
