//! Estimates the heap that a value takes, while it is decoded.
//!
//! The size of the JSON says little: a Pod decodes to seven times that, a large ConfigMap to about
//! the same, and a slim type to a sliver. So this sits between serde_json and the type, and adds up
//! the strings, vectors and maps that the type asks for. It assumes `String`, `Vec` and `BTreeMap`.

use std::{cell::Cell, fmt, sync::Arc};

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use crate::json::Misfit;

pub(crate) fn decode<K: DeserializeOwned>(json: &[u8]) -> Result<(Arc<K>, usize), Misfit> {
    let bytes = Cell::new(0);
    let mut inner = serde_json::Deserializer::from_str(Misfit::utf8(json)?);
    match K::deserialize(Metered {
        inner: &mut inner,
        bytes: &bytes,
    }) {
        Ok(value) => Ok((Arc::new(value), bytes.get())),
        Err(error) => Err(Misfit::new(json, &error)),
    }
}

/// Any of serde's roles, with the count to add to.
struct Metered<'a, T> {
    inner: T,
    bytes: &'a Cell<usize>,
}

/// A visitor. `HEAP` is `false` for structs and tuples, whose fields lie in the value itself.
struct Visiting<'a, V, const HEAP: bool>(Metered<'a, V>);

/// The elements of a sequence or the pairs of a map.
struct Items<'a, A, const HEAP: bool> {
    access: Metered<'a, A>,
    count: usize,
}

impl<'a, T> Metered<'a, T> {
    #[inline]
    fn wrap<U>(&self, inner: U) -> Metered<'a, U> {
        Metered {
            inner,
            bytes: self.bytes,
        }
    }

    #[inline]
    fn add(&self, bytes: usize) {
        self.bytes.set(self.bytes.get() + bytes);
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
        deserialize_tuple_struct(name: &'static str, len: usize)
    }
    unmetered! {
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_unit() deserialize_unit_struct(name: &'static str)
        deserialize_identifier() deserialize_ignored_any()
    }
}

macro_rules! visit {
    ($($method:ident($($value:ident: $type:ty)?) $(takes $bytes:expr)?;)*) => {$(
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            $(self.0.add($bytes);)?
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
        visit_borrowed_str(value: &'de str) takes value.len();
        visit_string(value: String) takes value.len();
        visit_bytes(value: &[u8]) takes value.len();
        visit_borrowed_bytes(value: &'de [u8]) takes value.len();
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
        let items = Items::<A, HEAP> {
            access: self.0.wrap(access),
            count: 0,
        };
        self.0.inner.visit_seq(items)
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let items = Items::<A, HEAP> {
            access: self.0.wrap(access),
            count: 0,
        };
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
                self.access
                    .add(self.count.next_power_of_two().max(least) * size_of::<S::Value>());
            }
            _ => {}
        }
        element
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
                bytes: self.bytes,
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
        let (slim, bytes) = decode::<Slim>(json.as_bytes()).unwrap();
        assert_eq!((&*slim.name, bytes), ("abc", 3));
        let (value, bytes) = decode::<Value>(json.as_bytes()).unwrap();
        let (strings, vector) = (
            12 + 3 + 1000,
            value["list"].as_array().unwrap().capacity() * size_of::<Value>(),
        );
        let node = 16 + 11 * (size_of::<String>() + size_of::<Value>());
        assert_eq!(bytes, strings + vector + node);
    }
}
