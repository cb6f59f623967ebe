//! A document as it was written.

use std::{collections::HashSet, rc::Rc};

use super::at;
use crate::{
    plan::{Mistake, Problem},
    selector::syntax::excerpt,
};

/// As deep as serde_json reads.
const MAX_DEPTH: usize = 128;

/// A value. Clones share their content, so an alias costs no memory.
#[derive(Clone)]
pub(super) struct Node {
    pub(super) line: Option<usize>,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    /// Nothing after a key, or JSON's `null`.
    Nothing,
    Scalar(Rc<str>, Style),
    List(Rc<[Node]>),
    /// No key is there twice.
    Map(Rc<[Entry]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Unquoted, so its type depends on where it stands.
    Plain,
    Quoted,
    /// A number or a boolean from another parser, which may have been spelled otherwise.
    Converted,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: Rc<str>,
    pub(super) line: Option<usize>,
    pub(super) node: Node,
}

impl Node {
    /// Whether it is nothing, or one of YAML's words for that.
    pub(super) fn is_null(&self) -> bool {
        match &self.value {
            Value::Nothing => true,
            Value::Scalar(text, Style::Plain) => matches!(&**text, "~" | "null" | "Null" | "NULL"),
            _ => false,
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        entries
            .iter()
            .find(|entry| *entry.key == *key)
            .map(|entry| &entry.node)
    }
}

/// The booleans of YAML 1.1, which kubectl reads.
pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => {
            Some(true)
        }
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => {
            Some(false)
        }
        _ => None,
    }
}

pub(super) fn check_depth(depth: usize, line: Option<usize>) -> Result<(), Mistake> {
    if depth > MAX_DEPTH {
        return Err(at(
            line,
            Problem::TooLarge(format!("the nesting is deeper than {MAX_DEPTH} levels")),
        ));
    }
    Ok(())
}

/// The keys, unless one is there twice.
pub(super) fn unique_keys(entries: &[Entry]) -> Result<HashSet<Rc<str>>, Mistake> {
    let mut keys = HashSet::new();
    match entries.iter().find(|entry| !keys.insert(entry.key.clone())) {
        Some(entry) => Err(at(entry.line, Problem::DuplicateKey(excerpt(&entry.key)))),
        None => Ok(keys),
    }
}
