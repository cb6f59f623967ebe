//! From a file's bytes to its text.

use std::borrow::Cow;

use super::at;
use crate::plan::{Mistake, Problem};

/// Tells the encoding as YAML does: by a byte-order mark, or by the zeros in the first character.
pub(super) fn decode(bytes: &[u8], limit: usize) -> Result<Cow<'_, str>, Mistake> {
    if bytes.len() > limit {
        let problem = format!("the file is larger than {} MiB", limit >> 20);
        return Err(at(None, Problem::TooLarge(problem)));
    }
    let text = match bytes {
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, _, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, 0, 0, ..] | [_, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes),
        _ => str::from_utf8(bytes)
            .map(Cow::Borrowed)
            .map_err(|error| String::from_utf8_lossy(&bytes[..error.valid_up_to()]).into_owned()),
    };
    let fault = |before: &str, cause: &str| {
        at(
            Some(before.matches('\n').count() + 1),
            Problem::Syntax(cause.into()),
        )
    };
    let text = text.map_err(|before| {
        fault(
            &before,
            "the text is not valid Unicode: save the file as UTF-8",
        )
    })?;
    // The parser would take a zero for the end, and lose the rest.
    match text.split_once('\0') {
        Some((before, _)) => Err(fault(before, "the text has a zero byte")),
        None => Ok(text),
    }
}

/// An error is the text before the fault.
type Decoded = Result<Cow<'static, str>, String>;

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    collect(
        char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok),
        rest,
    )
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Decoded {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(chars: impl Iterator<Item = Option<char>>, left_over: &[u8]) -> Decoded {
    let mut text = String::new();
    for c in chars {
        let Some(c) = c else { return Err(text) };
        text.push(c);
    }
    if left_over.is_empty() {
        Ok(text.into())
    } else {
        Err(text)
    }
}
