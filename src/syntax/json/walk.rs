//! Steps through the members of an object or the elements of an array.

use std::borrow::Cow;

use bytes::Bytes;

use super::Scanner;

/// The text is not JSON, or ends too early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Malformed;

/// A member of an object or an element of an array, as it is written.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    /// The member's key with its quotes. It is empty for an element of an array.
    pub(crate) key: &'a [u8],
    pub(crate) value: &'a [u8],
    /// Where `value` starts in the parent.
    pub(crate) offset: usize,
}

impl<'a> Member<'a> {
    /// The key without quotes and escapes; `None` for an element.
    #[inline]
    pub(crate) fn name(&self) -> Option<Cow<'a, str>> {
        text(self.key)
    }
}

/// The members of an object or the elements of an array. Ends after the first error.
pub(crate) fn children(json: &[u8]) -> impl Iterator<Item = Result<Member<'_>, Malformed>> {
    let mut at = Some(0);
    std::iter::from_fn(move || {
        let next = child_after(json, at.take()?).transpose()?;
        at = next.ok().map(|child| child.offset + child.value.len());
        Some(next)
    })
}

/// The child that follows the opening bracket or the comma at `at`.
#[inline]
fn child_after(json: &[u8], at: usize) -> Result<Option<Member<'_>>, Malformed> {
    let close = match json.first() {
        Some(b'{') => b'}',
        Some(b'[') => b']',
        _ => return Err(Malformed),
    };
    let first = at == 0;
    let mut at = skip_space(json, if first { 1 } else { at });
    match json.get(at) {
        Some(&byte) if byte == close => return Ok(None),
        Some(b',') if !first => at = skip_space(json, at + 1),
        Some(_) if first => {}
        _ => return Err(Malformed),
    }
    let mut key: &[u8] = &[];
    if close == b'}' {
        key = value_at(json, at)?;
        at = skip_space(json, at + key.len());
        if key[0] != b'"' || json.get(at) != Some(&b':') {
            return Err(Malformed);
        }
        at = skip_space(json, at + 1);
    }
    Ok(Some(Member {
        key,
        value: value_at(json, at)?,
        offset: at,
    }))
}

#[inline]
fn skip_space(json: &[u8], mut at: usize) -> usize {
    while json.get(at).is_some_and(u8::is_ascii_whitespace) {
        at += 1;
    }
    at
}

/// The value that starts at `at`, which is never empty.
#[inline]
fn value_at(json: &[u8], at: usize) -> Result<&[u8], Malformed> {
    let rest = json.get(at..).ok_or(Malformed)?;
    let len = match rest.first() {
        Some(b'{' | b'[') => Scanner::default().feed(rest),
        Some(b'"') => string_len(rest),
        _ => rest
            .iter()
            .position(|byte| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace())
            .filter(|&len| len > 0),
    };
    len.map(|len| &rest[..len]).ok_or(Malformed)
}

#[inline]
fn string_len(string: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', string.get(at..)?)?;
        if string[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// The value of an object's member.
pub(crate) fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    children(object)
        .map_while(Result::ok)
        .find(|child| child.name().as_deref() == Some(name))
        .map(|child| child.value)
}

/// What a JSON string says; `None` for any other value.
#[inline]
pub(crate) fn text(value: &[u8]) -> Option<Cow<'_, str>> {
    let inner = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if inner.contains(&b'\\') {
        serde_json::from_slice(value).ok().map(Cow::Owned)
    } else {
        std::str::from_utf8(inner).ok().map(Cow::Borrowed)
    }
}

/// A string, number or boolean as text.
pub(crate) fn scalar(value: &[u8]) -> Option<Cow<'_, str>> {
    match value.first()? {
        b'"' => text(value),
        b'{' | b'[' | b'n' => None,
        _ => std::str::from_utf8(value).ok().map(Cow::Borrowed),
    }
}

/// The JSON Pointer of the innermost value that a decoder was in after `consumed` bytes.
pub(crate) fn pointer_at(mut json: &[u8], mut consumed: usize) -> String {
    /// Keeps the work and the message small for an object that is nothing but nesting.
    const MAX_STEPS: usize = 32;
    let mut pointer = String::new();
    for _ in 0..MAX_STEPS {
        let found = children(json)
            .map_while(Result::ok)
            .enumerate()
            .find(|(_, child)| {
                (child.offset..=child.offset + child.value.len()).contains(&consumed)
            });
        let Some((index, child)) = found else { break };
        pointer.push('/');
        match child.name() {
            Some(name) => pointer.push_str(&name.replace('~', "~0").replace('/', "~1")),
            None => pointer.push_str(&index.to_string()),
        }
        json = child.value;
        consumed -= child.offset;
    }
    pointer
}

/// The items of a list of objects, which share its bytes.
pub(crate) fn items(list: &Bytes) -> Option<Vec<Bytes>> {
    let items = member(list, "items")?;
    let items = children(items).filter(|_| items != b"null");
    (items.map(|item| Some(list.slice_ref(item.ok()?.value)))).collect()
}
