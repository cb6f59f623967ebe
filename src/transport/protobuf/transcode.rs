//! Writes one object as JSON, straight from its protobuf into one buffer.
//!
//! Every member and element is written with a comma after it, and a closing bracket takes the place
//! of the last one.

use super::{
    Unfit,
    kind::Kind,
    scalars,
    schema::{Empty, Field, MAX_FIELDS, Message, Shape, Type},
    text,
    wire::{self, Value, bytes_or_empty, int_or_zero},
};
use crate::transport::Raw;

/// The most messages that may lie inside each other. Only the few types that contain themselves,
/// such as the schema of a CustomResourceDefinition, can have more than about 15.
pub(super) const MAX_DEPTH: usize = 100;

/// The protobuf of one object, without the envelope that names its kind.
#[derive(Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub(super) bytes: &'a [u8],
    /// The object is far over the size limit, and only its start was kept.
    pub(super) is_cut: bool,
}

/// What the JSON of an object depends on, apart from the object.
#[derive(Clone, Copy)]
pub(super) struct Transcoder {
    pub(super) kind: Kind,
    /// The most bytes of JSON. Of a longer object the start is kept, as if it had come as JSON.
    pub(super) limit: usize,
    /// The server's minor version.
    pub(super) release: Option<u8>,
}

impl Transcoder {
    /// An item of a list, which does not name its kind.
    pub(super) fn item(&self, object: Encoded<'_>) -> Result<Raw, Unfit> {
        self.write(object, &[])
    }

