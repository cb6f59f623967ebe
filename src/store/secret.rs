//! Takes a Secret apart for packing.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};

use crate::syntax::json;

/// Less data than this is not worth a frame of its own.
const LEAST_DATA: usize = 128;

/// Where the values of `data` are in a Secret's text.
fn values(secret: &[u8]) -> Option<Vec<Range<usize>>> {
    let data = json::children(secret)
        .map_while(Result::ok)
        .find(|member| member.key == b"\"data\"")?;
    let range = |value: json::Member<'_>| {
        let start = data.offset + value.offset;
        start..start + value.value.len()
    };
    json::children(data.value)
        .map(|value| value.ok().map(range))
        .collect()
}

/// Copies a Secret, with what `replace` writes in the place of each value of `data`.
fn rewrite(
    secret: &[u8],
    capacity: usize,
    mut replace: impl FnMut(&[u8], &mut Vec<u8>) -> Option<()>,
) -> Option<Vec<u8>> {
    let (mut text, mut copied) = (Vec::with_capacity(capacity), 0);
    for value in values(secret)? {
        text.extend_from_slice(&secret[copied..value.start]);
        copied = value.end;
        replace(&secret[value], &mut text)?;
    }
    text.extend_from_slice(&secret[copied..]);
    Some(text)
}

/// The Secret with each value replaced by its length, and the values decoded. Under base64 a
/// compressor cannot see that a value is text, or base64 once more, as a Helm release is.
///
/// `None` unless [`join`] would give back the very same text.
pub(super) fn split(secret: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut data = Vec::new();
    let rest = rewrite(secret, 1024, |value, text| {
        let start = data.len();
        // Decoding loses nothing, since the decoder accepts only the spelling that the encoder
        // writes.
        BASE64
            .decode_vec(value.strip_prefix(b"\"")?.strip_suffix(b"\"")?, &mut data)
            .ok()?;
        text.extend_from_slice((data.len() - start).to_string().as_bytes());
        Some(())
    })?;
    (data.len() >= LEAST_DATA).then_some((rest, data))
}

/// Puts together a Secret that was split. `len` is the length of its original text.
pub(super) fn join(rest: &[u8], mut data: &[u8], len: usize) -> Option<Vec<u8>> {
    rewrite(rest, len, |length, text| {
        let value = data.split_off(..std::str::from_utf8(length).ok()?.parse().ok()?)?;
        text.push(b'"');
        text.extend_from_slice(BASE64.encode(value).as_bytes());
        text.push(b'"');
        Some(())
    })
}

/// A Secret without its data, and without its annotations, which may hold a copy of the data.
pub(super) fn outline(secret: &[u8]) -> Vec<u8> {
    const SAFE: [&str; 8] = [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "labels",
        "ownerReferences",
        "managedFields",
    ];
    let mut outline = br#"{"apiVersion":"v1","kind":"Secret","metadata":{"#.to_vec();
    let metadata = json::member(secret, "metadata").unwrap_or_default();
    for member in json::children(metadata).map_while(Result::ok) {
        if member.name().is_some_and(|name| SAFE.contains(&&*name)) {
            outline.extend([member.key, b":", member.value, b","].concat());
        }
    }
    outline.pop();
    outline.extend_from_slice(br#"},"data":{""},"type":"Opaque"}"#);
    outline
}
