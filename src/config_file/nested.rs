//! Reads a config that is part of another document, which some other parser reads through serde.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use super::{
    node::{Entry, Node, Style, Value, check_depth, unique_keys},
    schema,
};
use crate::{
    config::Config,
    error::{ConfigError, Mistake, Problem},
};

/// Reads the same keys as the config file has, so that a `Config` can be a field of your own config.
///
/// A name or a label value that looks like a number or a boolean is refused unless it is quoted.
/// The outer parser would already have turned `1.10` into `1.1`, and perhaps `no` into `false`.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        schema::read(&AtDepth(0).deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Reads a config that is held as JSON, such as a field of a custom resource. It accepts the same as
/// [`Deserialize`] does, but fails with a [`ConfigError`], whose mistakes you can match on.
impl TryFrom<&serde_json::Value> for Config {
    type Error = ConfigError;

    fn try_from(value: &serde_json::Value) -> Result<Self, ConfigError> {
        // A JSON value cannot have duplicate keys, so building nodes fails only if it is too deep.
        let too_deep =
            |error: serde_json::Error| Mistake::new("", Problem::TooLarge(error.to_string()));
        schema::read(&AtDepth(0).deserialize(value).map_err(too_deep)?)
    }
}

/// Builds the node of a value that is inside this many lists and maps.
#[derive(Clone, Copy)]
struct AtDepth(usize);

impl AtDepth {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        check_depth(self.0 + 1, None).map_err(E::custom)?;
        Ok(Self(self.0 + 1))
    }
}

impl<'de> DeserializeSeed<'de> for AtDepth {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        Ok(Node {
            line: None,
            value: deserializer.deserialize_any(self)?,
        })
    }
}

fn converted<E>(value: impl ToString) -> Result<Value, E> {
    Ok(Value::Scalar(value.to_string().into(), Style::Converted))
}

impl<'de> Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a part of a cache config")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nothing)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Nothing)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        converted(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        converted(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        converted(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        converted(value)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Scalar(text.into(), Style::Quoted))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let (inside, mut nodes) = (self.deeper()?, Vec::new());
        while let Some(node) = list.next_element_seed(inside)? {
            nodes.push(node);
        }
        Ok(Value::List(nodes.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (inside, mut entries) = (self.deeper()?, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            entries.push(Entry {
                key: key.into(),
                line: None,
                node: map.next_value_seed(inside)?,
            });
        }
        unique_keys(&entries).map_err(A::Error::custom)?;
        Ok(Value::Map(entries.into()))
    }
}
