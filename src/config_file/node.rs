//! The tree of a document, in which each value keeps its line and its spelling.

use std::{collections::HashSet, rc::Rc};

use super::at;
use crate::{
    error::{Mistake, Problem},
    syntax::selector::syntax::excerpt,
};

/// How deeply lists and maps may nest. Trees are walked by recursion, so this protects the stack.
const MAX_DEPTH: usize = 128;

/// A value and the line on which it starts. Clones share their content, so an alias copies nothing.
#[derive(Clone)]
pub(super) struct Node {
    /// It is `None` if the value came through serde, which does not tell lines.
    pub(super) line: Option<usize>,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    /// Nothing after a key, or JSON's `null`.
    Nothing,
    /// A single value, such as a text or a number.
    Scalar(Rc<str>, Style),
    List(Rc<[Node]>),
    /// The entries of a map, whose keys are unique.
    Map(Rc<[Entry]>),
}

/// How a scalar was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// It has no quotes, so the key that it is under decides whether it is text.
    Plain,
    /// It is certainly text: it has quotes or a tag such as `!!str`, or is a block after `|` or `>`.
    Quoted,
    /// Another parser read it as a number or a boolean, so its spelling is lost.
    Converted,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: Rc<str>,
    pub(super) line: Option<usize>,
    pub(super) node: Node,
}

impl Node {
    /// Says whether the value is missing, or is an unquoted `null` or `~`.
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

/// Reads a boolean as kubectl does, by YAML 1.1, which also has `yes`, `no`, `on` and `off`.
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

/// Gives the set of keys, or refuses the first key that is repeated.
pub(super) fn unique_keys(entries: &[Entry]) -> Result<HashSet<Rc<str>>, Mistake> {
    let mut keys = HashSet::new();
    match entries.iter().find(|entry| !keys.insert(entry.key.clone())) {
        Some(entry) => Err(at(entry.line, Problem::DuplicateKey(excerpt(&entry.key)))),
        None => Ok(keys),
    }
}
