//! Turns the bytes of a config or manifest file into its documents.

use rlsp_yaml_parser::encoding::decode;

use super::{at, json, node::Node, syntax, yaml};
use crate::error::{Mistake, Problem};

/// Reads a YAML or JSON file of up to `limit` bytes, and leaves out its empty documents.
pub(super) fn documents(bytes: &[u8], limit: usize) -> Result<Vec<Node>, Mistake> {
    if bytes.len() > limit {
        let problem = format!("the file is larger than {} MiB", limit >> 20);
        return Err(at(None, Problem::TooLarge(problem)));
    }
    let after = |text: &str, cause| syntax(Some(text.matches('\n').count() + 1), cause);
    let text = decode(bytes).map_err(|_| {
        let cause = "the text is not valid Unicode: save the file as UTF-8";
        after(&valid_start(bytes), cause)
    })?;
    // The YAML parser would take a zero byte for the end of the file, and lose the rest.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(after(before, "the text has a zero byte"));
    }
    // `decode` removes one byte-order mark, but a file that was converted may have two.
    let text = text.trim_start_matches('\u{feff}');
    let mut documents = json::documents(text).unwrap_or_else(|| yaml::documents(text))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

/// Finds the text before the first invalid character by bisection, since `decode` does not say
/// where it failed.
fn valid_start(bytes: &[u8]) -> String {
    let (mut text, mut length) = (String::new(), 0);
    for bit in (0..=bytes.len().max(1).ilog2()).rev() {
        let longer = length + (1 << bit);
        // A cut may fall inside a character, which has up to four bytes.
        if let Some(start) = (longer..longer + 4).find_map(|end| decode(bytes.get(..end)?).ok()) {
            (text, length) = (start, longer);
        }
    }
    text
}
