//! Looks a field selector's path up in the table of the built-in kinds.

use super::{
    kind::Kind,
    schema::{Empty, Field, Message, Shape, Type},
};

/// The value that counts where an object has none at this path, or `None` if no object of the kind
/// can have a string, a number or a boolean there.
///
/// Of a kind that the table lacks, such as a custom resource, only the metadata is known.
pub(crate) fn value_if_unset(api_version: &str, kind: &str, keys: &[&str]) -> Option<&'static str> {
    match (Kind::find(api_version, kind), keys) {
        (_, ["apiVersion" | "kind"]) => Some(""),
        (Some(known), _) => in_message(known.message, keys),
        (None, ["metadata", ..]) => in_message(Kind::METADATA.message, keys),
        (None, _) => Some(""),
    }
}

fn in_message(message: &Message, keys: &[&str]) -> Option<&'static str> {
    let (key, rest) = keys.split_first()?;
    message.fields.iter().find_map(|field| match field.element {
        Type::Inline(inner) => in_message(inner, keys),
        _ if field.key.trim_matches(['"', ':']) == *key => in_field(field, rest),
        _ => None,
    })
}

fn in_field(field: &Field, keys: &[&str]) -> Option<&'static str> {
    let is_index = |key: &str| key.parse::<usize>().is_ok();
    let rest = match (field.shape, keys) {
        (Shape::One, rest) | (Shape::Map, [_, rest @ ..]) => rest,
        (Shape::List, [index, rest @ ..]) if is_index(index) => rest,
        _ => return None,
    };
    let omits_zero = field.shape == Shape::One && field.empty == Empty::Omitted;
    match (field.element, rest) {
        (Type::Claim(_), ["apiVersion" | "kind"]) => Some(""),
        (Type::Object(inner) | Type::Inline(inner) | Type::Claim(inner), _) => {
            in_message(inner, rest)
        }
        (Type::Texts, _) => matches!(rest, [index] if is_index(index)).then_some(""),
        (
            Type::Json
            | Type::FieldSet
            | Type::SchemaOrSchemas(_)
            | Type::SchemaOrBool(_)
            | Type::SchemaOrTexts(_),
            _,
        ) => Some(""),
        (_, [_, ..]) => None,
        (Type::Bool, []) if omits_zero => Some("false"),
        (Type::Int, []) if omits_zero => Some("0"),
        (_, []) => Some(""),
    }
}
