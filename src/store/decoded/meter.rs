//! Estimates the heap that a value takes, while it is decoded.
//!
//! The size of the JSON says little: a Pod decodes to seven times that, a large ConfigMap to about
//! the same, and a slim type to a sliver. So this sits between serde_json and the type, and adds up
//! the strings, vectors and maps that the type asks for. It assumes `String`, `Vec` and `BTreeMap`.
//!
//! For a value that is to stay, it also tells each vector its length beforehand. A vector that
//! grows by doubling would leave an eighth of a Pod unused.

use std::{cell::Cell, fmt, sync::Arc};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use crate::syntax::json::{self, Misfit};

pub(crate) fn decode<K: DeserializeOwned>(
    json: &[u8],
    is_to_stay: bool,
) -> Result<(Arc<K>, usize), Misfit> {
    let meter = Meter {
        bytes: Cell::new(0),
        json: if is_to_stay { json } else { &[] },
        string_end: Cell::new(0),
    };
    let mut inner = serde_json::Deserializer::from_str(Misfit::utf8(json)?);
    match K::deserialize(Metered {
        inner: &mut inner,
        meter: &meter,
    }) {
        Ok(value) => Ok((Arc::new(value), meter.bytes.get())),
        Err(error) => Err(Misfit::new(json, &error)),
    }
}

struct Meter<'a> {
    bytes: Cell<usize>,
    /// The text that is being decoded, in which arrays are measured. It is empty if their lengths
    /// are not worth counting.
    json: &'a [u8],
    /// The address at which the last key or string ended. serde_json does not say where it is in
    /// the text, but the strings that it lends out do.
    string_end: Cell<usize>,
}

impl<'a> Meter<'a> {
    /// The text from the start of the array that is about to be visited, if that array follows a
    /// key.
    fn array(&self) -> Option<&'a [u8]> {
        let start = self.json.as_ptr().addr();
        let rest = self
            .json
            .get(self.string_end.take().checked_sub(start)?..)?;
        rest.strip_prefix(b"\":")
            .filter(|rest| rest.starts_with(b"["))
    }
}

/// Wraps any of serde's helpers, such as a deserializer or a seed, and carries the meter along.
struct Metered<'a, T> {
    inner: T,
    meter: &'a Meter<'a>,
}

/// A visitor. `HEAP` is `false` for structs and tuples, whose fields lie in the value itself, and
/// for the names of fields.
struct Visiting<'a, V, const HEAP: bool>(Metered<'a, V>);

/// The elements of a sequence or the pairs of a map.
struct Items<'a, A, const HEAP: bool> {
    access: Metered<'a, A>,
    count: usize,
    array: Option<&'a [u8]>,
    /// The type has asked for the length and was told it, so its vector has no spare room.
    is_exact: Cell<bool>,
}

impl<'a, A, const HEAP: bool> Items<'a, A, HEAP> {
    #[inline]
    fn new(access: Metered<'a, A>, array: Option<&'a [u8]>) -> Self {
        Self {
            access,
            count: 0,
            array,
            is_exact: Cell::new(false),
        }
    }
}

impl<'a, T> Metered<'a, T> {
    #[inline]
    fn wrap<U>(&self, inner: U) -> Metered<'a, U> {
        Metered {
            inner,
            meter: self.meter,
        }
    }

    #[inline]
    fn add(&self, bytes: usize) {
        self.meter.bytes.set(self.meter.bytes.get() + bytes);
    }
}

