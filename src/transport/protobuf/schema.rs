//! What the table says about a message and its fields.

/// Bounds both how many fields a message has and their numbers. A table that broke this would not
/// compile.
pub(super) const MAX_FIELDS: usize = 64;

/// A Go struct.
pub(super) struct Message {
    /// The fields in the order in which JSON has them, which is not that of their numbers.
    pub(super) fields: &'static [Field],
    /// For each number, its place in `fields`, or one past any end.
    places: [u8; MAX_FIELDS],
    /// A bit for each place whose field needs a look even if it is not sent.
    pub(super) unsent_matters: u64,
    /// A bit for each place whose field is left out if it is zero.
    pub(super) zero_is_omitted: u64,
}

pub(super) struct Field {
    pub(super) number: u8,
    /// The field's JSON key, with its quotes and its colon.
    pub(super) key: &'static str,
    pub(super) shape: Shape,
    pub(super) element: Type,
    pub(super) empty: Empty,
    /// The minor version of Kubernetes since which `empty` holds, or 0 if it does for all.
    pub(super) since: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    One,
    List,
    /// A map whose keys are strings.
    Map,
}

#[derive(Clone, Copy)]
pub(super) enum Type {
    Bool,
    Int,
    Double,
    Text,
    Base64,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// A list of strings in a message of its own, as the values of a map need.
    Texts,
    /// The `fieldsV1` of `managedFields`: JSON that the server itself has written.
    FieldSet,
    /// Bytes that a user says are JSON.
    Json,
    Object(&'static Message),
    /// An embedded struct, whose members are those of the object around it.
    Inline(&'static Message),
    /// A StatefulSet's claim template, which has an `apiVersion` and a `kind` in JSON alone.
    Claim(&'static Message),
    /// The unions in a CustomResourceDefinition, each with the message of a schema.
    SchemaOrSchemas(&'static Message),
    SchemaOrBool(&'static Message),
    SchemaOrTexts(&'static Message),
}

/// What the JSON has for a field without a value.
///
/// Go sends every field but a nil pointer and an empty list or map. So any other that is not sent is
/// one that the server is too old to have, and its JSON lacks it too.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Empty {
    /// A zero is written, and a field that is not sent is not.
    AsSent,
    /// A zero is left out, like a field that is not sent.
    Omitted,
    /// A zero is written, and a field that is not sent is `null`.
    Null,
    /// A zero is left out since this minor version of Kubernetes, and `null` before it.
    NullBefore(u8),
}

impl Message {
    pub(super) const fn new(fields: &'static [Field]) -> Self {
        let mut message = Self {
            fields,
            places: [u8::MAX; MAX_FIELDS],
            unsent_matters: 0,
            zero_is_omitted: 0,
        };
        let mut place = 0;
        while place < fields.len() {
            let field = &fields[place];
            message.places[field.number as usize] = place as u8;
            if field.since > 0 || matches!(field.empty, Empty::Null) {
                message.unsent_matters |= 1 << place;
            } else if matches!(field.empty, Empty::Omitted) {
                message.zero_is_omitted |= 1 << place;
            }
            place += 1;
        }
        message
    }

    #[inline]
    pub(super) fn place(&self, number: u32) -> Option<usize> {
        let place = usize::from(*self.places.get(number as usize)?);
        (place < MAX_FIELDS).then_some(place)
    }
}

/// Makes a static of each message in the table.
macro_rules! messages {
    ($($name:ident {
        $($number:literal $key:literal $shape:ident $element:expr, $empty:expr $(, since $since:literal)?;)*
    })*) => {$(
        pub(super) static $name: Message = Message::new(&[$(Field {
            number: $number,
            key: concat!('"', $key, "\":"),
            shape: $shape,
            element: $element,
            empty: $empty,
            since: 0 $(+ $since)?,
        }),*]);
    )*};
}

pub(super) use messages;
