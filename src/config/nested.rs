//! A config inside another document, through serde.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use super::{
    node::{Entry, Node, Style, Value, check_depth, unique_keys},
    schema,
};
use crate::plan::{Config, ConfigError, Mistake, Problem};

/// Takes the keys of the config file, so that it can be a field of a controller's own config.
///
/// The outer parser has turned `1.10` into `1.1` and perhaps `no` into `false` by then. So a name or
/// a label value that looks like a number or a boolean is refused unless it is quoted.
impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        schema::read(&AtDepth(0).deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// Like [`Deserialize`], with mistakes to match on: for a config in a custom resource.
impl TryFrom<&serde_json::Value> for Config {
    type Error = ConfigError;

    fn try_from(value: &serde_json::Value) -> Result<Self, ConfigError> {
        // A `Value` has no duplicate keys, which leaves only its depth to fail on.
        let too_deep =
            |error: serde_json::Error| Mistake::new("", Problem::TooLarge(error.to_string()));
        schema::read(&AtDepth(0).deserialize(value).map_err(too_deep)?)
    }
}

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
