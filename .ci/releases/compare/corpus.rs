//! Gathers the texts in a release's sources that may be config files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Takes the texts out of one file.
type Extract = fn(&str) -> Vec<String>;

/// Each folder that has configs, the extension of its files, and how they hold them.
pub const PLACES: [(&str, Option<&str>, Extract); 4] = [
    ("docs", Some("md"), yaml_blocks),
    ("src", Some("rs"), string_literals),
    ("tests", Some("rs"), string_literals),
    ("tests/fuzz/seeds/files", None, |text| vec![text.into()]),
];

/// The files in and under `folder` that have this extension.
pub fn files(folder: &Path, extension: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(|| folder.display().to_string())? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension() == extension.map(AsRef::as_ref) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

fn yaml_blocks(markdown: &str) -> Vec<String> {
    let blocks = markdown.split("\n```yaml\n").skip(1);
    blocks
        .filter_map(|rest| Some(rest.split_once("```")?.0.to_owned()))
        .collect()
}

/// The tests write `$a` for a namespace whose name they make up, so the `$` is taken out.
fn string_literals(mut rust: &str) -> Vec<String> {
    let mut literals = Vec::new();
    while let Some(first) = rust.chars().next() {
        rust = if rust.starts_with("//") {
            rust.split_once('\n').unwrap_or_default().1
        } else if let Some(rest) = rust.strip_prefix("'\"'") {
            rest
        } else if let Some(rest) = rust.strip_prefix("r#\"") {
            let (literal, rest) = rest.split_once("\"#").unwrap_or_default();
            literals.push(literal.to_owned());
            rest
        } else if let Some(rest) = rust.strip_prefix('"') {
            let (literal, rest) = unescape_up_to_quote(rest);
            literals.push(literal.replace('$', ""));
            rest
        } else {
            &rust[first.len_utf8()..]
        };
    }
    literals
}

/// The text of a literal, and what follows its closing quote.
fn unescape_up_to_quote(rust: &str) -> (String, &str) {
    let (mut literal, mut rest) = (String::new(), rust.chars());
    while let Some(next) = rest.next().filter(|next| *next != '"') {
        if next != '\\' {
            literal.push(next);
            continue;
        }
        match rest.next() {
            Some('n') => literal.push('\n'),
            Some('r') => literal.push('\r'),
            Some('t') => literal.push('\t'),
            Some('\n') => rest = rest.as_str().trim_start().chars(),
            other => literal.extend(other),
        }
    }
    (literal, rest.as_str())
}
