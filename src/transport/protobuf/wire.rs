//! Protobuf's own encoding: numbered fields, of which Kubernetes uses three sorts.

use super::Unfit;

/// The value of one field.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Varint(u64),
    Fixed(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline]
    pub(super) fn is_zero(self) -> bool {
        matches!(self, Self::Varint(0) | Self::Fixed(0) | Self::Bytes([]))
    }

    /// A negative `int32` is sent as an `int64` is.
    #[inline]
    pub(super) fn int(self) -> Result<i64, Unfit> {
        match self {
            Self::Varint(number) => Ok(number.cast_signed()),
            _ => Err(Unfit::Malformed),
        }
    }

    #[inline]
    pub(super) fn bytes(self) -> Result<&'a [u8], Unfit> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Unfit::Malformed),
        }
    }
}

/// Takes a varint off the front.
#[inline(always)]
pub(super) fn varint(rest: &mut &[u8]) -> Result<u64, Unfit> {
    let (number, tail) = match *rest {
        [low @ ..0x80, tail @ ..] => (u64::from(*low), tail),
        [low, high @ ..0x80, tail @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, tail),
        long => long_varint(long).ok_or(Unfit::Malformed)?,
    };
    *rest = tail;
    Ok(number)
}

fn long_varint(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let last = bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    let (own, tail) = bytes.split_at(last + 1);
    let add = |number: u64, byte: &u8| number << 7 | u64::from(byte & 0x7f);
    Some((own.iter().rev().fold(0, add), tail))
}

/// Takes a field off the front.
#[inline(always)]
pub(super) fn field<'a>(rest: &mut &'a [u8]) -> Result<(u32, Value<'a>), Unfit> {
    let tag = u32::try_from(varint(rest)?).or(Err(Unfit::Malformed))?;
    let value = match tag & 7 {
        2 => {
            let len = usize::try_from(varint(rest)?).or(Err(Unfit::Malformed))?;
            Value::Bytes(rest.split_off(..len).ok_or(Unfit::Malformed)?)
        }
        0 => Value::Varint(varint(rest)?),
        1 => {
            let (bytes, tail) = rest.split_first_chunk().ok_or(Unfit::Malformed)?;
            *rest = tail;
            Value::Fixed(u64::from_le_bytes(*bytes))
        }
        _ => return Err(Unfit::Malformed),
    };
    Ok((tag >> 3, value))
}

/// The fields 1 to `N` of a small message that has no list. Any other field is an error.
#[inline(always)]
pub(super) fn fields<const N: usize>(mut rest: &[u8]) -> Result<[Option<Value<'_>>; N], Unfit> {
    let mut values = [None; N];
    for (wanted, slot) in (1..).zip(&mut values) {
        if rest.first().is_some_and(|tag| tag >> 3 == wanted) {
            *slot = Some(field(&mut rest)?.1);
        }
    }
    match rest {
        [] => Ok(values),
        _ => Err(Unfit::UnknownField(field(&mut rest)?.0)),
    }
}

/// A string or a message that is empty if it is not sent.
#[inline]
pub(super) fn bytes_or_empty(value: Option<Value<'_>>) -> Result<&[u8], Unfit> {
    value.map_or(Ok(&[]), Value::bytes)
}

/// A number that is 0 if it is not sent.
#[inline]
pub(super) fn int_or_zero(value: Option<Value<'_>>) -> Result<i64, Unfit> {
    value.map_or(Ok(0), Value::int)
}

/// Takes the start of a string or a message off the front, with as much of it as there is.
pub(super) fn cut_field<'a>(rest: &mut &'a [u8], number: u64) -> Result<&'a [u8], Unfit> {
    if varint(rest)? != number << 3 | 2 {
        return Err(Unfit::Malformed);
    }
    let len = usize::try_from(varint(rest)?).unwrap_or(usize::MAX);
    rest.split_off(..len.min(rest.len()))
        .ok_or(Unfit::Malformed)
}
