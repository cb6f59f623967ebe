//! Turns JSON text into nodes.
//!
//! The YAML parser cannot read all JSON: it refuses some tabs, escaped surrogate pairs, and values
//! that follow each other. So `serde_json` reads it, as raw values. A raw value is a slice of the
//! text, which tells its line and how a number was spelled.

use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};

use super::{
    node::{Entry, Node, Style, Value, check_depth, unique_keys},
    syntax,
};
use crate::error::Mistake;

/// Gives a document for each JSON value in `text`, or `None` if the text is not JSON that starts
/// with an object or an array.
pub(super) fn documents(text: &str) -> Option<Result<Vec<Node>, Mistake>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let values = Deserializer::from_str(text).into_iter();
    let values: Vec<&RawValue> = values.collect::<Result<_, _>>().ok()?;
    let mut loader = Loader {
        rest: text,
        line: 1,
    };
    Some(values.iter().map(|raw| loader.node(raw, 0)).collect())
}

/// Counts lines as it goes, so it must be given the values in the order of the text.
struct Loader<'a> {
    rest: &'a str,
    /// The line on which `rest` starts.
    line: usize,
}

impl Loader<'_> {
    fn advance_to(&mut self, raw: &RawValue) -> Option<usize> {
        let offset = raw.get().as_ptr().addr() - self.rest.as_ptr().addr();
        let (passed, rest) = self.rest.split_at(offset);
        self.line += passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count();
        self.rest = rest;
        Some(self.line)
    }

    fn node(&mut self, raw: &RawValue, depth: usize) -> Result<Node, Mistake> {
        let (text, line) = (raw.get(), self.advance_to(raw));
        // `documents` has checked all of the syntax, except that surrogates come in pairs.
        let unpaired = |line| syntax(line, "a \\u escape is only half of a surrogate pair");
        let string = |raw: &RawValue, line| {
            serde_json::from_str::<String>(raw.get()).map_err(|_| unpaired(line))
        };
        let value = match text.bytes().next() {
            Some(b'[') => {
                check_depth(depth + 1, line)?;
                let items: Vec<&RawValue> =
                    serde_json::from_str(text).map_err(|_| unpaired(line))?;
                let items = items.iter().map(|item| self.node(item, depth + 1));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                check_depth(depth + 1, line)?;
                let members = Deserializer::from_str(text).deserialize_map(Members);
                let mut entries = Vec::new();
                for (key, value) in members.map_err(|_| unpaired(line))? {
                    let line = self.advance_to(key);
                    let (key, node) = (string(key, line)?.into(), self.node(value, depth + 1)?);
                    entries.push(Entry { key, line, node });
                }
                unique_keys(&entries)?;
                Value::Map(entries.into())
            }
            Some(b'"') => Value::Scalar(string(raw, line)?.into(), Style::Quoted),
            Some(b'n') => Value::Nothing,
            _ => Value::Scalar(text.into(), Style::Plain),
        };
        Ok(Node { line, value })
    }
}

/// Reads an object as a list of keys and values, because a map would hide a duplicate key.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
