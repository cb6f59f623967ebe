//! Writes strings and embedded JSON as Go's `encoding/json` does.

use serde::de::IgnoredAny;
use wide::u8x16;

use super::Unfit;
use crate::syntax::json::Scanner;

const LANES: usize = 16;

/// All ones in each lane that has `<`, `>` or `&`, a byte that is not ASCII, or one below `least`.
#[inline(always)]
fn unusual(bytes: u8x16, least: u8) -> u8x16 {
    let splat = u8x16::splat;
    // Only the top bit of a lane counts, and a byte that is not ASCII has that already.
    bytes
        | bytes.min(splat(least - 1)).simd_eq(bytes)
        | (bytes | splat(b'<' ^ b'>')).simd_eq(splat(b'>'))
        | bytes.simd_eq(splat(b'&'))
}

/// A bit for each byte that cannot be copied into a string without a closer look.
#[inline(always)]
fn to_escape(bytes: [u8; LANES]) -> u32 {
    let bytes = u8x16::from(bytes);
    let quoting = bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'));
    (unusual(bytes, b' ') | quoting).to_bitmask()
}

/// Whether a text of at most [`LANES`] bytes can be copied. Its two ends are read, which overlap.
#[inline(always)]
fn is_short_and_plain(text: &[u8]) -> bool {
    let mut lanes = [b'a'; LANES];
    if text.len() > LANES {
        return false;
    } else if let (Some(first), Some(last)) = (text.first_chunk::<8>(), text.last_chunk::<8>()) {
        let both =
            u128::from(u64::from_le_bytes(*first)) << 64 | u128::from(u64::from_le_bytes(*last));
        lanes = both.to_le_bytes();
    } else if let (Some(first), Some(last)) = (text.first_chunk::<4>(), text.last_chunk::<4>()) {
        let both =
            u64::from(u32::from_le_bytes(*first)) << 32 | u64::from(u32::from_le_bytes(*last));
        lanes = (u128::from(both) << 64 | u128::from(both)).to_le_bytes();
    } else if let (Some(&first), Some(&last)) = (text.first(), text.last()) {
        let all = u32::from_le_bytes([first, text[text.len() / 2], last, last]);
        lanes = (u128::from(all) * 0x1_0000_0001_0000_0001_0000_0001).to_le_bytes();
    }
    to_escape(lanes) == 0
}

/// Writes a string with its quotes.
#[inline]
pub(super) fn string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    if is_short_and_plain(text) {
        out.extend_from_slice(text);
    } else {
        escaped(out, text);
    }
    out.push(b'"');
}

fn escaped(out: &mut Vec<u8>, text: &[u8]) {
    let mut rest = text;
    // A copy of a fixed size is a single move, so it is cheaper to copy too much and take some back.
    while let Some(lanes) = rest.first_chunk::<LANES>() {
        out.extend_from_slice(lanes);
        rest = match to_escape(*lanes) {
            0 => &rest[LANES..],
            found => {
                let plain = found.trailing_zeros() as usize;
                out.truncate(out.len() - LANES + plain);
                character(out, &rest[plain..])
            }
        };
    }
    if let Some(last) = text.last_chunk::<LANES>()
        && to_escape(*last) >> (LANES - rest.len()) == 0
    {
        return out.extend_from_slice(rest);
    }
    while !rest.is_empty() {
        rest = character(out, rest);
    }
}

/// Writes the first character of a string's text, and returns what follows it.
#[inline]
fn character<'a>(out: &mut Vec<u8>, text: &'a [u8]) -> &'a [u8] {
    let Some((&byte, rest)) = text.split_first() else {
        return text;
    };
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        b'\r' => out.extend_from_slice(b"\\r"),
        b'\t' => out.extend_from_slice(b"\\t"),
        0x08 => out.extend_from_slice(b"\\b"),
        0x0c => out.extend_from_slice(b"\\f"),
        ..b' ' | b'<' | b'>' | b'&' => code_point(out, byte.into()),
        b' '..0x80 => out.push(byte),
        0x80.. => {
            let len = (byte.leading_ones() as usize).min(text.len());
            match str::from_utf8(&text[..len]) {
                Ok("\u{2028}") => code_point(out, 0x2028),
                Ok("\u{2029}") => code_point(out, 0x2029),
                Ok(valid) => out.extend_from_slice(valid.as_bytes()),
                Err(_) => {
                    code_point(out, 0xfffd);
                    return rest;
                }
            }
            return &text[len..];
        }
    }
    rest
}

fn code_point(out: &mut Vec<u8>, point: u16) {
    let digit = |shift: u16| b"0123456789abcdef"[usize::from(point >> shift & 0xf)];
    out.extend_from_slice(&[b'\\', b'u', digit(12), digit(8), digit(4), digit(0)]);
}

/// Writes a set of managed fields. These are a large part of most objects, and a server has parsed
/// them before it stores them. So the usual one is only checked to end where its brackets do, which
/// keeps it from passing for another part of the object.
pub(super) fn field_set(out: &mut Vec<u8>, text: &[u8]) -> Result<(), Unfit> {
    let Some(last) = text.last_chunk::<LANES>().filter(|_| text[0] == b'{') else {
        return json(out, text);
    };
    let look = |lanes: &[u8; LANES]| unusual(u8x16::from(*lanes), b' ' + 1);
    let all = text.as_chunks().0.iter();
    let found = all.fold(look(last), |found, lanes| found | look(lanes));
    if found.to_bitmask() != 0 || Scanner::default().feed(text) != Some(text.len()) {
        return json(out, text);
    }
    out.extend_from_slice(text);
    Ok(())
}

/// Writes embedded JSON as it is, but without white space and with Go's escapes for HTML.
pub(super) fn json(out: &mut Vec<u8>, mut text: &[u8]) -> Result<(), Unfit> {
    if text.is_empty() {
        text = b"null";
    }
    serde_json::from_slice::<IgnoredAny>(text).or(Err(Unfit::Malformed))?;
    let mut in_string = false;
    while let [byte, rest @ ..] = text {
        text = match (byte, rest) {
            (b'\\', [escaped, rest @ ..]) => {
                out.extend_from_slice(&[b'\\', *escaped]);
                rest
            }
            (b'<' | b'>' | b'&', _) | (0xe2, [0x80, 0xa8 | 0xa9, ..]) => character(out, text),
            (b' ' | b'\t' | b'\r' | b'\n', _) if !in_string => rest,
            _ => {
                in_string ^= *byte == b'"';
                out.push(*byte);
                rest
            }
        };
    }
    Ok(())
}