macro_rules! metered {
    ($heap:literal: $($method:ident($($arg:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            let visitor = Visiting::<V, $heap>(self.wrap(visitor));
            self.inner.$method($($arg,)* visitor)
        }
    )*};
}

macro_rules! unmetered {
    ($($method:ident($($arg:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.inner.$method($($arg,)* visitor)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Metered<'_, D> {
    type Error = D::Error;

    metered! { true:
        deserialize_any() deserialize_str() deserialize_string() deserialize_bytes()
        deserialize_byte_buf() deserialize_option() deserialize_seq() deserialize_map()
        deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: Names)
    }
    metered! { false:
        deserialize_struct(name: &'static str, fields: Names) deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize) deserialize_identifier()
    }
    unmetered! {
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_unit() deserialize_unit_struct(name: &'static str)
        deserialize_ignored_any()
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?) $(takes $bytes:expr)?;)*) => {$(
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            $(self.0.add(if HEAP { $bytes } else { 0 });)?
            self.0.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>, const HEAP: bool> Visitor<'de> for Visiting<'_, V, HEAP> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.inner.expecting(f)
    }

    visit! {
        visit_none(); visit_unit(); visit_bool(value: bool); visit_f64(value: f64);
        visit_i64(value: i64); visit_i128(value: i128); visit_u64(value: u64); visit_u128(value: u128);
        visit_str(value: &str) takes value.len();
        visit_string(value: String) takes value.len();
        visit_bytes(value: &[u8]) takes value.len();
        visit_borrowed_bytes(value: &'de [u8]) takes value.len();
    }

    #[inline]
    fn visit_borrowed_str<E: Error>(self, value: &'de str) -> Result<V::Value, E> {
        self.0.add(if HEAP { value.len() } else { 0 });
        let end = value.as_ptr().addr() + value.len();
        self.0.meter.string_end.set(end);
        self.0.inner.visit_borrowed_str(value)
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        let inner = self.0.wrap(inner);
        self.0.inner.visit_some(inner)
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        let inner = self.0.wrap(inner);
        self.0.inner.visit_newtype_struct(inner)
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let items = Items::<A, HEAP>::new(self.0.wrap(access), self.0.meter.array());
        self.0.inner.visit_seq(items)
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let items = Items::<A, HEAP>::new(self.0.wrap(access), None);
        self.0.inner.visit_map(items)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let access = self.0.wrap(access);
        self.0.inner.visit_enum(access)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Metered<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        let inner = self.wrap(inner);
        self.inner.deserialize(inner)
    }
}

impl<'de, A: SeqAccess<'de>, const HEAP: bool> SeqAccess<'de> for Items<'_, A, HEAP> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let seed = self.access.wrap(seed);
        let element = self.access.inner.next_element_seed(seed);
        match element {
            Ok(Some(_)) => self.count += 1,
            _ if HEAP && self.count > 0 => {
                // A vector grows by doubling, from four elements unless they are large.
                let least = if size_of::<S::Value>() > 1024 { 1 } else { 4 };
                let capacity = match self.is_exact.get() {
                    true => self.count,
                    false => self.count.next_power_of_two().max(least),
                };
                self.access.add(capacity * size_of::<S::Value>());
            }
            _ => {}
        }
        element
    }

    fn size_hint(&self) -> Option<usize> {
        let length = json::children(self.array?).count();
        self.is_exact.set(true);
        length.checked_sub(self.count)
    }
}

impl<'de, A: MapAccess<'de>, const HEAP: bool> MapAccess<'de> for Items<'_, A, HEAP> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let seed = self.access.wrap(seed);
        self.access.inner.next_key_seed(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        if HEAP {
            // A B-tree node has 11 places. Keys that come in order split it after every 7 more,
            // and the first split also makes a root.
            let nodes = match self.count {
                0 => 1,
                11 => 2,
                count => usize::from(count > 11 && count % 7 == 4),
            };
            self.access
                .add(nodes * (16 + 11 * (size_of::<String>() + size_of::<S::Value>())));
            self.count += 1;
        }
        let seed = self.access.wrap(seed);
        self.access.inner.next_value_seed(seed)
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Metered<'a, A> {
    type Error = A::Error;
    type Variant = Metered<'a, A::Variant>;

    fn variant_seed<S>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let (variant, inner) = self.inner.variant_seed(seed)?;
        Ok((
            variant,
            Metered {
                inner,
                meter: self.meter,
            },
        ))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.wrap(seed);
        self.inner.newtype_variant_seed(seed)
    }

    metered! { false: tuple_variant(len: usize) struct_variant(fields: Names) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::decode;

    #[test]
    fn the_decoded_size_follows_the_type() {
        #[derive(serde::Deserialize)]
        struct Slim {
            name: String,
        }
        let json =
            json!({"name": "abc", "list": [1, 2, 3, 4, 5], "text": "x".repeat(1000)}).to_string();
        let (slim, bytes) = decode::<Slim>(json.as_bytes(), true).unwrap();
        assert_eq!((&*slim.name, bytes), ("abc", 3));
        let (value, bytes) = decode::<Value>(json.as_bytes(), true).unwrap();
        let (strings, vector) = (
            12 + 3 + 1000,
            value["list"].as_array().unwrap().capacity() * size_of::<Value>(),
        );
        let node = 16 + 11 * (size_of::<String>() + size_of::<Value>());
        assert_eq!(bytes, strings + vector + node);
    }

    #[test]
    fn vectors_that_are_to_stay_have_no_spare_room() {
        #[derive(serde::Deserialize)]
        struct Node {
            #[serde(default)]
            children: Vec<Node>,
        }
        let json = br#"{"skipped":[1,2,3],"children":[{"x":"]","children":[{},{},{},{},{}]}]}"#;
        for (is_to_stay, capacities) in [(true, (1, 5)), (false, (4, 8))] {
            let (node, bytes) = decode::<Node>(json, is_to_stay).unwrap();
            let inner = &node.children[0].children;
            assert_eq!((node.children.capacity(), inner.capacity()), capacities);
            assert_eq!(bytes, (capacities.0 + capacities.1) * size_of::<Node>());
        }
    }
}
