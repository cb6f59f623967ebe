//! Writes JSON as protobuf by the same table, for the in-process server and for tests.
//!
//! A member that the table lacks, or whose value does not fit its type, is sent as a field that no
//! release has. That is what a newer server's field looks like to the reader.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value};

use super::{
    frames::MAGIC,
    kind::Kind,
    schema::{Field, Message, Shape, Type},
    table::META_V1_LIST_META,
};

const UNKNOWN_FIELD: u64 = 1000;

/// Writes the responses for one kind.
#[derive(Clone, Copy)]
pub(crate) struct Encoder(Kind);

impl Encoder {
    pub(crate) const METADATA: Self = Self(Kind::METADATA);
    pub(crate) const STATUS: Self = Self(Kind::STATUS);

    /// `None` if the kind has no protobuf.
    pub(crate) fn of(api_version: &str, kind: &str) -> Option<Self> {
        Kind::find(api_version, kind).map(Self)
    }

    /// An object in its envelope.
    pub(crate) fn object(self, object: &Value) -> Vec<u8> {
        self.wrap("", &self.item(object))
    }

    /// An event of a watch, behind its length.
    pub(crate) fn event(self, name: &str, object: &Value) -> Vec<u8> {
        let event = [bytes(1, name), bytes(2, bytes(1, self.object(object)))].concat();
        [&(event.len() as u32).to_be_bytes(), &*event].concat()
    }

    /// A page of a list. An item that is not JSON goes in as it is.
    pub(crate) fn list(self, metadata: &Value, items: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut list = bytes(1, message(&META_V1_LIST_META, metadata).unwrap_or_default());
        for item in items {
            list.extend(match serde_json::from_slice(item.as_ref()) {
                Ok(object) => bytes(2, self.item(&object)),
                Err(_) => bytes(2, item),
            });
        }
        self.wrap("List", &list)
    }

    fn item(self, object: &Value) -> Vec<u8> {
        typed(self.0.message, object).unwrap_or_else(|| int(UNKNOWN_FIELD, 1))
    }

    fn wrap(self, suffix: &str, content: &[u8]) -> Vec<u8> {
        let names = [
            bytes(1, self.0.api_version),
            bytes(2, self.0.name.to_owned() + suffix),
        ];
        let fields = [
            bytes(1, names.concat()),
            bytes(2, content),
            bytes(3, ""),
            bytes(4, ""),
        ];
        [&MAGIC[..], &fields.concat()].concat()
    }
}

fn varints(numbers: &[u64]) -> Vec<u8> {
    let mut out = Vec::new();
    for mut number in numbers.iter().copied() {
        while number >= 0x80 {
            out.push(number as u8 | 0x80);
            number >>= 7;
        }
        out.push(number as u8);
    }
    out
}

pub(super) fn int(number: u64, value: i64) -> Vec<u8> {
    varints(&[number << 3, value.cast_unsigned()])
}

pub(super) fn bytes(number: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&*varints(&[number << 3 | 2, content.len() as u64]), content].concat()
}

/// A message whose `apiVersion` and `kind` protobuf does not carry.
fn typed(own: &Message, object: &Value) -> Option<Vec<u8>> {
    let mut members = object.as_object()?.clone();
    members.retain(|key, _| key != "apiVersion" && key != "kind");
    message(own, &members.into())
}

fn message(own: &Message, object: &Value) -> Option<Vec<u8>> {
    let mut members = object.as_object()?.clone();
    let mut out = take_fields(own, &mut members);
    if !members.values().all(Value::is_null) {
        out.extend(int(UNKNOWN_FIELD, 1));
    }
    Some(out)
}

/// Writes and removes the members that the message has a field for.
fn take_fields(own: &Message, members: &mut Map<String, Value>) -> Vec<u8> {
    let mut fields: Vec<_> = own.fields.iter().collect();
    fields.sort_by_key(|field| field.number);
    let mut out = Vec::new();
    for field in fields {
        let key = field.key.trim_matches(['"', ':']);
        if let Type::Inline(embedded) = field.element {
            out.extend(bytes(field.number.into(), take_fields(embedded, members)));
        } else if let Some(written) = members.get(key).and_then(|value| member(field, value)) {
            members.remove(key);
            out.extend(written);
        }
    }
    out
}

fn member(field: &Field, value: &Value) -> Option<Vec<u8>> {
    let number = field.number.into();
    match field.shape {
        Shape::One => one(number, field.element, value),
        Shape::List => list(number, field.element, value),
        Shape::Map => {
            let mut entries: Vec<_> = value.as_object()?.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entry = |(key, value)| {
                Some(bytes(
                    number,
                    [bytes(1, key), one(2, field.element, value)?].concat(),
                ))
            };
            Some(
                entries
                    .into_iter()
                    .map(entry)
                    .collect::<Option<Vec<_>>>()?
                    .concat(),
            )
        }
    }
}

fn list(number: u64, element: Type, value: &Value) -> Option<Vec<u8>> {
    let elements = value
        .as_array()?
        .iter()
        .map(|value| one(number, element, value));
    Some(elements.collect::<Option<Vec<_>>>()?.concat())
}

fn one(number: u64, element: Type, value: &Value) -> Option<Vec<u8>> {
    let content = match (element, value) {
        (Type::Bool, _) => return Some(int(number, value.as_bool()?.into())),
        (Type::Int, _) => return Some(int(number, value.as_i64()?)),
        (Type::Double, _) => {
            return Some(
                [
                    &*varints(&[number << 3 | 1]),
                    &value.as_f64()?.to_le_bytes(),
                ]
                .concat(),
            );
        }
        (Type::Text, _) => value.as_str()?.into(),
        (Type::Base64, _) => BASE64_STANDARD.decode(value.as_str()?).ok()?,
        (Type::Time | Type::MicroTime, Value::Null) => Vec::new(),
        (Type::Time | Type::MicroTime, _) => {
            let time: Timestamp = value.as_str()?.parse().ok()?;
            [
                int(1, time.as_second()),
                int(2, time.subsec_nanosecond().into()),
            ]
            .concat()
        }
        (Type::Quantity, _) => one(1, Type::Text, value)?,
        (Type::IntOrString, Value::String(text)) => [int(1, 1), bytes(3, text)].concat(),
        (Type::IntOrString, _) => one(2, Type::Int, value)?,
        (Type::Texts, _) => list(1, Type::Text, value)?,
        (Type::FieldSet | Type::Json, _) => bytes(1, value.to_string()),
        (Type::Object(own) | Type::Inline(own), _) => message(own, value)?,
        (Type::Claim(own), _) => typed(own, value)?,
        (Type::SchemaOrBool(_), Value::Bool(_)) => one(1, Type::Bool, value)?,
        (Type::SchemaOrBool(own), _) => one(2, Type::Object(own), value)?,
        (Type::SchemaOrSchemas(own), Value::Array(_)) => list(2, Type::Object(own), value)?,
        (Type::SchemaOrTexts(_), Value::Array(_)) => list(2, Type::Text, value)?,
        (Type::SchemaOrSchemas(own) | Type::SchemaOrTexts(own), _) => {
            one(1, Type::Object(own), value)?
        }
    };
    Some(bytes(number, content))
}