    /// An object that stands alone, as in a watch event.
    pub(super) fn object(&self, object: Encoded<'_>) -> Result<Raw, Unfit> {
        let (kind, version) = (self.kind.name, self.kind.api_version);
        self.write(
            object,
            &[r#""kind":""#, kind, r#"","apiVersion":""#, version, r#"","#],
        )
    }

    fn write(&self, object: Encoded<'_>, start: &[&str]) -> Result<Raw, Unfit> {
        let len = object.bytes.len();
        let mut writer = Writer {
            out: Vec::with_capacity((len + len / 2).min(self.limit) + 256),
            limit: self.limit,
            release: self.release,
            depth: 0,
        };
        writer.out.push(b'{');
        for part in start {
            writer.out.extend_from_slice(part.as_bytes());
        }
        let written = if object.is_cut {
            // The metadata is still read, so that the error can say which object is too large.
            let (1, Value::Bytes(metadata)) =
                wire::field(&mut { object.bytes }).or(Err(Unfit::TooLarge))?
            else {
                return Err(Unfit::Malformed);
            };
            writer.out.extend_from_slice(br#""metadata":"#);
            writer.object(&super::table::META_V1_OBJECT_META, metadata, b"{")
        } else {
            writer.object(self.kind.message, object.bytes, b"")
        };
        let mut json = writer.out;
        let truncated = object.is_cut || json.len() > self.limit;
        if written != Err(Unfit::TooLarge) {
            written?;
        }
        json.truncate(self.limit);
        let json = json.into();
        Ok(Raw { json, truncated })
    }
}

struct Writer {
    out: Vec<u8>,
    limit: usize,
    release: Option<u8>,
    depth: usize,
}

impl Writer {
    #[inline]
    fn object(&mut self, message: &Message, bytes: &[u8], start: &[u8]) -> Result<(), Unfit> {
        self.out.extend_from_slice(start);
        self.members(message, bytes)?;
        self.close(b'}');
        Ok(())
    }

    #[inline]
    fn close(&mut self, bracket: u8) {
        match self.out.last_mut() {
            Some(last @ b',') => *last = bracket,
            _ => self.out.push(bracket),
        }
    }

    /// Finds the fields in one pass, which drops the many that are empty, and then writes them in the
    /// order of the JSON.
    fn members(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Unfit> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Unfit::TooDeep);
        }
        let (mut starts, mut sent) = ([0u32; MAX_FIELDS], 0u64);
        let (mut rest, mut previous) = (bytes, 0);
        while !rest.is_empty() {
            // The offset fits in 32 bits, since no frame of 4 GiB is kept.
            let start = (bytes.len() - rest.len()) as u32;
            let (number, value) = wire::field(&mut rest)?;
            let place = message.place(number).ok_or(Unfit::UnknownField(number))?;
            if number > previous {
                let is_omitted = value.is_zero() && message.zero_is_omitted >> place & 1 == 1;
                sent |= u64::from(!is_omitted) << place;
                (starts[place], previous) = (start, number);
            } else if number < previous || message.fields[place].shape == Shape::One {
                // Protobuf allows any order, but Go sends fields by number, and a list in one piece.
                return Err(Unfit::Malformed);
            }
        }
        let mut places = sent | message.unsent_matters;
        while places != 0 {
            let place = places.trailing_zeros() as usize;
            places &= places - 1;
            match sent >> place & 1 {
                1 => self.member(&message.fields[place], &bytes[starts[place] as usize..])?,
                _ => self.unsent(&message.fields[place])?,
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn release(&self) -> Result<u8, Unfit> {
        self.release.ok_or(Unfit::ReleaseUnknown)
    }

    /// Fails if the server may write the field in another way when it is empty.
    fn check_release(&self, field: &Field) -> Result<(), Unfit> {
        if field.since > 0 && self.release()? < field.since {
            return Err(Unfit::ReleaseTooOld);
        }
        Ok(())
    }

    fn unsent(&mut self, field: &Field) -> Result<(), Unfit> {
        self.check_release(field)?;
        if field.empty == Empty::Null {
            self.out.extend_from_slice(field.key.as_bytes());
            self.out.extend_from_slice(b"null,");
        }
        Ok(())
    }

    /// Writes one member of an object. `rest` starts at its field.
    #[inline(always)]
    fn member(&mut self, field: &Field, mut rest: &[u8]) -> Result<(), Unfit> {
        let (number, value) = wire::field(&mut rest)?;
        if value.is_zero() {
            self.check_release(field)?;
            match field.empty {
                Empty::NullBefore(release) if self.release()? >= release => return Ok(()),
                Empty::Omitted => return Ok(()),
                _ => {}
            }
        }
        if let Type::Inline(message) = field.element {
            return self.members(message, value.bytes()?);
        }
        self.out.extend_from_slice(field.key.as_bytes());
        match field.shape {
            Shape::One => self.value(field.element, value)?,
            shape => self.collection(shape, field.element, (number, value), rest)?,
        }
        self.comma()
    }

    /// Writes the comma after a value. This is also where the size limit is checked, since JSON can
    /// be many times as long as its protobuf.
    #[inline(always)]
    fn comma(&mut self) -> Result<(), Unfit> {
        if self.out.len() > self.limit {
            return Err(Unfit::TooLarge);
        }
        self.out.push(b',');
        Ok(())
    }

    /// Writes a first element, and those at the start of `rest` that have the same number.
    #[inline(never)]
    fn collection<'a>(
        &mut self,
        shape: Shape,
        element: Type,
        (number, mut value): (u32, Value<'a>),
        mut rest: &'a [u8],
    ) -> Result<(), Unfit> {
        let is_map = shape == Shape::Map;
        self.out.push(if is_map { b'{' } else { b'[' });
        loop {
            let mut content = Some(value);
            if is_map {
                let [key, entry] = wire::fields(value.bytes()?)?;
                text::string(&mut self.out, bytes_or_empty(key)?);
                self.out.push(b':');
                content = entry;
            }
            match content {
                Some(content) => self.value(element, content)?,
                // Go leaves out the value of an entry only if it is nil.
                None => self.out.extend_from_slice(b"null"),
            }
            self.comma()?;
            match (!rest.is_empty())
                .then(|| wire::field(&mut rest))
                .transpose()?
            {
                Some((next, element)) if next == number => value = element,
                _ => break,
            }
        }
        self.close(if is_map { b'}' } else { b']' });
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, element: Type, value: Value<'_>) -> Result<(), Unfit> {
        match element {
            Type::Text => text::string(&mut self.out, value.bytes()?),
            Type::Object(message) => self.object(message, value.bytes()?, b"{")?,
            Type::Int => scalars::int(&mut self.out, value.int()?),
            Type::Bool => scalars::bool(&mut self.out, value.int()?),
            _ => self.special(element, value)?,
        }
        Ok(())
    }

    /// The types for which Kubernetes has a JSON of its own.
    #[inline(never)]
    fn special(&mut self, element: Type, value: Value<'_>) -> Result<(), Unfit> {
        let out = &mut self.out;
        let bytes = match (element, value) {
            (Type::Double, Value::Fixed(bits)) => {
                return scalars::double(out, f64::from_bits(bits));
            }
            _ => value.bytes()?,
        };
        let content = || bytes_or_empty(wire::fields::<1>(bytes)?[0]);
        match element {
            Type::Base64 => scalars::base64(out, bytes)?,
            Type::Time => scalars::time(out, bytes, false)?,
            Type::MicroTime => scalars::time(out, bytes, true)?,
            Type::Quantity => text::string(out, content()?),
            Type::FieldSet => text::field_set(out, content()?)?,
            Type::Json => text::json(out, content()?)?,
            Type::IntOrString => {
                let [sort, int, string] = wire::fields(bytes)?;
                match int_or_zero(sort)? {
                    0 => scalars::int(out, int_or_zero(int)?),
                    1 => text::string(out, bytes_or_empty(string)?),
                    _ => return Err(Unfit::Malformed),
                }
            }
            Type::Texts => self.list(Type::Text, 1, bytes)?,
            Type::Claim(message) => {
                let start = br#"{"kind":"PersistentVolumeClaim","apiVersion":"v1","#;
                self.object(message, bytes, start)?;
            }
            Type::SchemaOrBool(message) => match wire::fields(bytes)? {
                [_, Some(schema)] => self.object(message, schema.bytes()?, b"{")?,
                [allows, None] => scalars::bool(out, int_or_zero(allows)?),
            },
            Type::SchemaOrSchemas(message) => {
                self.schema_or(Type::Object(message), message, bytes)?
            }
            Type::SchemaOrTexts(message) => self.schema_or(Type::Text, message, bytes)?,
            _ => return Err(Unfit::Malformed),
        }
        Ok(())
    }

    /// Writes a union of a schema in field 1 and a list in field 2. The list wins unless it is
    /// empty.
    fn schema_or(
        &mut self,
        element: Type,
        message: &Message,
        mut rest: &[u8],
    ) -> Result<(), Unfit> {
        let has_schema = rest.first().is_some_and(|tag| tag >> 3 == 1);
        let schema = has_schema.then(|| wire::field(&mut rest)).transpose()?;
        match (schema, rest) {
            (Some((_, schema)), []) => return self.object(message, schema.bytes()?, b"{"),
            (None, []) => self.out.extend_from_slice(b"null"),
            _ => self.list(element, 2, rest)?,
        }
        Ok(())
    }

    /// Writes what is nothing but the elements of one list.
    fn list(&mut self, element: Type, number: u32, mut rest: &[u8]) -> Result<(), Unfit> {
        self.out.push(b'[');
        while !rest.is_empty() {
            match wire::field(&mut rest)? {
                (own, value) if own == number => self.value(element, value)?,
                (other, _) => return Err(Unfit::UnknownField(other)),
            }
            self.comma()?;
        }
        self.close(b']');
        Ok(())
    }
}
